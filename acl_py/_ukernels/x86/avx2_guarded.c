/* The vpmaddubsw loops, for a B that avx2_outliers.c has made safe.
 *
 *                      columns 0-7       columns 8-15        (4 of depth each)
 *   broadcast of a    +----------------+----------------+
 *   (4 of depth)      |  4 rows x 2 accumulators of 8   |    four such tiles to a panel of A
 *                     +----------------+----------------+
 *
 * pairs: vpmaddubsw, vpmaddwd by ones, vpaddd.  quads: two vpmaddubsw joined by vpaddw first.
 */
#include "../common/b_panels.h"
#include "avx2_outliers.h"

enum { TILE_ROWS = 4, ROW_GROUP = 16 };

ACL_DEFINE_PACK(pack_a, .width = MR, .group = B_GROUP, .item = 1)
ACL_DEFINE_PACK(pack_row, .width = 1, .group = ROW_GROUP, .item = 1)
ACL_DEFINE_B_PANELS(b, NR, B_GROUP, 1)

static const int16_t ONES[16] __attribute__((aligned(32))) = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};

/* Both steps are in assembly because compilers reorder the intrinsics until they spill. */
ACL_INLINE void pair_step(__m256i acc[][2], const char *a, const char *b, const int rows)
{
    const __m256i b0 = load256(b), b1 = load256(b + 32), ones = load256(ONES);
    __m256i first, second;
    ACL_UNROLL for (int row = 0; row < rows; row++)
        __asm__ volatile("vpbroadcastd %[a], %[second]\n\t"
                         "vpmaddubsw %[b0], %[second], %[first]\n\t"
                         "vpmaddubsw %[b1], %[second], %[second]\n\t"
                         "vpmaddwd %[ones], %[first], %[first]\n\t"
                         "vpmaddwd %[ones], %[second], %[second]\n\t"
                         "vpaddd %[first], %[c0], %[c0]\n\t"
                         "vpaddd %[second], %[c1], %[c1]"
                         : [c0] "+x"(acc[row][0]), [c1] "+x"(acc[row][1]), [first] "=&x"(first), [second] "=&x"(second)
                         : [a] "m"(*(const char(*)[4])(a + 4 * row)), [b0] "x"(b0), [b1] "x"(b1), [ones] "x"(ones));
}

ACL_INLINE void quad_step(__m256i acc[][2], const char *a, const char *b, const int rows, const int a_step)
{
    const __m256i b0 = load256(b), b1 = load256(b + 32), b2 = load256(b + 64), b3 = load256(b + 96);
    const __m256i ones = load256(ONES);
    __m256i first, second, next;
    ACL_UNROLL for (int row = 0; row < rows; row++)
        __asm__ volatile("vpbroadcastd %[a], %[second]\n\t"
                         "vpbroadcastd %[a_next], %[next]\n\t"
                         "vpmaddubsw %[b0], %[second], %[first]\n\t"
                         "vpmaddubsw %[b2], %[next], %[next]\n\t"
                         "vpaddw %[next], %[first], %[first]\n\t"
                         "vpbroadcastd %[a_next], %[next]\n\t"
                         "vpmaddubsw %[b1], %[second], %[second]\n\t"
                         "vpmaddubsw %[b3], %[next], %[next]\n\t"
                         "vpaddw %[next], %[second], %[second]\n\t"
                         "vpmaddwd %[ones], %[first], %[first]\n\t"
                         "vpmaddwd %[ones], %[second], %[second]\n\t"
                         "vpaddd %[first], %[c0], %[c0]\n\t"
                         "vpaddd %[second], %[c1], %[c1]"
                         : [c0] "+x"(acc[row][0]), [c1] "+x"(acc[row][1]), [first] "=&x"(first),
                           [second] "=&x"(second), [next] "=&x"(next)
                         : [a] "m"(*(const char(*)[4])(a + 4 * row)),
                           [a_next] "m"(*(const char(*)[4])(a + 4 * row + a_step)),
                           [b0] "x"(b0), [b1] "x"(b1), [b2] "x"(b2), [b3] "x"(b3), [ones] "x"(ones));
}

/* Either `rows` or `panels` is 1. `a_step` is the distance between quads of depth in A. The tiles that share a
 * panel of B, `sharers` of them, each prefetch their part of the next one, so that memory is never idle. */
ACL_INLINE void tile(const acl_strip *s, ptrdiff_t panel, ptrdiff_t first_row, const int rows, const int panels,
                     const int a_step, const int quads, const int sharers)
{
    const char *a = s->a + 4 * first_row, *b = s->b + panel * s->b_stride, *const end = b + s->depth * NR;
    const char *const whole_end = b + (s->depth & -(2 * DEPTH_STEP)) * NR;
    const char *ahead =
        b + (sharers == 1 ? PREFETCH_DISTANCE : s->b_stride + first_row / TILE_ROWS * s->depth * NR / sharers);
    __m256i acc[TILE_ROWS][2];
    ACL_UNROLL for (int i = 0; i < rows * panels; i++) acc[i][0] = acc[i][1] = _mm256_setzero_si256();
    for (; b != whole_end; a += 4 * a_step, b += 4 * QUAD_BYTES, ahead += 4 / sharers * 64)
        ACL_UNROLL for (int p = 0; p < panels; p++)
            ACL_UNROLL for (int i = 0; i < 4; i++) {
                const char *from = b + p * s->b_stride + i * QUAD_BYTES;
                if (i % sharers == 0)
                    __builtin_prefetch(ahead + p * s->b_stride + i / sharers * 64);
                if (!quads)
                    pair_step(acc + p, a + i * a_step, from, rows);
                else if (i % 2 == 0)
                    quad_step(acc + p, a + i * a_step, from, rows, a_step);
            }
    for (; b != end; a += a_step, b += QUAD_BYTES)
        ACL_UNROLL for (int p = 0; p < panels; p++) pair_step(acc + p, a, b + p * s->b_stride, rows);
    store_pairs((int32_t *)s->acc + first_row * s->acc_stride + panel * NR, panels > 1 ? NR : s->acc_stride, acc,
                rows * panels, s->accumulate);
}

ACL_INLINE void multiply(const acl_strip s, const int quads)
{
    for (ptrdiff_t panel = 0; panel < s.panels; panel++)
        for (ptrdiff_t row = 0; row < s.rows; row += TILE_ROWS)
            switch (s.rows - row) {
            case 1: tile(&s, panel, row, 1, 1, QUAD_BYTES, quads, 1); break;
            case 2: tile(&s, panel, row, 2, 1, QUAD_BYTES, quads, 1); break;
            case 3: tile(&s, panel, row, 3, 1, QUAD_BYTES, quads, 1); break;
            default:
                if (s.rows == MR)
                    tile(&s, panel, row, TILE_ROWS, 1, QUAD_BYTES, quads, 4);
                else if (s.rows >= MR / 2)
                    tile(&s, panel, row, TILE_ROWS, 1, QUAD_BYTES, quads, 2);
                else
                    tile(&s, panel, row, TILE_ROWS, 1, QUAD_BYTES, quads, 1);
            }
}

ACL_INLINE void multiply_row(const acl_strip s, const int quads)
{
    ptrdiff_t panel = 0;
    for (; panel + ROW_STREAMS <= s.panels; panel += ROW_STREAMS) tile(&s, panel, 0, 1, ROW_STREAMS, B_GROUP, quads, 1);
    for (; panel < s.panels; panel++) tile(&s, panel, 0, 1, 1, B_GROUP, quads, 1);
}

static void multiply_pairs(const acl_strip *s) { multiply(*s, 0); }
static void multiply_quads(const acl_strip *s) { multiply(*s, 1); }
static void multiply_row_pairs(const acl_strip *s) { multiply_row(*s, 0); }
static void multiply_row_quads(const acl_strip *s) { multiply_row(*s, 1); }

#define SHARED ACL_B_PANELS(b, NR, B_GROUP, 1), .depth_align = 16, .tile_panels = 1, .streamed_panels = ROW_STREAMS
#define PAIRS .name = "avx2-pairs", .multiply_adds_per_ns = 115
#define QUADS .name = "avx2-quads", .multiply_adds_per_ns = 140
#define A_GROUP(depth) .a_group = depth, .a_group_bytes = depth
#define ROW SHARED, .mr = 1, A_GROUP(ROW_GROUP), .pack_a = pack_row, .remedy = acl_avx2_remedy_row
#define PANEL SHARED, .mr = MR, A_GROUP(B_GROUP), .pack_a = pack_a, .remedy = acl_avx2_remedy

static const acl_method row_pairs = {ROW, PAIRS, .multiply = multiply_row_pairs};
static const acl_method row_quads = {ROW, QUADS, .multiply = multiply_row_quads};

const acl_method acl_avx2_pairs = {
    PANEL, PAIRS, .multiply = multiply_pairs, .thin = &row_pairs,
    .split = acl_avx2_split_pairs, .max_outlier_share = 0.03,
};

const acl_method acl_avx2_quads = {
    PANEL, QUADS, .multiply = multiply_quads, .thin = &row_quads,
    .split = acl_avx2_split_quads, .max_outlier_share = 0.008,
};
