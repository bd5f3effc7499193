/* The merge: a pass that takes a strip of sums from scratch through the stage, a patch of one row at a time. */
#ifndef ACL_MERGE_H
#define ACL_MERGE_H

#include "stage.h"

/* An fma in plain C takes so much code that a patch with terms is then a single vector. */
enum { TERM_VECTORS = HAS_FUSED_INSTRUCTION ? PATCH_VECTORS : 1 };

ACL_INLINE void merge_patch(const acl_merge *m, patch_place *at, ptrdiff_t row, ptrdiff_t col, const patch_shape shape)
{
    const char *const sums = (const char *)m->acc + 4 * row * m->acc_stride;
    vuint x[PATCH_VECTORS];
    vfloat y[PATCH_VECTORS];
    at->row = row;
    at->col = col;
    at->out = m->out + row * m->out_stride + col * shape.size;
    if (shape.stage == ACL_STAGE_FLOAT) {
        FOR_PATCH(shape) y[v] = (vfloat)col_words(sums, at, v, shape);
        write_floats(y, m, at, shape);
    } else {
        FOR_PATCH(shape) x[v] = col_words(sums, at, v, shape) + col_words(m->col_term, at, v, shape);
        write_integer_sums(x, m, at, shape);
    }
}

/* One patch in each row. */
ACL_INLINE void merge_down(const acl_merge *m, patch_place *at, ptrdiff_t col, patch_shape shape, const int vectors,
                           const int is_whole)
{
    shape.vectors = vectors;
    shape.is_whole = is_whole;
    for (ptrdiff_t row = 0; row < m->rows; row++) merge_patch(m, at, row, col, shape);
}

/* The widest patches go along the rows. The columns that they leave go in narrower ones, down the strip. */
ACL_INLINE int merge_strip(const acl_merge *given, const patch_shape shape)
{
    const acl_merge m = *given; /* a copy that the stores cannot alias */
    const int step = shape.vectors * LANES;
    ptrdiff_t done = m.cols & -step;
    patch_place at = {0};
    for (ptrdiff_t row = 0; done && row < m.rows; row++)
        for (ptrdiff_t col = 0; col < done; col += step) merge_patch(&m, &at, row, col, shape);
    if (shape.vectors > 2 && m.cols - done >= 2 * LANES) {
        merge_down(&m, &at, done, shape, 2, 1);
        done += 2 * LANES;
    }
    if (shape.vectors > 1 && m.cols - done >= LANES) {
        merge_down(&m, &at, done, shape, 1, 1);
        done += LANES;
    }
    if (done < m.cols)
        merge_down(&m, &at, done, shape, 1, 0);
    return !m.stage.is_checked || none_set(at.wrapped >> 31);
}

/* A function for each, so that each has the registers to itself. */
#define DEFINE_MERGE(name, most_vectors, ...)                                                                 \
    static __attribute__((noinline)) int name(const acl_merge *m)                                             \
    {                                                                                                         \
        return merge_strip(m, (patch_shape){__VA_ARGS__, .rows = 1, .vectors = most_vectors, .is_whole = 1}); \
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
DEFINE_MERGE(merge_usual_terms, TERM_VECTORS, ACL_STAGE_DEQUANTIZE, .size = 4, .is_usual = 1, .has_terms = 1)
DEFINE_MERGE(merge_dequantized, TERM_VECTORS, ACL_STAGE_DEQUANTIZE, .size = 4, .has_terms = 1)
DEFINE_MERGE(merge_usual_floats, PATCH_VECTORS, ACL_STAGE_FLOAT, .size = 4, .is_usual = 1)
DEFINE_MERGE(merge_floats, TERM_VECTORS, ACL_STAGE_FLOAT, .size = 4, .has_terms = 1)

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
        apply_curve_to_rows(m->stage.curve, m->out, m->out_stride, m->rows, m->cols);
    return fits;
}

#endif
