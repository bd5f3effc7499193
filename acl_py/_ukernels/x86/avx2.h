/* What the AVX2 files share, and what later x86 ISAs borrow from them. */
#ifndef ACL_AVX2_H
#define ACL_AVX2_H

#include <immintrin.h>

#include "../common/inline.h"

extern const acl_method acl_avx2_widening, acl_avx2_pairs, acl_avx2_quads, acl_avx2_float;
extern const acl_loops acl_loops_avx2;

ACL_INLINE __m256i load256(const void *from) { return _mm256_loadu_si256((const __m256i *)from); }

ACL_INLINE __m256i broadcast32(const void *from)
{
    int32_t value;
    memcpy(&value, from, 4);
    return _mm256_set1_epi32(value);
}

ACL_INLINE void store_sums(int32_t *to, __m256i sums, int accumulate)
{
    _mm256_storeu_si256((__m256i *)to, accumulate ? _mm256_add_epi32(sums, load256(to)) : sums);
}

#endif
