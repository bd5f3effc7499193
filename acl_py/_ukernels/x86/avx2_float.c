/* float32 with FMA.
 *
 *                      b0: columns 0-7   b1: columns 8-15
 *   broadcast of a    +----------------+----------------+
 *                     |  6 rows x 2 accumulators of 8   |
 *                     +----------------+----------------+
 *
 * With few rows it takes several panels at once, to keep eight independent sums in flight.
 */
#include "../common/b_panels.h"
#include "avx2.h"

enum { MR = 6, NR = 16, A_GROUP = 4, MOST_PANELS = 4 };

ACL_DEFINE_PACK(pack_a, .width = MR, .group = A_GROUP, .item = 4)
ACL_DEFINE_B_PANELS(b, NR, 1, 4)

ACL_INLINE void step(__m256 acc[][2 * MOST_PANELS], const float *a, const char *b, ptrdiff_t b_stride,
                     const int rows, const int panels, const int hinted)
{
    ACL_UNROLL for (int panel = 0; panel < panels; panel++, b += b_stride) {
        const __m256 b0 = _mm256_loadu_ps((const float *)b), b1 = _mm256_loadu_ps((const float *)b + 8);
        if (!hinted)
            __builtin_prefetch(b + PREFETCH_DISTANCE);
        ACL_UNROLL for (int row = 0; row < rows; row++) {
            const __m256 factor = _mm256_set1_ps(a[row * A_GROUP]);
            acc[row][2 * panel] = _mm256_fmadd_ps(factor, b0, acc[row][2 * panel]);
            acc[row][2 * panel + 1] = _mm256_fmadd_ps(factor, b1, acc[row][2 * panel + 1]);
        }
    }
}

ACL_INLINE void tile(const acl_strip *s, ptrdiff_t panel, ptrdiff_t hint_step, const int rows, const int panels,
                     const int hinted)
{
    const float *a = (const float *)s->a;
    const char *b = s->b + panel * s->b_stride, *const end = b + s->depth * 4 * NR;
    const char *const whole_end = b + (s->depth & -A_GROUP) * 4 * NR;
    __m256 acc[MR][2 * MOST_PANELS];
    ACL_UNROLL for (int row = 0; row < rows; row++)
        ACL_UNROLL for (int v = 0; v < 2 * panels; v++) acc[row][v] = _mm256_setzero_ps();
    const char *ahead = s->ahead + panel * (s->depth / A_GROUP) * hint_step;
    for (; b != whole_end; a += MR * A_GROUP, b += A_GROUP * 4 * NR, ahead += hint_step) {
        if (hinted)
            __builtin_prefetch(ahead, 0, 2);
        ACL_UNROLL for (int i = 0; i < A_GROUP; i++)
            step(acc, a + i, b + i * 4 * NR, s->b_stride, rows, panels, hinted);
    }
    for (; b != end; a++, b += 4 * NR) step(acc, a, b, s->b_stride, rows, panels, 1);
    float *out = (float *)s->acc + panel * NR;
    ACL_UNROLL for (int row = 0; row < rows; row++, out += s->acc_stride)
        ACL_UNROLL for (int v = 0; v < 2 * panels; v++) {
            if (s->accumulate)
                acc[row][v] += _mm256_loadu_ps(out + 8 * v);
            _mm256_storeu_ps(out + 8 * v, acc[row][v]);
        }
}

ACL_INLINE void multiply_rows(const acl_strip s, const int rows, const int panels, const int hinted)
{
    const ptrdiff_t hint_step = hinted ? ahead_step(&s, s.panels * (s.depth / A_GROUP)) : 0;
    ptrdiff_t panel = 0;
    for (; panel + panels <= s.panels; panel += panels) tile(&s, panel, hint_step, rows, panels, hinted);
    for (; panels > 1 && panel < s.panels; panel++) tile(&s, panel, hint_step, rows, 1, hinted);
}

static void multiply(const acl_strip *s)
{
    switch (s->rows) {
    case 1: multiply_rows(*s, 1, MOST_PANELS, 0); break;
    case 2: multiply_rows(*s, 2, 2, 0); break;
    case 3: multiply_rows(*s, 3, 1, 0); break;
    case 4: multiply_rows(*s, 4, 1, 0); break;
    case 5: multiply_rows(*s, 5, 1, 0); break;
    default: s->ahead_size ? multiply_rows(*s, MR, 1, 1) : multiply_rows(*s, MR, 1, 0);
    }
}

const acl_method acl_avx2_float = {
    .name = "avx2-float", ACL_B_PANELS(b, NR, 1, 4),
    .mr = MR, .a_group = A_GROUP, .a_group_bytes = 4 * A_GROUP, .pack_a = pack_a, .multiply = multiply,
    .depth_align = 16, .tile_panels = 1, .streamed_panels = 4, .multiply_adds_per_ns = 48,
};
