/* The output stages, for a patch of sums that is in registers: a few vectors of each of a few rows. A kernel's tile is
 * such a patch (tile_stage.h), and a merge loads one after another (merge.h).
 *
 * The whole patch goes through each step together, so a step that the stage lacks costs one branch a patch. */
#ifndef ACL_STAGE_H
#define ACL_STAGE_H

#include <math.h>

#include "primitives.h"

#include "curve.h"

enum {
    PATCH_VECTORS = 4, /* A row of a patch has at most this many. Narrowed to bytes, they fill one vector. */
    PATCH_ROOM = 24    /* A whole patch has at most this many vectors. */
};

/* Constants in each copy of the code. */
typedef struct {
    acl_stage_kind stage;
    int size;     /* of a result */
    int is_usual; /* it leaves out the steps that is_usual() rules out */
    int has_terms;
    int shrinks; /* Every column's scale is under 1, so a scaled sum fits int32. */
    int rows, vectors;
    int is_whole; /* if not, the patch is one vector, and the columns end within it */
} patch_shape;

/* Where a patch is. */
typedef struct {
    ptrdiff_t row, col;
    char *out; /* The patch's first result goes here. */
    ptrdiff_t out_stride;
    vint wrapped; /* the top bits gather where adding to the old results wrapped, in any patch */
} patch_place;

/* Runs a statement for each vector `v`. They are numbered row by row. */
#define FOR_PATCH(shape) ACL_UNROLL for (int v = 0; v < (shape).rows * (shape).vectors; v++)

/* These two load a parameter for vector `v` of a patch: its columns' values, or its row's value in every lane. */

ACL_INLINE vuint col_words(const void *values, const patch_place *at, const int v, const patch_shape shape)
{
    return load_uint((const char *)values + 4 * at->col + v % shape.vectors * ACL_VECTOR_BYTES);
}

ACL_INLINE vuint row_words(const void *values, const patch_place *at, const int v, const patch_shape shape)
{
    return (vuint)splat_word((const char *)values + 4 * (at->row + v / shape.vectors));
}

/* Loading and storing results. `index` counts whole vectors along a row of them. */

ACL_INLINE ptrdiff_t result_size(const acl_merge *m, const patch_place *at, const int index, const patch_shape shape)
{
    const ptrdiff_t cols = shape.is_whole ? shape.vectors * LANES : m->cols - at->col;
    return acl_min(cols * shape.size - index * ACL_VECTOR_BYTES, ACL_VECTOR_BYTES);
}

/* Only a merge reads old results, and its patches have one row. */
ACL_INLINE vint load_results(const acl_merge *m, const patch_place *at, const int index, const patch_shape shape)
{
    const char *const from = at->out + index * ACL_VECTOR_BYTES;
    return shape.is_whole ? load_int(from) : load_part(from, result_size(m, at, index, shape));
}

ACL_INLINE void store_results(const acl_merge *m, const patch_place *at, const int row, const int index, vint results,
                              const patch_shape shape)
{
    char *const to = at->out + row * at->out_stride + index * ACL_VECTOR_BYTES;
    if (shape.is_whole)
        memcpy(to, &results, result_size(m, at, index, shape));
    else
        store_part(to, results, result_size(m, at, index, shape));
}

/* Zero points. */

/* In a usual strip, only Dequantize may have a zero point of A for each row, as a Linear has. */
ACL_INLINE int has_col_sums(const acl_merge *m, const patch_shape shape)
{
    return (!shape.is_usual || shape.stage == ACL_STAGE_DEQUANTIZE) && m->col_sum;
}

ACL_INLINE void remove_zero_points(vuint *x, const acl_merge *m, const patch_place *at, const patch_shape shape)
{
    if (has_col_sums(m, shape))
        FOR_PATCH(shape) x[v] -= row_words(m->row_zero, at, v, shape) * col_words(m->col_sum, at, v, shape);
    if (!shape.is_usual && m->col_zero)
        FOR_PATCH(shape) x[v] -= row_words(m->row_term, at, v, shape) * col_words(m->col_zero, at, v, shape);
}

/* The integer stage. */

ACL_INLINE void write_words(vuint *x, const acl_merge *m, patch_place *at, const patch_shape shape)
{
    if (!shape.is_usual && m->stage.alpha != 1)
        FOR_PATCH(shape) x[v] *= (uint32_t)m->stage.alpha;
    if (!shape.is_usual && m->stage.beta)
        FOR_PATCH(shape) {
            const vuint old = (vuint)load_results(m, at, v, shape);
            const vuint total = x[v] + (m->stage.beta == 1 ? old : (uint32_t)m->stage.beta * old);
            at->wrapped |= (vint)((total ^ x[v]) & (total ^ old));
            x[v] = total;
        }
    FOR_PATCH(shape) store_results(m, at, v / shape.vectors, v % shape.vectors, (vint)x[v], shape);
}

/* For a patch of one vector. */
ACL_INLINE void write_longs(vint sums, const acl_merge *m, patch_place *at, const patch_shape shape)
{
    typedef uint64_t vlong __attribute__((vector_size(ACL_VECTOR_BYTES)));
    int64_t wide[LANES];
    for (int lane = 0; lane < LANES; lane++) wide[lane] = sums[lane];
    ACL_UNROLL for (int half = 0; half < 2; half++) {
        if (result_size(m, at, half, shape) <= 0)
            break;
        vlong x = (vlong)load_int(wide + half * LANES / 2);
        if (m->stage.beta) {
            const vlong old = (vlong)load_results(m, at, half, shape), total = x + old;
            at->wrapped |= (vint)((total ^ x) & (total ^ old) & (uint64_t)1 << 63);
            x = total;
        }
        store_results(m, at, 0, half, (vint)x, shape);
    }
}

/* Requantize. */

ACL_INLINE vint saturating_shift_left(vint x, vint shift)
{
    const vint shifted = (vint)((vuint)x << (vuint)shift);
    return choose(shifted >> shift == x, shifted, (x >> 31) ^ INT32_MAX);
}

ACL_INLINE vint scale_fixed_point(vint x, vint multiplier, vint shift, const acl_stage_kind stage)
{
    /* ruy rounds once, so it rounds the product only where no shift follows. */
    const vint high = multiply_high(x, multiplier, (stage == ACL_STAGE_RUY ? shift == 0 : splat_int(-1)) & (1 << 30));
    if (stage != ACL_STAGE_GEMMLOWP) /* ties go up: add the first bit shifted out */
        return (high >> shift) + (vint)(((vuint)high << 1 >> (vuint)shift) & 1);
    const vint mask = (vint)(((vuint)splat_int(1) << (vuint)shift) - 1);
    return (high >> shift) - ((high & mask) > (mask >> 1) - (high >> 31));
}

/* Scales and rounds. A value far beyond 16 bits may become another such value of the same sign. */
ACL_INLINE void scale_to_integers(vint *x, const acl_merge *m, const patch_place *at, const patch_shape shape)
{
    if (shape.stage == ACL_STAGE_ONNX) {
        FOR_PATCH(shape) {
            const vfloat scaled = to_float(x[v]) * (vfloat)col_words(m->col_scale, at, v, shape);
            x[v] = shape.shrinks ? round_to_int(scaled) : round_far_to_int(scaled);
        }
        return;
    }
    if (m->left_shift)
        FOR_PATCH(shape) x[v] = saturating_shift_left(x[v], (vint)col_words(m->left_shift, at, v, shape));
    FOR_PATCH(shape)
        x[v] = scale_fixed_point(x[v], (vint)col_words(m->multiplier, at, v, shape),
                                 (vint)col_words(m->right_shift, at, v, shape), shape.stage);
}

/* Short rows share a vector of bytes. The zero point and the clamp come as late as they can, when each vector holds
 * the most values. */
ACL_INLINE void write_bytes(const vint *x, const acl_merge *m, const patch_place *at, const patch_shape shape)
{
    const acl_stage *const stage = &m->stage;
    const int words = shape.rows * shape.vectors, count = (words + 3) / 4;
    const int lift = stage->low < 0 ? 128 : 0; /* signed bytes go through as unsigned ones */
    vint bytes[PATCH_ROOM / 4];
    ACL_UNROLL for (int v = 0; v < words; v += 4)
        bytes[v / 4] = offset_bytes(x[v], x[(v + 1) % words], x[(v + 2) % words], x[(v + 3) % words],
                                    stage->zero_point + lift);
    if (stage->high - stage->low < 255)
        ACL_UNROLL for (int i = 0; i < count; i++)
            bytes[i] = clamp_bytes(bytes[i], stage->low + lift, stage->high + lift);
    if (lift)
        ACL_UNROLL for (int i = 0; i < count; i++) bytes[i] ^= (int32_t)0x80808080;
    if (shape.rows == 1) {
        store_results(m, at, 0, 0, bytes[0], shape);
        return;
    }
    /* A row that was three vectors wide may now lie across two vectors of bytes, so it is stored in thirds. */
    const int step = shape.vectors == 3 ? 1 : shape.vectors;
    ACL_UNROLL for (int v = 0; v < words; v += step) {
        const vint shared = bytes[v / 4];
        char *const to = at->out + v / shape.vectors * at->out_stride + v % shape.vectors * LANES;
        memcpy(to, (const char *)&shared + v % 4 * LANES, step * LANES);
    }
}

/* For one row of up to two vectors. Clamping before the zero point is added keeps every step within range. */
ACL_INLINE void write_shorts(const vint *x, const acl_merge *m, const patch_place *at, const patch_shape shape)
{
    const vint zero = splat_int(m->stage.zero_point), low = m->stage.low - zero, high = m->stage.high - zero;
    vint shorts;
    store_narrowed(&shorts, clamp_int(x[0], low, high) + zero, clamp_int(x[1 % shape.vectors], low, high) + zero, 2);
    store_results(m, at, 0, 0, shorts, shape);
}

ACL_INLINE void write_requantized(const vuint *sums, const acl_merge *m, const patch_place *at, const patch_shape shape)
{
    vint x[PATCH_ROOM];
    FOR_PATCH(shape) x[v] = (vint)sums[v];
    scale_to_integers(x, m, at, shape);
    if (shape.size == 1)
        write_bytes(x, m, at, shape);
    else
        write_shorts(x, m, at, shape);
}

/* The stages that give floats. */

ACL_INLINE int is_clamped(const acl_stage *stage)
{
    return ((stage->float_low != -INFINITY) | (stage->float_high != INFINITY)) & !stage->curve;
}

ACL_INLINE void add_term(vfloat *y, const acl_merge *m, const patch_place *at, ptrdiff_t term, const patch_shape shape)
{
    const char *const col_factors = m->col_factors + term * m->col_factor_stride;
    FOR_PATCH(shape) {
        const vfloat row_factor = splat_float(m->row_factors[(at->row + v / shape.vectors) * m->stage.terms + term]);
        y[v] = fused_multiply_add(row_factor, (vfloat)col_words(col_factors, at, v, shape), y[v]);
    }
}

ACL_INLINE void add_all_terms(vfloat *y, const acl_merge *m, const patch_place *at, const patch_shape shape)
{
    ptrdiff_t term = 0;
    /* A patch of one row does so little for each term that the loop's own cost shows, so it takes four at a time. */
    for (; HAS_FUSED_INSTRUCTION && shape.rows == 1 && term + 4 <= m->stage.terms; term += 4)
        ACL_UNROLL for (int i = 0; i < 4; i++) add_term(y, m, at, term + i, shape);
    for (; term < m->stage.terms; term++) add_term(y, m, at, term, shape);
}

/* Applies every step but the curve, which apply_curve_to_rows applies afterwards. */
ACL_INLINE void write_floats(vfloat *y, const acl_merge *m, const patch_place *at, const patch_shape shape)
{
    const acl_stage *const stage = &m->stage;
    FOR_PATCH(shape) {
        const vfloat row_scale = (vfloat)row_words(m->row_scale, at, v, shape);
        const vfloat scale = row_scale * (vfloat)col_words(m->col_scale, at, v, shape);
        /* The product of two scales may overflow, and 0 times that must not be NaN. */
        y[v] *= shape.is_usual ? scale : (vfloat)((vint)scale & ((y[v] != 0) | INT32_MIN));
    }
    if (!shape.is_usual && shape.stage == ACL_STAGE_FLOAT && stage->float_beta != 0)
        FOR_PATCH(shape) y[v] += stage->float_beta * (vfloat)load_results(m, at, v, shape);
    FOR_PATCH(shape) y[v] += (vfloat)col_words(m->col_bias, at, v, shape);
    if (shape.has_terms)
        add_all_terms(y, m, at, shape);
    if (is_clamped(stage))
        FOR_PATCH(shape) y[v] = at_most(at_least(y[v], splat_float(stage->float_low)), splat_float(stage->float_high));
    FOR_PATCH(shape) store_results(m, at, v / shape.vectors, v % shape.vectors, (vint)y[v], shape);
}

/* A curve takes so many steps that a pass of its own, over results that are still in L1, costs next to nothing. It
 * then has the registers for its tables. */
static __attribute__((noinline, unused)) void apply_curve_to_rows(const acl_curve *given, char *out, ptrdiff_t stride,
                                                                  ptrdiff_t rows, ptrdiff_t cols)
{
    const acl_curve curve = *given;
    /* A row's last vector starts here. It may overlap the one before it, so it is loaded before that is overwritten. */
    const ptrdiff_t last = 4 * (cols - LANES);
    for (; rows > 0; rows--, out += stride) {
        if (last < 0) {
            store_part(out, (vint)apply_curve(&curve, (vfloat)load_part(out, 4 * cols)), 4 * cols);
            continue;
        }
        const vfloat end = load_float(out + last);
        for (ptrdiff_t at = 0; at < last; at += ACL_VECTOR_BYTES)
            store_float(out + at, apply_curve(&curve, load_float(out + at)));
        store_float(out + last, apply_curve(&curve, end));
    }
}

/* Any stage. */

/* Takes integer sums that have their col_term already. */
ACL_INLINE void write_integer_sums(vuint *x, const acl_merge *m, patch_place *at, const patch_shape shape)
{
    vfloat y[PATCH_ROOM];
    remove_zero_points(x, m, at, shape);
    if (shape.stage == ACL_STAGE_DEQUANTIZE) {
        FOR_PATCH(shape) y[v] = to_float((vint)x[v]);
        write_floats(y, m, at, shape);
    } else if (shape.size == 8) {
        write_longs((vint)x[0], m, at, shape);
    } else if (shape.size == 4) {
        write_words(x, m, at, shape);
    } else {
        write_requantized(x, m, at, shape);
    }
}

/* No product of two scales can then overflow, as the columns' are finite. */
ACL_INLINE int has_small_row_scales(const acl_merge *m)
{
    int are_small = 1;
    for (ptrdiff_t row = 0; row < m->rows; row++) are_small &= fabsf(m->row_scale[row]) <= 1;
    return are_small;
}

/* Whether the strip needs none of the steps that most products do without. */
ACL_INLINE int is_usual(const acl_merge *m)
{
    switch (m->stage.kind) {
    case ACL_STAGE_FLOAT: return m->stage.float_beta == 0 && !m->stage.terms && has_small_row_scales(m);
    case ACL_STAGE_DEQUANTIZE: return !m->col_zero && has_small_row_scales(m);
    case ACL_STAGE_INTEGER: return !m->col_zero && !m->col_sum && m->stage.alpha == 1 && !m->stage.beta;
    default: return !m->col_zero && !m->col_sum;
    }
}

#endif
