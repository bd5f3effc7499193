/* Weights in blocks, with vpdpbusd on 256 bits. */
enum { ROWS = 2, WIDENS_BYTES = 0 };
#include "avx2_blocks.h"
#include "vnni_blocks.h"

ACL_INLINE vint add_dot(vint sum, vint weights, vint a)
{
    return (vint)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)weights, (__m256i)a);
}

ACL_DEFINE_BLOCK_METHOD(acl_avxvnni_blocks, "avxvnni-blocks", 110)
