/* The operators that work on one token at a time: the norms, the gate and the rotary embedding.
 *
 * Each has a step that takes the number of floats that are left. That is a constant for all steps but a row's last. */
#ifndef ACL_TRANSFORMER_ROWS_H
#define ACL_TRANSFORMER_ROWS_H

#include <float.h>

#include "../curve.h"
#include "sums.h"

/* Calls step(..., at, left) for `at` from 0 to `size`, `width` apart. */
#define FOR_EACH_STEP(size, width, step, ...)           \
    do {                                                \
        ptrdiff_t at_ = 0;                              \
        for (; at_ + (width) <= (size); at_ += (width)) \
            step(__VA_ARGS__, at_, width);              \
        if (at_ < (size))                               \
            step(__VA_ARGS__, at_, (size) - at_);       \
    } while (0)

/* What is taken from each value of a row. Taking the first value first keeps a large mean from swamping the rest. */
typedef struct {
    float first, mean;
} row_centre;

ACL_INLINE vfloat deviations(const char *x, row_centre c, ptrdiff_t left, const int is_centred)
{
    if (!is_centred)
        return load_floats(x, left);
    const vfloat deviation = load_floats(x, left) - c.first - c.mean;
    return left >= LANES ? deviation : (vfloat)((vint)deviation & first_lanes(left));
}

ACL_INLINE void add_to_residual(const acl_norm *n, ptrdiff_t at, ptrdiff_t left)
{
    char *const residual = n->residual + 4 * at;
    store_floats(residual, load_floats(residual, left) + load_floats(n->x + 4 * at, left), left);
}

ACL_INLINE void sum_deviations(partial_sums *sums, const char *x, row_centre c, const int is_centred,
                               const int is_squared, ptrdiff_t at, ptrdiff_t left)
{
    ACL_UNROLL for (int v = 0; v < SUM_VECTORS; v++) {
        const vfloat term = deviations(x + 4 * (at + v * LANES), c, left - v * LANES, is_centred);
        sums->vectors[v] = is_squared ? fused_multiply_add(term, term, sums->vectors[v]) : sums->vectors[v] + term;
    }
}

ACL_INLINE float mean_deviation(const char *x, ptrdiff_t size, row_centre c, const int is_centred, const int is_squared)
{
    partial_sums sums = {0};
    FOR_EACH_STEP(size, PARTIAL_SUMS, sum_deviations, &sums, x, c, is_centred, is_squared);
    return combine_lanes(folded(sums), SUM) / (float)size;
}

ACL_INLINE void store_normalized(const acl_norm *n, row_centre c, float factor, const int is_centred, ptrdiff_t at,
                                 ptrdiff_t left)
{
    vfloat y = deviations(n->x + 4 * at, c, left, is_centred) * factor;
    if (n->weight)
        y *= load_floats(n->weight + 4 * at, left);
    if (is_centred && n->bias)
        y += load_floats(n->bias + 4 * at, left);
    store_floats(n->out + 4 * at, y, left);
}

ACL_INLINE int normalize_row(acl_norm n, const int is_centred)
{
    row_centre c = {0, 0};
    if (n.residual) {
        FOR_EACH_STEP(n.size, LANES, add_to_residual, &n);
        n.x = n.residual;
    }
    if (is_centred) {
        memcpy(&c.first, n.x, 4);
        c.mean = mean_deviation(n.x, n.size, c, 1, 0);
    }
    const float variance = mean_deviation(n.x, n.size, c, is_centred, 1) + n.eps;
    if (!(variance <= FLT_MAX))
        return 0;
    const float factor = 1 / __builtin_sqrtf(variance > FLT_MIN ? variance : FLT_MIN);
    FOR_EACH_STEP(n.size, LANES, store_normalized, &n, c, factor, is_centred);
    return 1;
}

static int normalize(const acl_norm *norm)
{
    return norm->is_centred ? normalize_row(*norm, 1) : normalize_row(*norm, 0);
}

ACL_INLINE void gate_vector(const acl_curve *curve, const char *x, const char *up, char *out, ptrdiff_t at,
                            ptrdiff_t left)
{
    const vfloat gates = apply_curve(curve, load_floats(x + 4 * at, left));
    store_floats(out + 4 * at, gates * load_floats(up + 4 * at, left), left);
}

static void gate(const acl_curve *curve, const char *x, const char *up, char *out, ptrdiff_t size)
{
    FOR_EACH_STEP(size, LANES, gate_vector, curve, x, up, out);
}

/* Pair i is (head[i], head[i + pairs]). */
ACL_INLINE void turn_halves(const acl_turn *t, ptrdiff_t at, ptrdiff_t left)
{
    const vfloat cosine = load_floats(t->cosines + 4 * at, left), sine = load_floats(t->sines + 4 * at, left);
    for (ptrdiff_t head = 0; head < t->count; head++) {
        char *const first = t->heads + head * t->byte_stride + 4 * at, *const second = first + 4 * t->pairs;
        const vfloat a = load_floats(first, left), b = load_floats(second, left);
        store_floats(first, a * cosine - b * sine, left);
        store_floats(second, b * cosine + a * sine, left);
    }
}

/* Pair i is (head[2 i], head[2 i + 1]), so a vector of angles serves two vectors of a head. */
ACL_INLINE void turn_neighbours(const acl_turn *t, ptrdiff_t at, ptrdiff_t left)
{
    const vfloat cosines = load_floats(t->cosines + 4 * at, left), sines = load_floats(t->sines + 4 * at, left);
    const vfloat signs = to_float((lane_numbers() & 1) * 2 - 1);
    ACL_UNROLL for (int v = 0; v < 2; v++) {
        const vint pair = (lane_numbers() + v * LANES) >> 1;
        const vfloat cosine = shuffle_floats(cosines, cosines, pair), sine = shuffle_floats(sines, sines, pair) * signs;
        const ptrdiff_t count = 2 * left - v * LANES;
        for (ptrdiff_t head = 0; head < t->count; head++) {
            char *const values = t->heads + head * t->byte_stride + 4 * (2 * at + v * LANES);
            const vfloat x = load_floats(values, count);
            store_floats(values, x * cosine + shuffle_floats(x, x, lane_numbers() ^ 1) * sine, count);
        }
    }
}

static void turn_pairs(const acl_turn *turn)
{
    const acl_turn t = *turn;
    if (t.is_interleaved)
        FOR_EACH_STEP(t.pairs, LANES, turn_neighbours, &t);
    else
        FOR_EACH_STEP(t.pairs, LANES, turn_halves, &t);
}

#endif
