/* The Armv8.2 dot product: sdot by element, 4 of depth at a time.
 *
 *                       b0: columns 0-3   b1: 4-7   b2: 8-11    (4 of depth each)
 *   a0: rows 0-3       +----------------+---------+---------+
 *   a1: rows 4-7       |   8 rows x 3 accumulators of 4     |    24 + 3 + 2 = 29 registers
 *   (a lane each)      +----------------+---------+---------+
 */
#include "../blocks.h"
#include "cpu.h"
#include "neon.h"

typedef int32x4_t vsum;
enum { MR = 8, NR = 12, GROUP = 4, ITEM = 1, A_IS_SIGNED = 1, ROWS_PER_SUM = 1 };
#include "../common/tile_on_panels.h"

ACL_INLINE vsum multiply_step(vsum sum, const char *a, const int row, const char *b)
{
    const int8x16_t rows = load_bytes(a + row / 4 * 16), columns = load_bytes(b);
    return BY_LANE(vdotq_laneq_s32, sum, columns, rows, row % 4);
}

ACL_INLINE vsum finished_columns(const vsum *sums, const int row, const int index) { return sums[index]; }
ACL_INLINE int panels_per_tile(const int rows) { return rows == 1 ? 4 : rows == 2 ? 2 : 1; }

ACL_DEFINE_TILE_METHOD(acl_dotprod, "dotprod", 70)

extern const acl_block_method acl_dotprod_blocks;

const acl_isa acl_isa_dotprod = {
    .name = "dotprod", .features = ACL_ARM_DOTPROD, .integer = &acl_dotprod, .floating = &acl_neon_float,
    .loops = &acl_loops_neon, .blocks = &acl_dotprod_blocks.method,
};
