/* For tile.h: takes a tile from its registers through the stage to C. */
#ifndef ACL_TILE_STAGE_H
#define ACL_TILE_STAGE_H

#include "stage.h"

static __attribute__((noinline, unused)) void copy_edge(char *to, ptrdiff_t to_stride, const char *from,
                                                        ptrdiff_t from_stride, ptrdiff_t size, int rows)
{
    for (; rows; rows--, to += to_stride, from += from_stride) copy_short(to, from, size);
}

ACL_INLINE int has_small_col_scales(const acl_merge *m)
{
    int are_small = 1;
    for (ptrdiff_t col = 0; col < m->cols; col++) are_small &= fabsf(m->col_scale[col]) < 1;
    return are_small;
}

/* Tiles have code only for what nearly every network needs. Other strips are left to the merge. */
ACL_INLINE int suits_tiles(const acl_merge *m)
{
    return is_usual(m) && (m->stage.kind == ACL_STAGE_DEQUANTIZE || has_small_col_scales(m));
}

/* `x` holds the tile's sums, with their col_term.
 * A tile that reaches beyond the last column goes through a buffer, so that it needs no code of its own. */
ACL_INLINE void write_tile(vuint *x, const acl_merge *m, ptrdiff_t row, ptrdiff_t col, const int rows,
                           const int vectors, const acl_stage_kind stage)
{
    const int size = stage == ACL_STAGE_ONNX ? 1 : 4, row_size = size * vectors * LANES;
    const patch_shape shape = {
        stage, size, .is_usual = 1, .has_terms = 1, .shrinks = 1, .rows = rows, .vectors = vectors, .is_whole = 1,
    };
    const int is_edge = col + vectors * LANES > m->cols;
    char *const out = m->out + row * m->out_stride + col * size;
    vint buffer[PATCH_ROOM];
    patch_place at = {row, col, is_edge ? (char *)buffer : out, is_edge ? row_size : m->out_stride};
    write_integer_sums(x, m, &at, shape);
    if (is_edge)
        copy_edge(out, m->out_stride, (const char *)buffer, row_size, (m->cols - col) * size, rows);
}

/* Applies the stage's curve, if it has one, to rows whose tiles have all been written. */
ACL_INLINE void apply_any_curve(const acl_merge *m, ptrdiff_t row, const int rows)
{
    if (m->stage.curve)
        apply_curve_to_rows(m->stage.curve, m->out + row * m->out_stride, m->out_stride, rows, m->cols);
}

/* Merges some of the rows, whose sums are at the start of `acc`. */
ACL_INLINE void merge_some_rows(const acl_merge *whole, ptrdiff_t first, ptrdiff_t rows, const acl_loops *loops)
{
    acl_merge m = *whole;
    m.rows = rows;
    m.out += first * m.out_stride;
    if (m.col_sum)
        m.row_zero += first;
    if (m.col_zero)
        m.row_term += first;
    if (m.stage.kind == ACL_STAGE_DEQUANTIZE)
        m.row_scale += first;
    if (m.stage.terms)
        m.row_factors += first * m.stage.terms;
    loops->merge(&m);
}

#endif
