/* The float steps between attention's two products, and after the second.
 *
 * As in heads.h, each step goes through all the rows of a tile before the next begins. A NaN or an infinity among the
 * scores makes the row's total NaN, and is noticed at the end. */
#ifndef ACL_TRANSFORMER_SOFTMAX_H
#define ACL_TRANSFORMER_SOFTMAX_H

#include <float.h>

#include "heads.h"

#define MASKED (-__builtin_inff())

/* e to the x, for x <= 0, to about one part in 10,000. It is 0 below -64, which keeps subnormal floats away. */
ACL_INLINE vfloat exponential(vfloat x)
{
    const vfloat log2_e = splat_float(1.442695f);
    const vfloat rounder = splat_float(ROUNDER + 127); /* so the low bits become a biased exponent */
    const vfloat shifted = fused_multiply_add(x, log2_e, rounder);
    const vfloat fraction = fused_multiply_add(x, log2_e, rounder - shifted);
    vfloat power = fused_multiply_add(splat_float(0.05500893f), fraction, splat_float(0.24221096f));
    power = fused_multiply_add(power, fraction, splat_float(0.69328293f));
    power = fused_multiply_add(power, fraction, splat_float(1));
    return (vfloat)((vint)(power * (vfloat)((vuint)shifted << 23)) & ~(x < -64));
}

static void widen_mask(const char *booleans, ptrdiff_t count, float *restrict mask)
{
    for (ptrdiff_t i = 0; i < count; i++) mask[i] = booleans[i] ? 0 : MASKED;
}

/* The scores of a vector of keys from `key` on, of which the row sees the first `seen`. */
ACL_INLINE vfloat score_keys(const int32_t *products, const acl_page_terms *terms, ptrdiff_t key, ptrdiff_t seen,
                             vfloat scale, vfloat along, const char *mask)
{
    const vfloat product = to_float((vint)(load_uint(products + key) - load_uint(terms->excess + key)));
    vfloat score = fused_multiply_add(product * load_float(terms->key_scales + key), scale,
                                      along * load_float(terms->along + key));
    if (mask) {
        const vfloat added = load_floats(mask + 4 * key, seen);
        score = (vfloat)choose(added == MASKED, (vint)added, (vint)(score + added));
    }
    return seen >= LANES ? score : (vfloat)choose(first_lanes(seen), (vint)score, (vint)splat_float(MASKED));
}

/* Puts `width` scores in the place of a row's products. Returns the highest in each lane. */
ACL_INLINE vfloat score_row(const acl_weighing *w, ptrdiff_t row, ptrdiff_t seen, ptrdiff_t width, const char *mask)
{
    const acl_page_terms *const terms = w->terms;
    int32_t *const products = w->products + row * ACL_PAGE_ROOM;
    const vfloat scale = splat_float(w->query_scales[row]), along = splat_float(w->along[row]);
    vfloat top = splat_float(-FLT_MAX);
    ptrdiff_t key = 0;
    _Pragma("GCC unroll 4") for (; key + LANES <= seen; key += LANES) {
        const vfloat score = score_keys(products, terms, key, LANES, scale, along, mask);
        store_float(products + key, score);
        top = at_least(top, score);
    }
    for (; key < width; key += LANES) {
        const vfloat score = score_keys(products, terms, key, seen - key, scale, along, mask);
        store_float(products + key, score);
        top = at_least(top, score);
    }
    return top;
}

/* Turns scores into weights that include the values' scales. */
ACL_INLINE void exponentiate_row(float *scores, const float *value_scales, ptrdiff_t width, float top, vfloat *total,
                                 vfloat *peak)
{
    partial_sums sums = {0};
    vfloat largest = splat_float(0);
    for (ptrdiff_t at = 0; at < width; at += PARTIAL_SUMS)
        ACL_UNROLL for (int v = 0; v < SUM_VECTORS; v++) {
            const ptrdiff_t key = at + v * LANES;
            const vfloat share = exponential(load_float(scores + key) - top);
            const vfloat weight = share * load_float(value_scales + key);
            sums.vectors[v] += share;
            largest = combine(largest, weight, LARGEST_BITS);
            store_float(scores + key, weight);
        }
    *total = folded(sums);
    *peak = largest;
}

/* The bytes beyond `width` get anything. */
ACL_INLINE void round_weights(const float *weights, ptrdiff_t width, float factor, uint8_t *to)
{
    for (ptrdiff_t key = 0; key < width; key += 4 * LANES) {
        vint x[4];
        ACL_UNROLL for (int v = 0; v < 4; v++) x[v] = round_to_int(load_float(weights + key + v * LANES) * factor);
        store_int(to + key, saturated_bytes(x[0], x[1], x[2], x[3]));
    }
}

/* The exponentials take long and touch little memory, so a fetch among them is hidden. */
ACL_INLINE void prefetch_heads(const char *const *heads, ptrdiff_t size)
{
    for (ptrdiff_t at = 0; at < size + 63; at += 64)
        ACL_UNROLL for (int i = 0; i < ACL_HEADS_AHEAD; i++) __builtin_prefetch(heads[i] + acl_min(at, size - 1), 0, 2);
}

ACL_INLINE void weigh_keys(const acl_weighing *w, acl_softmax *page, ptrdiff_t width)
{
    const ptrdiff_t rows = w->rows;
    float *const scores = (float *)w->products;
    vfloat highest[ACL_TILE_ROWS], totals[ACL_TILE_ROWS];
    float factors[ACL_TILE_ROWS];
    for (ptrdiff_t row = 0; row < rows; row++)
        if (w->masks[row])
            highest[row] = score_row(w, row, w->seen[row], width, w->masks[row]);
        else if (w->seen[row] == width)
            highest[row] = score_row(w, row, width, width, NULL);
        else
            highest[row] = score_row(w, row, w->seen[row], width, NULL);
    combine_rows(highest, rows, page->top, LARGEST);

    const float *const value_scales = w->terms->value_scales;
    for (ptrdiff_t row = 0; row < rows; row++) {
        if (w->ahead_size)
            prefetch_heads(w->ahead[row], w->ahead_size);
        float *const own = scores + row * ACL_PAGE_ROOM;
        exponentiate_row(own, value_scales, width, page->top[row], totals + row, highest + row);
    }
    combine_rows(totals, rows, page->total, SUM);
    combine_rows(highest, rows, factors, LARGEST_BITS);
    for (ptrdiff_t row = 0; row < rows; row += LANES) {
        const vfloat peak = combine(load_float(factors + row), splat_float(LEAST_PEAK), LARGEST_BITS);
        store_float(factors + row, 255 / peak);
        store_float(page->scale + row, peak / 255);
    }

    uint8_t *const weights = w->weights;
    for (ptrdiff_t row = 0; row < rows; row++)
        round_weights(scores + row * ACL_PAGE_ROOM, width, factors[row], weights + row * ACL_PAGE_KEYS);
}

static void weigh_page(const acl_weighing *w, acl_softmax *page)
{
    if (w->keys == ACL_PAGE_KEYS) /* a constant, so that the loops unroll */
        weigh_keys(w, page, ACL_PAGE_KEYS);
    else
        weigh_keys(w, page, (w->keys + PARTIAL_SUMS - 1) & -PARTIAL_SUMS);
}

static void add_page(acl_mixture *mixture, const acl_softmax *page, const int32_t *products, ptrdiff_t stride,
                     const int32_t *excess)
{
    const ptrdiff_t rows = mixture->rows, size = mixture->size;
    acl_softmax *const all = &mixture->softmax;
    float old_factors[ACL_TILE_ROWS], new_factors[ACL_TILE_ROWS];
    for (ptrdiff_t row = 0; row < rows; row += LANES) {
        const vfloat old_top = load_float(all->top + row), new_top = load_float(page->top + row);
        const vfloat top = at_least(old_top, new_top);
        const vfloat old_share = exponential(old_top - top), new_share = exponential(new_top - top);
        const vfloat new_total = load_float(page->total + row) * new_share;
        store_float(all->top + row, top);
        store_float(all->total + row, fused_multiply_add(load_float(all->total + row), old_share, new_total));
        store_float(old_factors + row, old_share);
        store_float(new_factors + row, load_float(page->scale + row) * new_share);
    }
    float *sums = mixture->sums;
    for (ptrdiff_t row = 0; row < rows; row++, sums += size, products += stride) {
        const vfloat old_factor = splat_float(old_factors[row]), new_factor = splat_float(new_factors[row]);
        for (ptrdiff_t i = 0; i < size; i += LANES) {
            const vint product = excess ? load_int(products + i) - load_int(excess + i) : load_int(products + i);
            store_float(sums + i, fused_multiply_add(load_float(sums + i), old_factor, to_float(product) * new_factor));
        }
    }
}

static int finish_mixture(const acl_mixture *mixture, const acl_heads *out)
{
    const ptrdiff_t rows = mixture->rows, size = mixture->size;
    float factors[ACL_TILE_ROWS];
    /* A row's total is at least 1, unless it saw no key. */
    for (ptrdiff_t row = 0; row < rows; row += LANES)
        store_float(factors + row, 1 / at_least(load_float(mixture->softmax.total + row), splat_float(1)));
    const float *sums = mixture->sums;
    vfloat peak = splat_float(0);
    for (ptrdiff_t row = 0; row < rows; row++, sums += size) {
        const vfloat factor = splat_float(factors[row]);
        char *const to = out->rows[row];
        for (ptrdiff_t i = 0; i < size; i += LANES) {
            /* Adding 0 removes the sign of a zero, which would show whether a page of masked keys was skipped. */
            const vfloat result = load_float(sums + i) * factor + 0.0f;
            peak = combine(peak, magnitude(result), LARGEST_BITS);
            store_float(to + 4 * i, result);
        }
    }
    return none_set(not_finite(peak));
}

#endif
