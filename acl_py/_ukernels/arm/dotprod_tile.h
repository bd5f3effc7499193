/* A tile of sdot by element. Its file first defines MR and NR. */
#include "neon.h"

typedef int32x4_t vsum;
enum { GROUP = 4, ITEM = 1, A_IS_SIGNED = 1, ROWS_PER_SUM = 1 };
#include "../common/tile_on_panels.h"

ACL_INLINE vsum multiply_step(vsum sum, const char *a, const int row, const char *b)
{
    const int8x16_t rows = load_bytes(a + row / 4 * 16), columns = load_bytes(b);
    return BY_LANE(vdotq_laneq_s32, sum, columns, rows, row % 4);
}

ACL_INLINE vsum finished_columns(const vsum *sums, const int row, const int index) { return sums[index]; }
ACL_INLINE int panels_per_tile(const int rows) { return rows == 1 ? 4 : rows == 2 ? 2 : 1; }
