/* The NEON ISA: its vector loops and its table. */
#include "../blocks.h"
#include "neon.h"

#include "../common/loops.h"
#include "neon_gemv.h"

const acl_loops acl_loops_neon = ACL_LOOPS_WITH(neon_integer_gemv);

extern const acl_block_method acl_neon_blocks;

const acl_isa acl_isa_neon = {
    .name = "neon", .integer = &acl_neon_widening, .floating = &acl_neon_float, .loops = &acl_loops_neon,
    .blocks = &acl_neon_blocks.method,
};
