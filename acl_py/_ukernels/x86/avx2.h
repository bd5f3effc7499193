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

/* A single row takes this many panels at once: memory serves several streams faster than one. They are far apart,
 * so that each goes on into its neighbour, as the hardware's prefetchers expect. */
enum { ROW_STREAMS = 4 };
/* Bytes ahead. Much further, and reading from DRAM slows down. */
enum { PREFETCH_DISTANCE = 384 };

/* Stores `count` rows of a tile, or panels of a row, `stride` elements apart. */
ACL_INLINE void store_pairs(int32_t *to, ptrdiff_t stride, __m256i sums[][2], const int count, int accumulate)
{
    ACL_UNROLL for (int i = 0; i < count; i++, to += stride) {
        store_sums(to, sums[i][0], accumulate);
        store_sums(to + 8, sums[i][1], accumulate);
    }
}

#endif
