/* Weights in blocks on 512 bits: 16 registers of weights, 8 of sums, and up to 6 of their parameters. */
#include "avx512vnni.h"

enum { ROWS = 4, VECTORS = 2, HOLDS_WEIGHTS = 1, SIGNS_BYTES = 0, WIDENS_BYTES = 0 };
#include "../common/block_tile.h"
#include "vnni_blocks.h"

ACL_INLINE vfloat load_halves(const void *from) { return _mm512_cvtph_ps(_mm256_loadu_si256(from)); }
ACL_INLINE vint load_signed_bytes(const void *from) { return (vint)_mm512_cvtepi8_epi32(_mm_loadu_si128(from)); }

ACL_INLINE vint add_dot(vint sum, vint weights, vint a)
{
    return (vint)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)weights, (__m512i)a);
}

ACL_DEFINE_BLOCK_METHOD(acl_avx512_blocks, "avx512vnni-blocks", 200)
