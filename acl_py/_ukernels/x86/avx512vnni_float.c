/* float32 with FMA on 512 bits.
 *
 *                      b0: one panel     b1: the next        (16 columns each)
 *   broadcast of a    +----------------+----------------+
 *                     | 12 rows x 2 accumulators of 16  |    24 + 2 + 1 = 27 registers
 *                     +----------------+----------------+
 */
#include "avx512vnni.h"

typedef vfloat vsum;
enum { MR = 12, NR = 16, GROUP = 1, ITEM = 4, A_IS_SIGNED = 0, TILE_ROWS = 12, ROWS_PER_SUM = 1 };
#include "../common/tile.h"

ACL_INLINE vsum multiply_step(vsum sum, const char *a, const int row, const char *b)
{
    return _mm512_fmadd_ps(_mm512_set1_ps(*(const float *)(a + row * GROUP_BYTES)), _mm512_loadu_ps(b), sum);
}

ACL_INLINE vsum finished_columns(const vsum *sums, const int row, const int index) { return sums[index]; }
ACL_INLINE int panels_per_tile(const int rows) { return rows <= 2 ? 8 : rows <= 6 ? 4 : 2; }

ACL_DEFINE_TILE_METHOD(acl_avx512_float, "avx512-float")
