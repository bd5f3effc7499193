/* The remedy: adds the products of the outliers that packing took out of B.
 *
 * It is mostly loads and stores, for which the multiplying loops leave room. So those loops take a few outliers at
 * each turn, and afterwards finish whatever is left. */
#ifndef ACL_AVX2_REMEDY_H
#define ACL_AVX2_REMEDY_H

#include "avx2_outliers.h"

/* The arguments of an acl_guarded_fn beside the strip. With NULL `starts`, there are none. */
typedef struct {
    const acl_outlier *all;
    const int64_t *starts;
    ptrdiff_t first_depth;
} strip_outliers;

/* The outliers of one panel that are still to do. */
typedef struct {
    const acl_outlier *next, *end;
} outlier_list;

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

ACL_INLINE outlier_list outliers_of(const acl_strip *s, const strip_outliers *o, ptrdiff_t panel)
{
    if (!o->starts)
        return (outlier_list){NULL, NULL};
    const acl_outlier *const end = o->all + o->starts[panel + 1];
    const acl_outlier *const first = first_from(o->all + o->starts[panel], end, o->first_depth);
    return (outlier_list){first, first_from(first, end, o->first_depth + s->depth)};
}

/* For a panel of A, each outlier meets all the rows at once. So the sums are kept by column until the end. */

typedef struct {
    outlier_list list;
    uintptr_t a; /* where depth 0 would be */
    __m256i (*sums)[2];
} panel_remedy;

ACL_INLINE panel_remedy start_panel_remedy(const acl_strip *s, const strip_outliers *o, ptrdiff_t panel,
                                           __m256i sums[NR][2], const int vectors)
{
    const panel_remedy remedy = {outliers_of(s, o, panel), (uintptr_t)s->a - o->first_depth * MR, sums};
    if (remedy.list.next != remedy.list.end)
        ACL_UNROLL for (int col = 0; col < NR; col++)
            ACL_UNROLL for (int v = 0; v < vectors; v++) sums[col][v] = _mm256_setzero_si256();
    return remedy;
}

/* A load that starts at the outlier's byte has it in the low byte of every row's 32 bits. The mask
 * clears the rest, which also cancels whatever follows `value` in the broadcast. */
ACL_INLINE void remedy_in_panel(panel_remedy *remedy, const int vectors)
{
    const acl_outlier *const outlier = remedy->list.next++;
    const char *const rows = (const char *)(remedy->a + (size_t)outlier->quad * QUAD_BYTES + outlier->lane);
    const __m256i value = broadcast32(outlier);
    __m256i *const sum = remedy->sums[outlier->column];
    ACL_UNROLL for (int v = 0; v < vectors; v++) {
        const __m256i factors = _mm256_and_si256(load256(rows + 32 * v), _mm256_set1_epi32(0xFF));
        sum[v] = _mm256_add_epi32(sum[v], _mm256_madd_epi16(factors, value));
    }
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

ACL_INLINE void finish_panel_remedy(panel_remedy *remedy, int32_t *acc, ptrdiff_t stride, const int vectors)
{
    while (remedy->list.next != remedy->list.end) remedy_in_panel(remedy, vectors);
    ACL_UNROLL for (int v = 0; v < vectors; v++)
        ACL_UNROLL for (int col = 0; col < NR; col += 8)
            add_transposed(acc + 8 * v * stride + col, stride, &remedy->sums[col][v]);
}

/* For a single row, it goes through all the strip's panels in order, at its own pace, and adds straight to `acc`. */

enum { OUTLIERS_AT_ONCE = 4 };

typedef struct {
    outlier_list list;
    uintptr_t a;   /* where depth 0 would be */
    uint32_t *acc; /* of the list's panel */
    ptrdiff_t panel;
    const strip_outliers *outliers;
} row_remedy;

ACL_INLINE row_remedy start_row_remedy(const acl_strip *s, const strip_outliers *o)
{
    return (row_remedy){outliers_of(s, o, 0), (uintptr_t)s->a - o->first_depth, s->acc, 0, o};
}

ACL_INLINE void remedy_in_row(row_remedy *remedy)
{
    const acl_outlier *const outlier = remedy->list.next++;
    const uint8_t *const quad = (const uint8_t *)(remedy->a + 4 * (size_t)outlier->quad);
    remedy->acc[outlier->column] += (uint32_t)(outlier->value * quad[outlier->lane]);
}

/* Does about `times` * OUTLIERS_AT_ONCE outliers, or what is left of a panel's. Returns whether any panel is left. */
ACL_INLINE int advance_row_remedy(row_remedy *remedy, const acl_strip *s, ptrdiff_t times)
{
    __builtin_prefetch((const char *)remedy->list.next + PREFETCH_DISTANCE);
    for (; times; times--) {
        if ((uintptr_t)remedy->list.next + OUTLIERS_AT_ONCE * sizeof(acl_outlier) > (uintptr_t)remedy->list.end)
            break;
        ACL_UNROLL for (int i = 0; i < OUTLIERS_AT_ONCE; i++) remedy_in_row(remedy);
    }
    if (!times)
        return 1;
    while (remedy->list.next != remedy->list.end) remedy_in_row(remedy);
    if (remedy->panel + 1 == s->panels)
        return 0;
    remedy->list = outliers_of(s, remedy->outliers, ++remedy->panel);
    remedy->acc += NR;
    return 1;
}

#endif
