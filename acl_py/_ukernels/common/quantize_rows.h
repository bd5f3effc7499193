/* Rows of floats to asymmetric uint8, each by its own range. Needs vector.h and its primitives.
 *
 * A few rows at a time are read twice, the second time from L1. Their scales are worked out together, a lane each. */
#ifndef ACL_QUANTIZE_ROWS_H
#define ACL_QUANTIZE_ROWS_H

#include "across_lanes.h"

enum { VALUES_AT_ONCE = 2048, ROW_STEP = 4 * LANES };

/* The last vector of a row, which may overlap the one before it. */
ACL_INLINE vint load_row_end(const char *real, ptrdiff_t depth)
{
    return depth < LANES ? load_part(real, 4 * depth) : load_int(real + 4 * (depth - LANES));
}

/* Read as signed integers, the largest float is the highest; as unsigned ones, the lowest. NaN beats both.
 * Each result is the bits of a magnitude, or negative in a lane that saw no float of that sign. */
ACL_INLINE void row_extremes(const char *real, ptrdiff_t depth, vint *below, vint *above)
{
    vint high = load_row_end(real, depth);
    vuint low = (vuint)high;
    ptrdiff_t i = 0;
    for (; i + ROW_STEP <= depth; i += ROW_STEP)
        ACL_UNROLL for (int v = 0; v < 4; v++) {
            const vint x = load_int(real + 4 * (i + v * LANES));
            high = larger_int(high, x), low = larger_uint(low, (vuint)x);
        }
    for (; i + LANES < depth; i += LANES)
        high = larger_int(high, load_int(real + 4 * i)), low = larger_uint(low, load_uint(real + 4 * i));
    *below = (vint)low ^ INT32_MIN, *above = high;
}

/* Lane i of the result is the largest of all the lanes of x[i], and 0. */
ACL_INLINE vfloat largest_of_each(const vint *x)
{
    return combine(combine_each((const vfloat *)x, LARGEST_BITS), splat_float(0), LARGEST_BITS);
}

/* With the reciprocal rounded to nearest, one fused correction gives the same bits as a division, unless the
 * remainder underflows. */
ACL_INLINE vint quantize_vector(vint bits, vfloat scale, vfloat reciprocal, const int divides)
{
    const vfloat x = (vfloat)bits;
    if (divides)
        return round_to_int(x / scale);
    const vfloat estimate = x * reciprocal;
    return round_to_int(fused_multiply_add(fused_multiply_add(-estimate, scale, x), reciprocal, estimate));
}

/* It reads from L1, so meanwhile it prefetches the row that lies `ahead` bytes on. */
ACL_INLINE void quantize_row(const char *real, ptrdiff_t ahead, ptrdiff_t depth, char *to, vfloat scale,
                             vfloat reciprocal, int zero, const int divides)
{
    ptrdiff_t i = 0;
    vint x[4];
    for (; i + ROW_STEP <= depth; i += ROW_STEP) {
        ACL_UNROLL for (int line = 0; line < 4 * ROW_STEP; line += 64) __builtin_prefetch(real + ahead + 4 * i + line);
        ACL_UNROLL for (int v = 0; v < 4; v++)
            x[v] = quantize_vector(load_int(real + 4 * (i + v * LANES)), scale, reciprocal, divides);
        store_int(to + i, offset_bytes(x[0], x[1], x[2], x[3], zero));
    }
    for (; i < depth; i += LANES) {
        i = depth < LANES ? 0 : acl_min(i, depth - LANES);
        x[0] = quantize_vector(load_row_end(real, acl_min(depth, i + LANES)), scale, reciprocal, divides);
        const vint bytes = offset_bytes(x[0], x[0], x[0], x[0], zero);
        depth < LANES ? store_part(to, bytes, depth) : (void)memcpy(to + i, &bytes, LANES);
    }
}

ACL_INLINE int quantize_few_rows(const acl_rows *r, ptrdiff_t first, ptrdiff_t count)
{
    const char *real = r->real + first * r->real_stride;
    char *to = r->quantized + first * r->quantized_stride;
    vint belows[LANES], aboves[LANES];
    for (ptrdiff_t i = 0; i < LANES; i++)
        if (i < count)
            row_extremes(real + i * r->real_stride, r->depth, &belows[i], &aboves[i]);
        else
            belows[i] = aboves[i] = splat_int(0);
    const vfloat below = largest_of_each(belows), width = largest_of_each(aboves) + below, step = width / 255;
    if (!none_set(not_finite(width)))
        return 0;
    const vfloat scale = (vfloat)choose(step == 0, (vint)splat_float(1), (vint)step), reciprocal = 1 / scale;
    const vint zero = round_to_int(at_most(below / scale, splat_float(255)));
    const ptrdiff_t ahead = count * r->real_stride;
    for (ptrdiff_t i = 0; i < count; i++, real += r->real_stride, to += r->quantized_stride) {
        r->scale[first + i] = scale[i], r->zero_point[first + i] = zero[i];
        if (HAS_FUSED_INSTRUCTION && scale[i] > 0x1p-90f)
            quantize_row(real, ahead, r->depth, to, splat_float(scale[i]), splat_float(reciprocal[i]), zero[i], 0);
        else
            quantize_row(real, ahead, r->depth, to, splat_float(scale[i]), reciprocal, zero[i], 1);
    }
    return 1;
}

static int quantize_rows(const acl_rows *given)
{
    const acl_rows r = *given;
    const ptrdiff_t most = acl_min(LANES, 1 + VALUES_AT_ONCE / r.depth);
    for (ptrdiff_t first = 0; first < r.rows; first += most)
        if (!quantize_few_rows(&r, first, acl_min(most, r.rows - first)))
            return 0;
    return 1;
}

#endif
