/* Exact for any data: both operands widened to 16 bits, then vpmaddwd.
 *
 *                      b0: columns 0-7   b1: columns 8-15    (2 of depth each, widened on load)
 *   broadcast of a    +----------------+----------------+
 *   (2 of depth)      |  6 rows x 2 accumulators of 8   |    12 + 2 + 2 temporaries = 16 registers
 *                     +----------------+----------------+
 */
#include "../common/b_panels.h"
#include "avx2.h"

enum { MR = 6, NR = 16, A_GROUP = 16, B_GROUP = 2, STEPS = A_GROUP / B_GROUP, A_LINE = 2 * A_GROUP };

ACL_DEFINE_PACK(pack_a, .width = MR, .group = A_GROUP, .item = 1, .widen = 1)
ACL_DEFINE_B_PANELS(b, NR, B_GROUP, 1)

/* In assembly because compilers reorder the intrinsics until they spill. */
ACL_INLINE void step(__m256i acc[][2], const char *a, const char *b, const int rows)
{
    __m256i b0, b1, first, second;
    __asm__ volatile("vpmovsxbw %2, %0\n\tvpmovsxbw %3, %1"
                     : "=x"(b0), "=x"(b1)
                     : "m"(*(const char(*)[16])b), "m"(*(const char(*)[16])(b + 16)));
    ACL_UNROLL for (int row = 0; row < rows; row++)
        __asm__ volatile("vpbroadcastd %[a], %[second]\n\t"
                         "vpmaddwd %[b0], %[second], %[first]\n\t"
                         "vpmaddwd %[b1], %[second], %[second]\n\t"
                         "vpaddd %[first], %[c0], %[c0]\n\t"
                         "vpaddd %[second], %[c1], %[c1]"
                         : [c0] "+x"(acc[row][0]), [c1] "+x"(acc[row][1]), [first] "=&x"(first), [second] "=&x"(second)
                         : [a] "m"(*(const char(*)[4])(a + row * A_LINE)), [b0] "x"(b0), [b1] "x"(b1));
}

/* Either `rows` or `panels` is 1. The panels are `spacing` panels apart. */
ACL_INLINE void tile(const acl_strip *s, ptrdiff_t panel, ptrdiff_t spacing, const int rows, const int panels,
                     const int hinted)
{
    const ptrdiff_t stride = spacing * s->b_stride;
    const char *a = s->a, *b = s->b + panel * s->b_stride, *const end = b + s->depth * NR;
    const char *const whole_end = b + (s->depth & -A_GROUP) * NR;
    const char *ahead = s->ahead + panel * panels * s->depth * NR;
    __m256i acc[MR][2];
    ACL_UNROLL for (int i = 0; i < rows * panels; i++) acc[i][0] = acc[i][1] = _mm256_setzero_si256();
    for (; b != whole_end; a += MR * A_LINE, b += A_GROUP * NR)
        ACL_UNROLL for (int p = 0; p < panels; p++)
            ACL_UNROLL for (int i = 0; i < STEPS; i++) {
                const char *from = b + p * stride + i * B_GROUP * NR;
                if (i % 2 == 0)
                    __builtin_prefetch(from + PREFETCH_DISTANCE);
                else if (hinted)
                    __builtin_prefetch(ahead, 0, 2), ahead += 64;
                step(acc + p, a + 4 * i, from, rows);
            }
    for (; b != end; a += 4, b += B_GROUP * NR)
        ACL_UNROLL for (int p = 0; p < panels; p++) step(acc + p, a, b + p * stride, rows);
    store_pairs((int32_t *)s->acc + panel * NR, panels > 1 ? spacing * NR : s->acc_stride, acc, rows * panels,
                s->accumulate);
}

ACL_INLINE void multiply_panels(const acl_strip s, const int rows, const int hinted)
{
    const ptrdiff_t spacing = rows == 1 ? s.panels / ROW_STREAMS : 0;
    for (ptrdiff_t panel = 0; panel < spacing; panel++) tile(&s, panel, spacing, 1, ROW_STREAMS, hinted);
    for (ptrdiff_t panel = spacing * ROW_STREAMS; panel < s.panels; panel++) tile(&s, panel, 0, rows, 1, hinted);
}

/* A hint is taken at the pace at which B is read, and so only if it is at least as long. */
ACL_INLINE void multiply_rows(const acl_strip s, const int rows)
{
    if (rows < MR && s.ahead_size >= s.panels * s.depth * NR)
        multiply_panels(s, rows, 1);
    else
        multiply_panels(s, rows, 0);
}

static void multiply(const acl_strip *s)
{
    switch (s->rows) {
    case 1: multiply_rows(*s, 1); break;
    case 2: multiply_rows(*s, 2); break;
    case 3: multiply_rows(*s, 3); break;
    case 4: multiply_rows(*s, 4); break;
    case 5: multiply_rows(*s, 5); break;
    default: multiply_rows(*s, MR);
    }
}

const acl_method acl_avx2_widening = {
    .name = "avx2-widening", ACL_B_PANELS(b, NR, B_GROUP, 1),
    .mr = MR, .a_group = A_GROUP, .a_group_bytes = A_LINE, .pack_a = pack_a, .multiply = multiply,
    .depth_align = 16, .tile_panels = 1, .streamed_panels = ROW_STREAMS, .multiply_adds_per_ns = 90,
};
