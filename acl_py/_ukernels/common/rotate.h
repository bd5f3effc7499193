/* The Hadamard rotation of a row. Needs vector.h and its primitives.
 *
 * For distance = 1, 2, 4 and so on below the rotation's size, each pair (a, b) that far apart becomes (a + b, a - b),
 * in every whole group of twice the distance. So what is left after the last whole size is cut into ever smaller ones. */
#ifndef ACL_ROTATE_H
#define ACL_ROTATE_H

#include "shuffle.h"

enum { ROTATED_VECTORS = LANES == 16 ? 4 : 8 };
/* The source is prefetched this many bytes ahead, which is usually in one of the next rows. */
enum { ROTATION_AHEAD = 4096 };

/* The product is exact, so fusing makes no difference. */
ACL_INLINE vfloat mix_lanes(vfloat x, const int distance)
{
    const vfloat signs = to_float(((lane_numbers() & distance) != 0) | 1);
    return multiply_add(x, signs, (vfloat)shuffle((vint)x, (vint)x, lane_numbers() ^ distance));
}

/* Scales `vectors` at a time from `at` on, and does the distances within them. Returns where it stopped. */
ACL_INLINE ptrdiff_t rotate_in_registers(const acl_rotation r, ptrdiff_t at, const int vectors)
{
    for (; at + vectors * LANES <= r.count; at += vectors * LANES) {
        vfloat x[ROTATED_VECTORS];
        ACL_UNROLL for (int line = 0; line < vectors * ACL_VECTOR_BYTES; line += 64)
            __builtin_prefetch(r.source + 4 * at + line + ROTATION_AHEAD);
        ACL_UNROLL for (int v = 0; v < vectors; v++)
            x[v] = load_float(r.source + 4 * (at + v * LANES)) * load_float(r.factors + at + v * LANES);
        ACL_UNROLL for (int step = 0; step < 4; step++)
            ACL_UNROLL for (int v = 0; v < vectors; v++)
                if (1 << step < LANES && (vectors > 1 || 1 << step < r.size))
                    x[v] = mix_lanes(x[v], 1 << step);
        ACL_UNROLL for (int step = 0; step < 3; step++)
            ACL_UNROLL for (int v = 0; v < vectors; v++)
                if (v >> step & 1) {
                    const vfloat a = x[v ^ 1 << step], b = x[v];
                    x[v ^ 1 << step] = a + b, x[v] = a - b;
                }
        ACL_UNROLL for (int v = 0; v < vectors; v++) store_float(r.to + at + v * LANES, x[v]);
    }
    return at;
}

ACL_INLINE void mix_in_memory(float *x, const float *end, ptrdiff_t distance)
{
    for (; x < end; x += 2 * distance)
        for (ptrdiff_t i = 0; i < distance; i++)
            if (distance < LANES) {
                const float a = x[i], b = x[i + distance];
                x[i] = a + b, x[i + distance] = a - b;
            } else {
                const vfloat a = load_float(x + i), b = load_float(x + i + distance);
                store_float(x + i, a + b), store_float(x + i + distance, a - b);
                i += LANES - 1;
            }
}

static void rotate(const acl_rotation *given)
{
    const acl_rotation r = *given;
    const ptrdiff_t groups_end = r.size >= ROTATED_VECTORS * LANES ? rotate_in_registers(r, 0, ROTATED_VECTORS) : 0;
    if (groups_end == r.count && r.size == ROTATED_VECTORS * LANES)
        return;
    const ptrdiff_t vectors_end = rotate_in_registers(r, groups_end, 1);
    for (ptrdiff_t i = vectors_end; i < r.count; i++) {
        float x;
        memcpy(&x, r.source + 4 * i, 4);
        r.to[i] = x * r.factors[i];
    }
    for (ptrdiff_t distance = 1; distance < r.size; distance *= 2) {
        const ptrdiff_t done = distance < LANES ? vectors_end : distance < ROTATED_VECTORS * LANES ? groups_end : 0;
        mix_in_memory(r.to + done, r.to + (r.count & -2 * distance), distance);
    }
}

#endif
