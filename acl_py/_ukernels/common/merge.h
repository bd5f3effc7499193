/* Offsets and output stage in one pass over a strip. Needs vector.h and its primitives. */
#ifndef ACL_MERGE_H
#define ACL_MERGE_H

enum { MERGE_STEP = 2 * LANES };

typedef struct {
    const char *acc;
    vuint zero, term;
    vfloat scale;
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

ACL_INLINE vint scale_fixed_point(const acl_merge *m, vint x, ptrdiff_t col, const acl_stage stage)
{
    const vint multiplier = load_int(m->multiplier + col), shift = load_int(m->right_shift + col);
    if (m->left_shift)
        x = saturating_shift_left(x, load_int(m->left_shift + col));
    if (stage == ACL_STAGE_RUY) {
        /* One rounding: add the first bit shifted out, which without a shift lies in the product. */
        const vint high = multiply_high(x, multiplier, (shift == 0) & (1 << 30));
        return (high >> shift) + (vint)(((vuint)high << 1 >> (vuint)shift) & 1);
    }
    const vint high = multiply_high(x, multiplier, splat_int(1 << 30));
    const vint mask = (vint)(((vuint)splat_int(1) << (vuint)shift) - 1);
    return (high >> shift) - ((high & mask) > (mask >> 1) - (high >> 31));
}

/* One vector of results, as 32-bit lanes. `old` holds the previous results when a beta needs them. */
ACL_INLINE vint stage_vector(const acl_merge *m, const merge_row *row, ptrdiff_t col, const char *old,
                             const acl_stage stage, const int has_offsets)
{
    if (stage == ACL_STAGE_DEQUANTIZE || stage == ACL_STAGE_FLOAT) {
        vfloat y = stage == ACL_STAGE_FLOAT ? load_float(row->acc + 4 * col)
                                            : to_float((vint)exact_sum(m, row, col, has_offsets));
        y *= row->scale * load_float(m->col_scale + col);
        if (stage == ACL_STAGE_FLOAT && m->float_beta != 0)
            y += m->float_beta * load_float(old);
        y += load_float(m->col_bias + col);
        return (vint)at_most(at_least(y, splat_float(m->float_low)), splat_float(m->float_high));
    }
    vuint x = exact_sum(m, row, col, has_offsets);
    if (stage == ACL_STAGE_INT32) {
        if (has_offsets && m->alpha != 1)
            x *= (uint32_t)m->alpha;
        return (vint)(has_offsets && m->beta ? x + (uint32_t)m->beta * load_uint(old) : x);
    }
    /* Clamping before the zero point is added keeps every step within range. */
    const vint low = splat_int(m->low - m->zero_point), high = splat_int(m->high - m->zero_point);
    if (stage == ACL_STAGE_ONNX) {
        const vfloat y = to_float((vint)x) * load_float(m->col_scale + col);
        return round_to_int(at_most(at_least(y, to_float(low)), to_float(high))) + m->zero_point;
    }
    return clamp_int(scale_fixed_point(m, (vint)x, col, stage), low, high) + m->zero_point;
}

ACL_INLINE void merge_step(const acl_merge *m, const merge_row *row, ptrdiff_t col, char *out,
                           const acl_stage stage, const int size, const int has_offsets)
{
    const vint first = stage_vector(m, row, col, out, stage, has_offsets);
    const vint second = stage_vector(m, row, col + LANES, out + size * LANES, stage, has_offsets);
    if (size == 4) {
        store_int(out, first);
        store_int(out + sizeof first, second);
    } else {
        store_narrowed(out, first, second, size);
    }
}

ACL_INLINE void merge_rows(const acl_merge *given, const acl_stage stage, const int size, const int has_offsets)
{
    const acl_merge m = *given; /* a copy that the stores cannot alias */
    for (ptrdiff_t r = 0; r < m.rows; r++) {
        merge_row row = {.acc = (const char *)m.acc + 4 * r * m.acc_stride};
        if (has_offsets && m.col_sum)
            row.zero = (vuint)splat_int(m.row_zero[r]);
        if (has_offsets && m.col_zero)
            row.term = (vuint)splat_int(m.row_term[r]);
        if (stage == ACL_STAGE_DEQUANTIZE || stage == ACL_STAGE_FLOAT)
            row.scale = splat_float(m.row_scale[r]);
        char *out = m.out + r * m.out_stride;
        ptrdiff_t col = 0;
        for (; col + MERGE_STEP <= m.cols; col += MERGE_STEP)
            merge_step(&m, &row, col, out + col * size, stage, size, has_offsets);
        if (col < m.cols) {
            char tail[4 * MERGE_STEP] = {0};
            if (m.beta || m.float_beta != 0)
                memcpy(tail, out + col * size, (m.cols - col) * size);
            merge_step(&m, &row, col, tail, stage, size, has_offsets);
            memcpy(out + col * size, tail, (m.cols - col) * size);
        }
    }
}

ACL_INLINE void merge_requantized(const acl_merge *m, const acl_stage stage)
{
    if (m->out_size == 1)
        merge_rows(m, stage, 1, 1);
    else
        merge_rows(m, stage, 2, 1);
}

static void merge(const acl_merge *m)
{
    switch (m->stage) {
    case ACL_STAGE_INT32:
        if (m->col_sum || m->col_zero || m->alpha != 1 || m->beta)
            merge_rows(m, ACL_STAGE_INT32, 4, 1);
        else
            merge_rows(m, ACL_STAGE_INT32, 4, 0);
        break;
    case ACL_STAGE_ONNX: merge_requantized(m, ACL_STAGE_ONNX); break;
    case ACL_STAGE_GEMMLOWP: merge_requantized(m, ACL_STAGE_GEMMLOWP); break;
    case ACL_STAGE_RUY: merge_requantized(m, ACL_STAGE_RUY); break;
    case ACL_STAGE_DEQUANTIZE: merge_rows(m, ACL_STAGE_DEQUANTIZE, 4, 1); break;
    case ACL_STAGE_FLOAT: merge_rows(m, ACL_STAGE_FLOAT, 4, 0); break;
    }
}

#endif
