/* Offsets and output stage in one pass over a strip. Needs vector.h and its primitives.
 *
 * It holds a patch of a few vectors of one row in registers, and takes them through each step of the stage together.
 * So a step that the stage lacks costs one branch a patch. */
#ifndef ACL_MERGE_H
#define ACL_MERGE_H

#include <math.h>

#include "curve.h"

/* Fusing in plain C takes so much code that a patch with terms is then a single vector. */
enum { PATCH_VECTORS = 4, FUSED_VECTORS = HAS_FUSED_INSTRUCTION ? PATCH_VECTORS : 1 };

/* Constants in each copy of the code. */
typedef struct {
    acl_stage_kind stage;
    int size;     /* of a result */
    int is_usual; /* it leaves out the steps that is_usual() rules out */
    int has_terms;
    int vectors;
    int is_whole; /* if not, the patch is one vector, and the columns end within it */
} patch_shape;

/* What a patch needs of its row. */
typedef struct {
    const char *acc;
    char *out;
    vuint zero, term;
    vfloat scale;
    const float *factors;
    vint wrapped; /* the top bits gather where adding to the old results wrapped, in any row */
} merge_row;

/* Runs a statement for each vector `v`. */
#define FOR_PATCH(shape) ACL_UNROLL for (int v = 0; v < (shape).vectors; v++)

/* Vector `v` from `col` on, of values that have four bytes for each column. */
ACL_INLINE vuint words_at(const void *values, ptrdiff_t col, const int v)
{
    return load_uint((const char *)values + 4 * col + v * ACL_VECTOR_BYTES);
}

ACL_INLINE vint ints_at(const void *values, ptrdiff_t col, const int v) { return (vint)words_at(values, col, v); }
ACL_INLINE vfloat floats_at(const void *values, ptrdiff_t col, const int v) { return (vfloat)words_at(values, col, v); }

/* How many bytes the patch has in vector `v` of its results. */
ACL_INLINE ptrdiff_t result_size(const acl_merge *m, ptrdiff_t col, const int v, const patch_shape shape)
{
    const ptrdiff_t cols = shape.is_whole ? shape.vectors * LANES : m->cols - col;
    return acl_min(cols * shape.size - v * ACL_VECTOR_BYTES, ACL_VECTOR_BYTES);
}

ACL_INLINE vint load_results(const acl_merge *m, const merge_row *row, ptrdiff_t col, const int v,
                             const patch_shape shape)
{
    const char *const from = row->out + col * shape.size + v * ACL_VECTOR_BYTES;
    return shape.is_whole ? load_int(from) : load_part(from, result_size(m, col, v, shape));
}

ACL_INLINE void store_results(const acl_merge *m, const merge_row *row, ptrdiff_t col, const int v, vint results,
                              const patch_shape shape)
{
    char *const to = row->out + col * shape.size + v * ACL_VECTOR_BYTES;
    if (shape.is_whole)
        memcpy(to, &results, result_size(m, col, v, shape));
    else
        store_part(to, results, result_size(m, col, v, shape));
}

/* In a usual strip, only Dequantize may have a zero point of A for each row, as a Linear has. */
ACL_INLINE int has_col_sums(const acl_merge *m, const patch_shape shape)
{
    return (!shape.is_usual || shape.stage == ACL_STAGE_DEQUANTIZE) && shape.stage != ACL_STAGE_FLOAT && m->col_sum;
}

ACL_INLINE int has_col_zeros(const acl_merge *m, const patch_shape shape)
{
    return !shape.is_usual && shape.stage != ACL_STAGE_FLOAT && m->col_zero;
}

ACL_INLINE void find_exact_sums(vuint *x, const acl_merge *m, const merge_row *row, ptrdiff_t col,
                                const patch_shape shape)
{
    FOR_PATCH(shape) x[v] = words_at(row->acc, col, v) + words_at(m->col_term, col, v);
    if (has_col_sums(m, shape))
        FOR_PATCH(shape) x[v] -= row->zero * words_at(m->col_sum, col, v);
    if (has_col_zeros(m, shape))
        FOR_PATCH(shape) x[v] -= row->term * words_at(m->col_zero, col, v);
}

/* The integer stage. */

ACL_INLINE void write_words(vuint *x, const acl_merge *m, merge_row *row, ptrdiff_t col, const patch_shape shape)
{
    if (!shape.is_usual && m->stage.alpha != 1)
        FOR_PATCH(shape) x[v] *= (uint32_t)m->stage.alpha;
    if (!shape.is_usual && m->stage.beta)
        FOR_PATCH(shape) {
            const vuint old = (vuint)load_results(m, row, col, v, shape);
            const vuint total = x[v] + (m->stage.beta == 1 ? old : (uint32_t)m->stage.beta * old);
            row->wrapped |= (vint)((total ^ x[v]) & (total ^ old));
            x[v] = total;
        }
    FOR_PATCH(shape) store_results(m, row, col, v, (vint)x[v], shape);
}

/* For a patch of one vector. */
ACL_INLINE void write_longs(vint sums, const acl_merge *m, merge_row *row, ptrdiff_t col, const patch_shape shape)
{
    typedef uint64_t vlong __attribute__((vector_size(ACL_VECTOR_BYTES)));
    int64_t wide[LANES];
    for (int lane = 0; lane < LANES; lane++) wide[lane] = sums[lane];
    ACL_UNROLL for (int half = 0; half < 2; half++) {
        if (result_size(m, col, half, shape) <= 0)
            break;
        vlong x = (vlong)load_int(wide + half * LANES / 2);
        if (m->stage.beta) {
            const vlong old = (vlong)load_results(m, row, col, half, shape), total = x + old;
            row->wrapped |= (vint)((total ^ x) & (total ^ old) & (uint64_t)1 << 63);
            x = total;
        }
        store_results(m, row, col, half, (vint)x, shape);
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
ACL_INLINE void scale_to_integers(vint *x, const acl_merge *m, ptrdiff_t col, const patch_shape shape)
{
    if (shape.stage == ACL_STAGE_ONNX) {
        FOR_PATCH(shape) x[v] = round_far_to_int(to_float(x[v]) * floats_at(m->col_scale, col, v));
        return;
    }
    if (m->left_shift)
        FOR_PATCH(shape) x[v] = saturating_shift_left(x[v], ints_at(m->left_shift, col, v));
    FOR_PATCH(shape)
        x[v] = scale_fixed_point(x[v], ints_at(m->multiplier, col, v), ints_at(m->right_shift, col, v), shape.stage);
}

/* The zero point and the clamp come as late as they can, when each vector holds the most values. */
ACL_INLINE vint narrow_to_bytes(const vint *x, const acl_stage *stage, const int vectors)
{
    const int lift = stage->low < 0 ? 128 : 0; /* signed bytes go through as unsigned ones */
    const vint bytes = offset_bytes(x[0], x[1 % vectors], x[2 % vectors], x[3 % vectors], stage->zero_point + lift);
    return clamp_bytes(bytes, stage->low + lift, stage->high + lift) ^ (int32_t)(lift * 0x01010101u);
}

/* Clamping before the zero point is added keeps every step within range. */
ACL_INLINE vint narrow_to_shorts(const vint *x, const acl_stage *stage, const int vectors)
{
    const vint zero = splat_int(stage->zero_point), low = stage->low - zero, high = stage->high - zero;
    vint shorts;
    store_narrowed(&shorts, clamp_int(x[0], low, high) + zero, clamp_int(x[1 % vectors], low, high) + zero, 2);
    return shorts;
}

ACL_INLINE void write_requantized(const vuint *sums, const acl_merge *m, const merge_row *row, ptrdiff_t col,
                                  const patch_shape shape)
{
    vint x[PATCH_VECTORS];
    FOR_PATCH(shape) x[v] = (vint)sums[v];
    scale_to_integers(x, m, col, shape);
    if (shape.size == 1)
        store_results(m, row, col, 0, narrow_to_bytes(x, &m->stage, shape.vectors), shape);
    else
        store_results(m, row, col, 0, narrow_to_shorts(x, &m->stage, shape.vectors), shape);
}

/* The stages that give floats. */

ACL_INLINE int is_clamped(const acl_stage *stage)
{
    return ((stage->float_low != -INFINITY) | (stage->float_high != INFINITY)) & !stage->curve;
}

ACL_INLINE void add_term(vfloat *y, const acl_merge *m, const merge_row *row, ptrdiff_t col, ptrdiff_t term,
                         const patch_shape shape)
{
    const char *const factors = m->col_factors + term * m->col_factor_stride;
    FOR_PATCH(shape) y[v] = fused_multiply_add(splat_float(row->factors[term]), floats_at(factors, col, v), y[v]);
}

ACL_INLINE void write_floats(vfloat *y, const acl_merge *m, const merge_row *row, ptrdiff_t col,
                             const patch_shape shape)
{
    const acl_stage *const stage = &m->stage;
    FOR_PATCH(shape) {
        /* The product of two scales may overflow, and 0 times that must not be NaN. */
        const vfloat scale = row->scale * floats_at(m->col_scale, col, v);
        y[v] *= shape.is_usual ? scale : (vfloat)((vint)scale & ((y[v] != 0) | INT32_MIN));
    }
    if (!shape.is_usual && shape.stage == ACL_STAGE_FLOAT && stage->float_beta != 0)
        FOR_PATCH(shape) y[v] += stage->float_beta * (vfloat)load_results(m, row, col, v, shape);
    FOR_PATCH(shape) y[v] += floats_at(m->col_bias, col, v);
    if (shape.has_terms) {
        ptrdiff_t term = 0;
        for (; HAS_FUSED_INSTRUCTION && term + 4 <= stage->terms; term += 4)
            ACL_UNROLL for (int i = 0; i < 4; i++) add_term(y, m, row, col, term + i, shape);
        for (; term < stage->terms; term++) add_term(y, m, row, col, term, shape);
    }
    if (is_clamped(stage))
        FOR_PATCH(shape) y[v] = at_most(at_least(y[v], splat_float(stage->float_low)), splat_float(stage->float_high));
    if (!shape.is_whole && stage->curve) /* whole vectors get it in a later pass */
        y[0] = apply_curve(stage->curve, y[0]);
    FOR_PATCH(shape) store_results(m, row, col, v, (vint)y[v], shape);
}

/* The walk over a strip. */

ACL_INLINE void merge_patch(const acl_merge *m, merge_row *row, ptrdiff_t col, const patch_shape shape)
{
    vuint x[PATCH_VECTORS];
    vfloat y[PATCH_VECTORS];
    if (shape.stage == ACL_STAGE_FLOAT) {
        FOR_PATCH(shape) y[v] = floats_at(row->acc, col, v);
        write_floats(y, m, row, col, shape);
        return;
    }
    find_exact_sums(x, m, row, col, shape);
    if (shape.stage == ACL_STAGE_DEQUANTIZE) {
        FOR_PATCH(shape) y[v] = to_float((vint)x[v]);
        write_floats(y, m, row, col, shape);
    } else if (shape.size == 8) {
        write_longs((vint)x[0], m, row, col, shape);
    } else if (shape.size == 4) {
        write_words(x, m, row, col, shape);
    } else {
        write_requantized(x, m, row, col, shape);
    }
}

ACL_INLINE void select_row(const acl_merge *m, merge_row *row, ptrdiff_t r, const patch_shape shape)
{
    row->acc = (const char *)m->acc + 4 * r * m->acc_stride;
    row->out = m->out + r * m->out_stride;
    if (has_col_sums(m, shape))
        row->zero = (vuint)splat_int(m->row_zero[r]);
    if (has_col_zeros(m, shape))
        row->term = (vuint)splat_int(m->row_term[r]);
    if (shape.stage == ACL_STAGE_DEQUANTIZE || shape.stage == ACL_STAGE_FLOAT)
        row->scale = splat_float(m->row_scale[r]);
    if (shape.has_terms && m->stage.terms)
        row->factors = m->row_factors + r * m->stage.terms;
}

/* One patch in each row. */
ACL_INLINE void merge_down(const acl_merge *m, merge_row *row, ptrdiff_t col, patch_shape shape, const int vectors,
                           const int is_whole)
{
    shape.vectors = vectors;
    shape.is_whole = is_whole;
    for (ptrdiff_t r = 0; r < m->rows; r++) {
        select_row(m, row, r, shape);
        merge_patch(m, row, col, shape);
    }
}

/* The widest patches go along the rows. The columns that they leave go in narrower ones, down the strip. */
ACL_INLINE int merge_strip(const acl_merge *given, const patch_shape shape)
{
    const acl_merge m = *given; /* a copy that the stores cannot alias */
    const int step = shape.vectors * LANES;
    ptrdiff_t done = m.cols & -step;
    merge_row row = {0};
    for (ptrdiff_t r = 0; done && r < m.rows; r++) {
        select_row(&m, &row, r, shape);
        for (ptrdiff_t col = 0; col < done; col += step) merge_patch(&m, &row, col, shape);
    }
    if (shape.vectors > 2 && m.cols - done >= 2 * LANES) {
        merge_down(&m, &row, done, shape, 2, 1);
        done += 2 * LANES;
    }
    if (shape.vectors > 1 && m.cols - done >= LANES) {
        merge_down(&m, &row, done, shape, 1, 1);
        done += LANES;
    }
    if (done < m.cols)
        merge_down(&m, &row, done, shape, 1, 0);
    return !m.stage.is_checked || none_set(row.wrapped >> 31);
}

/* A function for each, so that each has the registers to itself. */
#define DEFINE_MERGE(name, most_vectors, ...)                                                      \
    static __attribute__((noinline)) int name(const acl_merge *m)                                  \
    {                                                                                              \
        return merge_strip(m, (patch_shape){__VA_ARGS__, .vectors = most_vectors, .is_whole = 1}); \
    }

DEFINE_MERGE(merge_usual_words, PATCH_VECTORS, ACL_STAGE_INTEGER, .size = 4, .is_usual = 1)
DEFINE_MERGE(merge_words, PATCH_VECTORS, ACL_STAGE_INTEGER, .size = 4)
DEFINE_MERGE(merge_longs, 1, ACL_STAGE_INTEGER, .size = 8)
DEFINE_MERGE(merge_usual_onnx_bytes, PATCH_VECTORS, ACL_STAGE_ONNX, .size = 1, .is_usual = 1)
DEFINE_MERGE(merge_onnx_bytes, PATCH_VECTORS, ACL_STAGE_ONNX, .size = 1)
DEFINE_MERGE(merge_onnx_shorts, 2, ACL_STAGE_ONNX, .size = 2)
DEFINE_MERGE(merge_gemmlowp_bytes, PATCH_VECTORS, ACL_STAGE_GEMMLOWP, .size = 1)
DEFINE_MERGE(merge_gemmlowp_shorts, 2, ACL_STAGE_GEMMLOWP, .size = 2)
DEFINE_MERGE(merge_ruy_bytes, PATCH_VECTORS, ACL_STAGE_RUY, .size = 1)
DEFINE_MERGE(merge_ruy_shorts, 2, ACL_STAGE_RUY, .size = 2)
DEFINE_MERGE(merge_twice_up_bytes, PATCH_VECTORS, ACL_STAGE_TWICE_UP, .size = 1)
DEFINE_MERGE(merge_twice_up_shorts, 2, ACL_STAGE_TWICE_UP, .size = 2)
DEFINE_MERGE(merge_usual_dequantized, PATCH_VECTORS, ACL_STAGE_DEQUANTIZE, .size = 4, .is_usual = 1)
DEFINE_MERGE(merge_usual_terms, FUSED_VECTORS, ACL_STAGE_DEQUANTIZE, .size = 4, .is_usual = 1, .has_terms = 1)
DEFINE_MERGE(merge_dequantized, FUSED_VECTORS, ACL_STAGE_DEQUANTIZE, .size = 4, .has_terms = 1)
DEFINE_MERGE(merge_usual_floats, PATCH_VECTORS, ACL_STAGE_FLOAT, .size = 4, .is_usual = 1)
DEFINE_MERGE(merge_floats, FUSED_VECTORS, ACL_STAGE_FLOAT, .size = 4, .has_terms = 1)

/* A curve takes so many steps that a pass of its own, over results that are still in L1, costs next to nothing. It
 * then has the registers for its tables. */
static __attribute__((noinline)) void apply_curve_to_whole_vectors(const acl_merge *given)
{
    const acl_merge m = *given;
    const acl_curve curve = *m.stage.curve;
    const ptrdiff_t size = 4 * (m.cols & -LANES);
    for (ptrdiff_t r = 0; r < m.rows; r++) {
        char *const out = m.out + r * m.out_stride;
        for (ptrdiff_t at = 0; at < size; at += ACL_VECTOR_BYTES)
            store_float(out + at, apply_curve(&curve, load_float(out + at)));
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

ACL_INLINE int merge_without_curve(const acl_merge *m)
{
    const int size = m->stage.out_size;
    switch (m->stage.kind) {
    case ACL_STAGE_INTEGER: return size == 8 ? merge_longs(m) : is_usual(m) ? merge_usual_words(m) : merge_words(m);
    case ACL_STAGE_ONNX:
        return size == 2 ? merge_onnx_shorts(m) : is_usual(m) ? merge_usual_onnx_bytes(m) : merge_onnx_bytes(m);
    case ACL_STAGE_GEMMLOWP: return size == 2 ? merge_gemmlowp_shorts(m) : merge_gemmlowp_bytes(m);
    case ACL_STAGE_RUY: return size == 2 ? merge_ruy_shorts(m) : merge_ruy_bytes(m);
    case ACL_STAGE_TWICE_UP: return size == 2 ? merge_twice_up_shorts(m) : merge_twice_up_bytes(m);
    case ACL_STAGE_DEQUANTIZE:
        return !is_usual(m) ? merge_dequantized(m) : m->stage.terms ? merge_usual_terms(m) : merge_usual_dequantized(m);
    default: return is_usual(m) ? merge_usual_floats(m) : merge_floats(m);
    }
}

static int merge(const acl_merge *m)
{
    const int fits = merge_without_curve(m);
    if (m->stage.kind >= ACL_STAGE_DEQUANTIZE && m->stage.curve)
        apply_curve_to_whole_vectors(m);
    return fits;
}

#endif
