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

/* The first outlier at or beyond `depth`, which is the end of B or a multiple of DEPTH_STEP. */
static const acl_outlier *first_from(const acl_outlier *first, const acl_outlier *end, ptrdiff_t depth)
{
    if (first == end || 4 * first->quad >= depth)
        return first;
    if (4 * end[-1].quad < depth)
        return end;
    for (ptrdiff_t count = end - first; count > 1; count -= count / 2)
        first += 4 * first[count / 2].quad < depth ? count / 2 : 0;
    return first + 1;
}

/* Adds an 8 x 8 block, whose columns are two vectors apart, to rows of `to`. */
ACL_INLINE void add_transposed(int32_t *to, ptrdiff_t stride, const __m256i *columns)
{
    ACL_UNROLL for (int half = 0; half < 2; half++) {
        __m256i v[4];
        ACL_UNROLL for (int i = 0; i < 4; i++)
            v[i] = _mm256_set_m128i(_mm_load_si128((const __m128i *)&columns[2 * (i + 4)] + half),
                                    _mm_load_si128((const __m128i *)&columns[2 * i] + half));
        const __m256i low01 = _mm256_unpacklo_epi32(v[0], v[1]), high01 = _mm256_unpackhi_epi32(v[0], v[1]);
        const __m256i low23 = _mm256_unpacklo_epi32(v[2], v[3]), high23 = _mm256_unpackhi_epi32(v[2], v[3]);
        store_sums(to + (4 * half + 0) * stride, _mm256_unpacklo_epi64(low01, low23), 1);
        store_sums(to + (4 * half + 1) * stride, _mm256_unpackhi_epi64(low01, low23), 1);
        store_sums(to + (4 * half + 2) * stride, _mm256_unpacklo_epi64(high01, high23), 1);
        store_sums(to + (4 * half + 3) * stride, _mm256_unpackhi_epi64(high01, high23), 1);
    }
}

/* A load that starts at the outlier's byte has it in the low byte of every row's 32 bits. The mask
 * clears the rest, which also cancels whatever follows `value` in the broadcast. */
ACL_INLINE void remedy_panel(const acl_strip *s, int32_t *acc, const acl_outlier *outlier, const acl_outlier *end,
                             ptrdiff_t first_depth, const int vectors)
{
    const __m256i low_byte = _mm256_set1_epi32(0xFF);
    const uintptr_t a = (uintptr_t)s->a - first_depth * MR;
    __m256i sums[NR][2];
    ACL_UNROLL for (int col = 0; col < NR; col++)
        ACL_UNROLL for (int v = 0; v < vectors; v++) sums[col][v] = _mm256_setzero_si256();
    _Pragma("GCC unroll 2") for (; outlier != end; outlier++) {
        const char *rows = (const char *)(a + (size_t)outlier->quad * QUAD_BYTES + outlier->lane);
        const __m256i value = broadcast32(outlier);
        __m256i *sum = sums[outlier->column];
        ACL_UNROLL for (int v = 0; v < vectors; v++) {
            const __m256i factors = _mm256_and_si256(load256(rows + 32 * v), low_byte);
            sum[v] = _mm256_add_epi32(sum[v], _mm256_madd_epi16(factors, value));
        }
    }
    ACL_UNROLL for (int v = 0; v < vectors; v++)
        ACL_UNROLL for (int col = 0; col < NR; col += 8)
            add_transposed(acc + 8 * v * s->acc_stride + col, s->acc_stride, &sums[col][v]);
}

/* `a` is where the row's depth 0 would be. */
ACL_INLINE void remedy_row(uintptr_t a, uint32_t *acc, const acl_outlier *outlier, const acl_outlier *end)
{
    __asm__("" : "+r"(a), "+r"(acc)); /* or gcc works both out again for each outlier */
    _Pragma("GCC unroll 4") for (; outlier != end; outlier++) {
        const uint8_t *const quad = (const uint8_t *)(a + 4 * (size_t)outlier->quad);
        acc[outlier->column] += (uint32_t)(outlier->value * quad[outlier->lane]);
    }
}

ACL_INLINE void remedy(const acl_strip s, const acl_outlier *outliers, const int64_t *starts, ptrdiff_t first_depth,
                       const int single_row)
{
    for (ptrdiff_t panel = 0; panel < s.panels; panel++) {
        const acl_outlier *first = first_from(outliers + starts[panel], outliers + starts[panel + 1], first_depth);
        const acl_outlier *end = first_from(first, outliers + starts[panel + 1], first_depth + s.depth);
        int32_t *acc = (int32_t *)s.acc + panel * NR;
        if (single_row)
            remedy_row((uintptr_t)s.a - first_depth, (uint32_t *)acc, first, end);
        else if (first != end && s.rows <= 8)
            remedy_panel(&s, acc, first, end, first_depth, 1);
        else if (first != end)
            remedy_panel(&s, acc, first, end, first_depth, 2);
    }
}

void acl_avx2_remedy(const acl_strip *s, const acl_outlier *outliers, const int64_t *starts, ptrdiff_t first_depth)
{
    remedy(*s, outliers, starts, first_depth, 0);
}

void acl_avx2_remedy_row(const acl_strip *s, const acl_outlier *outliers, const int64_t *starts, ptrdiff_t first_depth)
{
    remedy(*s, outliers, starts, first_depth, 1);
}
