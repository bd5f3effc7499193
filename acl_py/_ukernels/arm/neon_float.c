/* float32 with fmla by element.
 *
 *                       b0: columns 0-3   b1: 4-7   b2: 8-11
 *   a0: rows 0-3       +----------------+---------+---------+
 *   a1: rows 4-7       |   8 rows x 3 accumulators of 4     |    24 + 3 + 2 = 29 registers
 *   (a lane each)      +----------------+---------+---------+
 */
#include "neon.h"

typedef float32x4_t vsum;
enum { MR = 8, NR = 12, GROUP = 1, ITEM = 4, A_IS_SIGNED = 0, ROWS_PER_SUM = 1 };
#include "../common/tile_on_panels.h"

ACL_INLINE vsum multiply_step(vsum sum, const char *a, const int row, const char *b)
{
    const float32x4_t rows = vld1q_f32((const float *)(a + row / 4 * 16)), columns = vld1q_f32((const float *)b);
    return BY_LANE(vfmaq_laneq_f32, sum, columns, rows, row % 4);
}

ACL_INLINE vsum finished_columns(const vsum *sums, const int row, const int index) { return sums[index]; }
ACL_INLINE int panels_per_tile(const int rows) { return rows == 1 ? 4 : rows == 2 ? 2 : 1; }

ACL_DEFINE_TILE_METHOD(acl_neon_float, "neon-float", 18)
