/* The Armv8.2 dot product: sdot by element, 4 of depth at a time.
 *
 *                       b0: columns 0-3   b1: 4-7   b2: 8-11    (4 of depth each)
 *   a0: rows 0-3       +----------------+---------+---------+
 *   a1: rows 4-7       |   8 rows x 3 accumulators of 4     |    24 + 3 + 2 = 29 registers
 *   (a lane each)      +----------------+---------+---------+
 */
#include "../blocks.h"
#include "cpu.h"

enum { MR = 8, NR = 12 };
#include "dotprod_tile.h"

ACL_DEFINE_TILE_METHOD(acl_dotprod, "dotprod", 70)

extern const acl_block_method acl_dotprod_blocks;

const acl_isa acl_isa_dotprod = {
    .name = "dotprod", .features = ACL_ARM_DOTPROD, .integer = &acl_dotprod, .floating = &acl_neon_float,
    .loops = &acl_loops_neon, .blocks = &acl_dotprod_blocks.method,
};
