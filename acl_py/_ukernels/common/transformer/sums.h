/* Sums of floats in an order that does not depend on the width of a vector, and other steps across lanes.
 *
 * Term i goes to partial sum i % 16. The upper half of the partial sums is then added to the lower, until one is
 * left. */
#ifndef ACL_TRANSFORMER_SUMS_H
#define ACL_TRANSFORMER_SUMS_H

#include "../../transformer.h"
#include "../across_lanes.h"

enum { PARTIAL_SUMS = 16, SUM_VECTORS = PARTIAL_SUMS / LANES };

typedef struct {
    vfloat vectors[SUM_VECTORS];
} partial_sums;

/* As far as one vector. Combining its lanes does the rest. */
ACL_INLINE vfloat folded(partial_sums sums)
{
    ACL_UNROLL for (int half = SUM_VECTORS / 2; half > 0; half /= 2)
        ACL_UNROLL for (int v = 0; v < half; v++) sums.vectors[v] += sums.vectors[v + half];
    return sums.vectors[0];
}

/* to[row] combines the lanes of x[row]. Both have room for whole vectors of rows, and `x` is used up. */
ACL_INLINE void combine_rows(vfloat *x, ptrdiff_t rows, float *to, const combining how)
{
    for (ptrdiff_t row = rows; row % LANES; row++) x[row] = splat_float(0);
    for (ptrdiff_t row = 0; row < rows; row += LANES) store_float(to + row, combine_each(x + row, how));
}

/* The first `count` floats, which may be more than a vector or none at all. The rest load as 0. */
ACL_INLINE vfloat load_floats(const char *from, ptrdiff_t count)
{
    return count >= LANES ? load_float(from) : count > 0 ? (vfloat)load_part(from, 4 * count) : splat_float(0);
}

ACL_INLINE void store_floats(char *to, vfloat x, ptrdiff_t count)
{
    if (count >= LANES)
        store_float(to, x);
    else if (count > 0)
        store_part(to, (vint)x, 4 * count);
}

ACL_INLINE vint first_lanes(ptrdiff_t count) { return lane_numbers() < (int32_t)count; }

#endif
