/* The AVX2 ISA: its vector loops and its table. */
#include "../blocks.h"
#include "avx2.h"
#include "avx2_primitives.h"
#include "cpu.h"

#include "../common/loops.h"

const acl_loops acl_loops_avx2 = ACL_LOOPS;

static const acl_method *const guarded[] = {&acl_avx2_quads, &acl_avx2_pairs, NULL};

extern const acl_block_method acl_avx2_blocks;

const acl_isa acl_isa_avx2 = {
    .name = "avx2", .features = ACL_X86_AVX2_FMA, .integer = &acl_avx2_widening,
    .guarded = guarded, .floating = &acl_avx2_float, .loops = &acl_loops_avx2, .blocks = &acl_avx2_blocks.method,
};
