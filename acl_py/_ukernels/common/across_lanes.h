/* Combining the lanes of a vector: the upper half with the lower, until one is left.
 * Needs vector.h and its primitives. */
#ifndef ACL_ACROSS_LANES_H
#define ACL_ACROSS_LANES_H

#include "shuffle.h"

/* LARGEST_BITS compares floats as integers. That is right for magnitudes, and NaN beats them all. */
typedef enum { SUM, LARGEST, LARGEST_BITS } combining;

ACL_INLINE vfloat combine(vfloat a, vfloat b, const combining how)
{
    return how == SUM ? a + b : how == LARGEST ? at_least(a, b) : (vfloat)larger_int((vint)a, (vint)b);
}

ACL_INLINE vfloat shuffle_floats(vfloat first, vfloat second, vint lanes)
{
    return (vfloat)shuffle((vint)first, (vint)second, lanes);
}

ACL_INLINE float combine_lanes(vfloat x, const combining how)
{
    ACL_UNROLL for (int step = 3; step >= 0; step--)
        if (1 << step < LANES)
            x = combine(x, shuffle_floats(x, x, lane_numbers() ^ 1 << step), how);
    return x[0];
}

/* Lane i of the result combines the lanes of x[i]. That takes far fewer steps than one vector at a time. */
ACL_INLINE vfloat combine_each(const vfloat *vectors, const combining how)
{
    vfloat x[LANES];
    ACL_UNROLL for (int i = 0; i < LANES; i++) x[i] = vectors[i];
    ACL_UNROLL for (int step = 3; step >= 0; step--) {
        const int distance = 1 << step;
        const vint own = lane_numbers() + (((lane_numbers() & distance) != 0) & LANES);
        const vint other = own ^ distance;
        if (distance >= LANES)
            continue;
        ACL_UNROLL for (int i = 0; i < distance; i++) {
            const vfloat first = x[i], second = x[i + distance];
            x[i] = combine(shuffle_floats(first, second, own), shuffle_floats(first, second, other), how);
        }
    }
    return x[0];
}

#endif
