/* Offsets and output stage in one pass over a strip. Needs vector.h and its primitives. */
#ifndef ACL_MERGE_H
#define ACL_MERGE_H

#include "curve.h"

typedef struct {
    const char *acc;
    vuint zero, term;
    vfloat scale;
    const float *factors;
    vint wrapped; /* in the top bits */
} merge_row;

ACL_INLINE vuint exact_sum(const acl_merge *m, const merge_row *row, ptrdiff_t col, const int has_offsets)
{
    vuint x = load_uint(row->acc + 4 * col) + load_uint(m->col_term + col);
    if (has_offsets && m->col_sum)
        x -= row->zero * load_uint(m->col_sum + col);
    if (has_offsets && m->col_zero)
        x -= row->term * load_uint(m->col_zero + col);
    return x;
}

ACL_INLINE vint saturating_shift_left(vint x, vint shift)
{
    const vint shifted = (vint)((vuint)x << (vuint)shift);
    return choose(shifted >> shift == x, shifted, (x >> 31) ^ INT32_MAX);
}

ACL_INLINE vint scale_fixed_point(const acl_merge *m, vint x, ptrdiff_t col, const acl_stage_kind stage)
{
    const vint multiplier = load_int(m->multiplier + col), shift = load_int(m->right_shift + col);
    if (m->left_shift)
        x = saturating_shift_left(x, load_int(m->left_shift + col));
    /* ruy rounds once, so it rounds the product only where no shift follows. */
    const vint high = multiply_high(x, multiplier, (stage == ACL_STAGE_RUY ? shift == 0 : splat_int(-1)) & (1 << 30));
    if (stage != ACL_STAGE_GEMMLOWP) /* ties go up: add the first bit shifted out */
        return (high >> shift) + (vint)(((vuint)high << 1 >> (vuint)shift) & 1);
    const vint mask = (vint)(((vuint)splat_int(1) << (vuint)shift) - 1);
    return (high >> shift) - ((high & mask) > (mask >> 1) - (high >> 31));
}

ACL_INLINE vfloat biased_floats(const acl_merge *m, const merge_row *row, ptrdiff_t col, vint old,
                                const acl_stage_kind stage)
{
    vfloat y = stage == ACL_STAGE_FLOAT ? load_float(row->acc + 4 * col) : to_float((vint)exact_sum(m, row, col, 1));
    /* The product of two scales may overflow, and 0 times that must not be NaN. */
    y *= (vfloat)((vint)(row->scale * load_float(m->col_scale + col)) & ((y != 0) | INT32_MIN));
    if (stage == ACL_STAGE_FLOAT && m->stage.float_beta != 0)
        y += m->stage.float_beta * (vfloat)old;
    return y + load_float(m->col_bias + col);
}

ACL_INLINE vfloat clamp_floats(const acl_merge *m, vfloat y)
{
    return at_most(at_least(y, splat_float(m->stage.float_low)), splat_float(m->stage.float_high));
}

/* One vector of results, as 32-bit lanes. `old` holds the previous results when a beta needs them. */
ACL_INLINE vint stage_vector(const acl_merge *m, merge_row *row, ptrdiff_t col, vint old, const acl_stage_kind stage,
                             const int has_offsets)
{
    if (stage == ACL_STAGE_DEQUANTIZE || stage == ACL_STAGE_FLOAT)
        return (vint)clamp_floats(m, biased_floats(m, row, col, old, stage));
    vuint x = exact_sum(m, row, col, has_offsets);
    if (stage == ACL_STAGE_INTEGER) {
        if (!has_offsets)
            return (vint)x;
        if (m->stage.alpha != 1)
            x *= (uint32_t)m->stage.alpha;
        const vuint total = x + (m->stage.beta & ~1 ? (uint32_t)m->stage.beta * (vuint)old : (vuint)old);
        row->wrapped |= (vint)((total ^ x) & (total ^ (vuint)old));
        return (vint)total;
    }
    /* Clamping before the zero point is added keeps every step within range. */
    const vint low = splat_int(m->stage.low - m->stage.zero_point), high = splat_int(m->stage.high - m->stage.zero_point);
    if (stage == ACL_STAGE_ONNX) {
        const vfloat y = to_float((vint)x) * load_float(m->col_scale + col);
        return round_to_int(at_most(at_least(y, to_float(low)), to_float(high))) + m->stage.zero_point;
    }
    return clamp_int(scale_fixed_point(m, (vint)x, col, stage), low, high) + m->stage.zero_point;
}

/* Up to LANES results of four bytes. */
ACL_INLINE void merge_words(const acl_merge *m, merge_row *row, ptrdiff_t col, char *out, ptrdiff_t count,
                            const acl_stage_kind stage, const int has_offsets, const int whole)
{
    vint old = {0};
    if (stage == ACL_STAGE_FLOAT ? m->stage.float_beta != 0 : stage == ACL_STAGE_INTEGER && has_offsets && m->stage.beta)
        old = whole ? load_int(out) : load_part(out, 4 * count);
    const vint results = stage_vector(m, row, col, old, stage, has_offsets);
    whole ? store_int(out, results) : store_part(out, results, 4 * count);
}

/* Up to LANES results of eight bytes. */
ACL_INLINE void merge_longs(const acl_merge *m, merge_row *row, ptrdiff_t col, char *out, ptrdiff_t count,
                            const int whole)
{
    typedef uint64_t vlong __attribute__((vector_size(ACL_VECTOR_BYTES)));
    const vint sums = (vint)exact_sum(m, row, col, 1);
    int64_t wide[LANES];
    for (int lane = 0; lane < LANES; lane++) wide[lane] = sums[lane];
    ACL_UNROLL for (int half = 0; half < 2; half++) {
        const ptrdiff_t size = acl_min(8 * count - half * ACL_VECTOR_BYTES, ACL_VECTOR_BYTES);
        char *const at = out + half * ACL_VECTOR_BYTES;
        if (size <= 0)
            break;
        vlong x = (vlong)load_int(wide + half * LANES / 2);
        if (m->stage.beta) {
            const vlong old = (vlong)(whole ? load_int(at) : load_part(at, size)), total = x + old;
            row->wrapped |= (vint)((total ^ x) & (total ^ old) & (uint64_t)1 << 63);
            x = total;
        }
        whole ? store_int(at, (vint)x) : store_part(at, (vint)x, size);
    }
}

/* Up to 2 * LANES results of one or two bytes. */
ACL_INLINE void merge_narrow(const acl_merge *m, merge_row *row, ptrdiff_t col, char *out, ptrdiff_t count,
                             const acl_stage_kind stage, const int size, const int whole)
{
    const vint none = {0}, first = stage_vector(m, row, col, none, stage, 1);
    const vint second = count > LANES ? stage_vector(m, row, col + LANES, none, stage, 1) : none;
    char tail[4 * LANES];
    store_narrowed(whole ? out : tail, first, second, size);
    if (!whole)
        copy_short(out, tail, count * size);
}

ACL_INLINE void merge_step(const acl_merge *m, merge_row *row, ptrdiff_t col, char *out, ptrdiff_t count,
                           const acl_stage_kind stage, const int size, const int has_offsets, const int whole)
{
    if (size == 8)
        merge_longs(m, row, col, out + col * size, count, whole);
    else if (size == 4)
        merge_words(m, row, col, out + col * size, count, stage, has_offsets, whole);
    else
        merge_narrow(m, row, col, out + col * size, count, stage, size, whole);
}

ACL_INLINE void select_row(const acl_merge *m, merge_row *row, ptrdiff_t r, const acl_stage_kind stage,
                           const int has_offsets)
{
    row->acc = (const char *)m->acc + 4 * r * m->acc_stride;
    if (has_offsets && m->col_sum)
        row->zero = (vuint)splat_int(m->row_zero[r]);
    if (has_offsets && m->col_zero)
        row->term = (vuint)splat_int(m->row_term[r]);
    if (stage == ACL_STAGE_DEQUANTIZE || stage == ACL_STAGE_FLOAT)
        row->scale = splat_float(m->row_scale[r]);
}

ACL_INLINE int merge_rows(const acl_merge *given, const acl_stage_kind stage, const int size, const int has_offsets)
{
    const acl_merge m = *given; /* a copy that the stores cannot alias */
    const int step = size < 4 ? 2 * LANES : LANES;
    const ptrdiff_t whole = m.cols & -step;
    merge_row row = {0};
    for (ptrdiff_t r = 0; r < m.rows; r++) {
        select_row(&m, &row, r, stage, has_offsets);
        char *const out = m.out + r * m.out_stride;
        for (ptrdiff_t col = 0; col < whole; col += step)
            merge_step(&m, &row, col, out, step, stage, size, has_offsets, 1);
        if (whole < m.cols)
            merge_step(&m, &row, whole, out, m.cols - whole, stage, size, has_offsets, 0);
    }
    return !m.stage.is_checked || none_set(row.wrapped >> 31);
}

/* Float results with terms or a curve: several whole vectors, or up to one. */
ACL_INLINE void merge_extended_step(const acl_merge *m, const merge_row *row, ptrdiff_t col, char *out,
                                    const acl_stage_kind stage, const int vectors)
{
    const ptrdiff_t size = vectors > 1 ? ACL_VECTOR_BYTES : 4 * acl_min(LANES, m->cols - col);
    vfloat y[4];
    out += 4 * col;
    ACL_UNROLL for (int v = 0; v < vectors; v++) {
        vint old = {0};
        if (stage == ACL_STAGE_FLOAT && m->stage.float_beta != 0)
            old = size == ACL_VECTOR_BYTES ? load_int(out + v * size) : load_part(out, size);
        y[v] = biased_floats(m, row, col + v * LANES, old, stage);
    }
    for (int term = 0; term < m->stage.terms; term++) {
        const char *const factors = m->col_factors + term * m->col_factor_stride + 4 * col;
        ACL_UNROLL for (int v = 0; v < vectors; v++)
            y[v] = fused_multiply_add(splat_float(row->factors[term]), load_float(factors + v * ACL_VECTOR_BYTES), y[v]);
    }
    if (m->stage.curve)
        ACL_UNROLL for (int v = 0; v < vectors; v++) y[v] = apply_curve(m->stage.curve, y[v]);
    else
        ACL_UNROLL for (int v = 0; v < vectors; v++) y[v] = clamp_floats(m, y[v]);
    ACL_UNROLL for (int v = 0; v < vectors; v++)
        size == ACL_VECTOR_BYTES ? store_float(out + v * size, y[v]) : store_part(out, (vint)y[v], size);
}

ACL_INLINE int merge_floats(const acl_merge *given, const acl_stage_kind stage)
{
    const int has_offsets = stage == ACL_STAGE_DEQUANTIZE;
    if (!given->stage.terms && !given->stage.curve)
        return merge_rows(given, stage, 4, has_offsets);
    const acl_merge m = *given;
    merge_row row = {0};
    for (ptrdiff_t r = 0; r < m.rows; r++) {
        ptrdiff_t col = 0;
        select_row(&m, &row, r, stage, has_offsets);
        row.factors = m.stage.terms ? m.row_factors + r * m.stage.terms : NULL;
        for (; HAS_FUSED_INSTRUCTION && col + 4 * LANES <= m.cols; col += 4 * LANES)
            merge_extended_step(&m, &row, col, m.out + r * m.out_stride, stage, 4);
        for (; col < m.cols; col += LANES) merge_extended_step(&m, &row, col, m.out + r * m.out_stride, stage, 1);
    }
    return 1;
}

ACL_INLINE int merge_requantized(const acl_merge *m, const acl_stage_kind stage)
{
    return m->stage.out_size == 1 ? merge_rows(m, stage, 1, 1) : merge_rows(m, stage, 2, 1);
}

static int merge(const acl_merge *m)
{
    switch (m->stage.kind) {
    case ACL_STAGE_INTEGER:
        if (m->stage.out_size == 8)
            return merge_rows(m, ACL_STAGE_INTEGER, 8, 1);
        if (m->col_sum || m->col_zero || m->stage.alpha != 1 || m->stage.beta)
            return merge_rows(m, ACL_STAGE_INTEGER, 4, 1);
        return merge_rows(m, ACL_STAGE_INTEGER, 4, 0);
    case ACL_STAGE_ONNX: return merge_requantized(m, ACL_STAGE_ONNX);
    case ACL_STAGE_GEMMLOWP: return merge_requantized(m, ACL_STAGE_GEMMLOWP);
    case ACL_STAGE_RUY: return merge_requantized(m, ACL_STAGE_RUY);
    case ACL_STAGE_TWICE_UP: return merge_requantized(m, ACL_STAGE_TWICE_UP);
    case ACL_STAGE_DEQUANTIZE: return merge_floats(m, ACL_STAGE_DEQUANTIZE);
    default: return merge_floats(m, ACL_STAGE_FLOAT);
    }
}

#endif
