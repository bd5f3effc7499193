/* The AVX-512 VNNI ISA: its vector loops and its table. */
#include "../blocks.h"
#include "avx512vnni.h"
#include "cpu.h"

#include "../common/loops.h"

const acl_loops acl_loops_avx512 = ACL_LOOPS;

extern const acl_block_method acl_avx512_blocks;

const acl_isa acl_isa_avx512vnni = {
    .name = "avx512vnni", .features = ACL_X86_AVX2_FMA | ACL_X86_AVX512_VNNI,
    .integer = &acl_avx512_integer, .floating = &acl_avx512_float, .loops = &acl_loops_avx512,
    .blocks = &acl_avx512_blocks.method,
};
