#include "avx2_outliers.h"

/* Two mask bits for each 16-bit lane that could overflow. `next` is the quad that shares its sums. */
ACL_INLINE uint32_t unsafe_lanes(__m256i values, __m256i next)
{
    const __m256i zero = _mm256_setzero_si256(), ones = _mm256_set1_epi8(1);
    const __m256i up = _mm256_add_epi16(_mm256_maddubs_epi16(ones, _mm256_max_epi8(values, zero)),
                                        _mm256_maddubs_epi16(ones, _mm256_max_epi8(next, zero)));
    const __m256i down = _mm256_add_epi16(_mm256_maddubs_epi16(ones, _mm256_min_epi8(values, zero)),
                                          _mm256_maddubs_epi16(ones, _mm256_min_epi8(next, zero)));
    const __m256i worst = _mm256_max_epi16(up, _mm256_abs_epi16(down));
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpgt_epi16(worst, _mm256_set1_epi16(SAFE_SUM)));
}

/* The index of a value that must leave the lane, or -1 once it is safe. */
ACL_INLINE int worst_value(const int *values, const int count)
{
    int up = 0, down = 0, highest = 0, lowest = 0;
    for (int i = 0; i < count; i++) {
        up += values[i] > 0 ? values[i] : 0;
        down -= values[i] < 0 ? values[i] : 0;
        highest = values[i] > values[highest] ? i : highest;
        lowest = values[i] < values[lowest] ? i : lowest;
    }
    return up > SAFE_SUM ? highest : down > SAFE_SUM ? lowest : -1;
}

ACL_INLINE ptrdiff_t split_lane(char *panel, ptrdiff_t start, acl_outlier *outliers, ptrdiff_t found, const int count)
{
    int values[4], worst;
    for (int i = 0; i < count; i++) values[i] = (int8_t)panel[start + i / 2 * QUAD_BYTES + i % 2];
    for (; (worst = worst_value(values, count)) >= 0; values[worst] = 0, found++) {
        const ptrdiff_t at = start + worst / 2 * QUAD_BYTES + worst % 2;
        if (outliers) {
            outliers[found] = (acl_outlier){(int16_t)values[worst], (uint16_t)(at / QUAD_BYTES), (uint8_t)(at % 4),
                                            (uint8_t)(at % QUAD_BYTES / 4)};
            panel[at] = 0;
        }
    }
    return found;
}

/* The quad loop takes a last, odd quad of depth alone. */
ACL_INLINE ptrdiff_t split(char *panel, ptrdiff_t depth, acl_outlier *outliers, const int count)
{
    const ptrdiff_t size = (depth + B_GROUP - 1) / B_GROUP * QUAD_BYTES;
    ptrdiff_t found = 0;
    for (ptrdiff_t quad = 0; quad < size; quad += count / 2 * QUAD_BYTES) {
        const int joined = count == 4 && quad + QUAD_BYTES < size;
        for (ptrdiff_t at = quad; at < quad + QUAD_BYTES; at += 32) {
            const __m256i next = joined ? load256(panel + at + QUAD_BYTES) : _mm256_setzero_si256();
            for (uint32_t lanes = unsafe_lanes(load256(panel + at), next) & 0x55555555; lanes; lanes &= lanes - 1)
                found = joined ? split_lane(panel, at + __builtin_ctz(lanes), outliers, found, 4)
                               : split_lane(panel, at + __builtin_ctz(lanes), outliers, found, 2);
        }
    }
    return found;
}

ptrdiff_t acl_avx2_split_pairs(char *panel, ptrdiff_t depth, acl_outlier *outliers)
{
    return split(panel, depth, outliers, 2);
}

ptrdiff_t acl_avx2_split_quads(char *panel, ptrdiff_t depth, acl_outlier *outliers)
{
    return split(panel, depth, outliers, 4);
}
