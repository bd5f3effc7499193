/* Rounding attention's queries, keys and values to 8 bits.
 *
 * A head is only a few vectors long, so each step goes through all the rows before the next begins. The rows then
 * share the steps across lanes and the divisions, and none waits for them. */
#ifndef ACL_TRANSFORMER_HEADS_H
#define ACL_TRANSFORMER_HEADS_H

#include "../quantize.h"
#include "../rotate.h"
#include "sums.h"

/* No peak counts as less, so that 255 / peak is finite. */
#define LEAST_PEAK 0x1p-119f
/* Floats near this are one apart, so adding it rounds to an integer and leaves that in the low bits. */
#define ROUNDER 12582912.0f

/* Calls function(..., size) with a constant for the smallest usual heads, whose loops would otherwise spend as long
 * on counting as on their few steps. */
#define WITH_HEAD_SIZE(size, function, ...) \
    ((size) == 32 ? function(__VA_ARGS__, 32) : (size) == 64 ? function(__VA_ARGS__, 64) : function(__VA_ARGS__, size))

ACL_INLINE vfloat magnitude(vfloat x) { return (vfloat)((vint)x & INT32_MAX); }

ACL_INLINE vfloat partial_product(const char *row, const float *direction, ptrdiff_t size)
{
    partial_sums sums = {0};
    for (ptrdiff_t at = 0; at < size; at += PARTIAL_SUMS)
        ACL_UNROLL for (int v = 0; v < SUM_VECTORS; v++) {
            const ptrdiff_t i = at + v * LANES;
            sums.vectors[v] = fused_multiply_add(load_float(row + 4 * i), load_float(direction + i), sums.vectors[v]);
        }
    return folded(sums);
}

static float find_direction(const char *key, ptrdiff_t size, float *direction)
{
    vfloat peaks = splat_float(LEAST_PEAK);
    for (ptrdiff_t i = 0; i < size; i += LANES)
        peaks = combine(peaks, magnitude(load_float(key + 4 * i)), LARGEST_BITS);
    const float factor = 1 / combine_lanes(peaks, LARGEST_BITS);
    for (ptrdiff_t i = 0; i < size; i += LANES) store_float(direction + i, load_float(key + 4 * i) * factor);
    const float squares = combine_lanes(partial_product((const char *)direction, direction, size), SUM);
    return squares > 1 ? 1 / squares : 1;
}

ACL_INLINE void partial_products(const acl_heads *heads, const float *direction, vfloat *restrict sums, ptrdiff_t size)
{
    const ptrdiff_t count = heads->count;
    for (ptrdiff_t row = 0; row < count; row++) sums[row] = partial_product(heads->rows[row], direction, size);
}

static void project(const acl_heads *heads, const float *direction, float factor, float *products)
{
    const ptrdiff_t count = heads->count;
    vfloat sums[ACL_TILE_ROWS];
    WITH_HEAD_SIZE(heads->size, partial_products, heads, direction, sums);
    combine_rows(sums, count, products, SUM);
    for (ptrdiff_t row = 0; row < count; row += LANES) store_float(products + row, load_float(products + row) * factor);
}

/* The Hadamard matrix on ACL_HEAD_UNIT values, in the order of rotate.h. */
ACL_INLINE void rotate_unit(vfloat *x)
{
    ACL_UNROLL for (int step = 0; step < 4; step++)
        ACL_UNROLL for (int v = 0; v < ACL_HEAD_UNIT / LANES; v++) {
            const int apart = (1 << step) / LANES;
            if (!apart) {
                x[v] = mix_lanes(x[v], 1 << step);
            } else if (v & apart) {
                const vfloat a = x[v - apart], b = x[v];
                x[v - apart] = a + b;
                x[v] = a - b;
            }
        }
}

/* Writes the floats that are to be rounded to `work`, and each row's largest magnitudes to `peaks`. */
ACL_INLINE void transform_heads(const acl_heads *heads, const acl_head_rounding r, vfloat *peaks,
                                const int has_direction, const int is_rotated, ptrdiff_t size)
{
    const ptrdiff_t count = heads->count;
    for (ptrdiff_t row = 0; row < count; row++) {
        const char *const from = heads->rows[row];
        const vfloat along = splat_float(has_direction ? r.along[row] : 0);
        vfloat peak = splat_float(0);
        for (ptrdiff_t at = 0; at < size; at += ACL_HEAD_UNIT) {
            vfloat x[ACL_HEAD_UNIT / LANES];
            ACL_UNROLL for (int v = 0; v < ACL_HEAD_UNIT / LANES; v++) {
                x[v] = load_float(from + 4 * (at + v * LANES));
                if (has_direction)
                    x[v] = fused_multiply_add(-along, load_float(r.direction + at + v * LANES), x[v]);
            }
            if (is_rotated)
                rotate_unit(x);
            ACL_UNROLL for (int v = 0; v < ACL_HEAD_UNIT / LANES; v++) {
                store_float(r.work + row * size + at + v * LANES, x[v]);
                peak = combine(peak, magnitude(x[v]), LARGEST_BITS);
            }
        }
        peaks[row] = peak;
    }
}

ACL_INLINE void store_rounded(const acl_head_rounding r, const float *factors, ptrdiff_t count, ptrdiff_t size)
{
    const vfloat rounder = splat_float(ROUNDER + (float)r.zero_point);
    for (ptrdiff_t row = 0; row < count; row++) {
        const vfloat factor = splat_float(factors[row]);
        /* A last step may run into the next row, which is then written over it. */
        for (ptrdiff_t i = 0; i < size; i += 2 * LANES) {
            const ptrdiff_t at = row * size + i;
            const vfloat first = load_float(r.work + at) * factor + rounder;
            const vfloat second = load_float(r.work + at + LANES) * factor + rounder;
            store_narrowed(r.values + at, (vint)first, (vint)second, 1);
        }
    }
}

static int round_heads(const acl_heads *heads, const acl_head_rounding *rounding)
{
    const acl_head_rounding r = *rounding;
    const ptrdiff_t count = heads->count, size = heads->size;
    vfloat peaks[ACL_TILE_ROWS];
    float factors[ACL_TILE_ROWS];
    if (r.direction)
        WITH_HEAD_SIZE(size, transform_heads, heads, r, peaks, 1, 1);
    else if (r.is_rotated)
        WITH_HEAD_SIZE(size, transform_heads, heads, r, peaks, 0, 1);
    else
        WITH_HEAD_SIZE(size, transform_heads, heads, r, peaks, 0, 0);

    combine_rows(peaks, count, factors, LARGEST_BITS);
    for (ptrdiff_t row = 0; row < count; row += LANES) {
        const vfloat peak = combine(load_float(factors + row), splat_float(LEAST_PEAK), LARGEST_BITS);
        if (!none_set(not_finite(peak)))
            return 0;
        store_float(factors + row, 127 / peak);
        store_floats((char *)(r.scales + row), peak / 127 * r.factor, count - row);
    }

    WITH_HEAD_SIZE(size, store_rounded, r, factors, count);
    return 1;
}

#endif
