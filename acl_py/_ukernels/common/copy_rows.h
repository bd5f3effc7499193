/* For tile_on_rows.h: its packer of A, for rows that it cannot read where they lie. It flips their sign bits, or sums
 * them for a zero point of B. That is all that any sign pair costs beyond uint8 x int8. */
#ifndef ACL_COPY_ROWS_H
#define ACL_COPY_ROWS_H

#include "copy.h"

/* This many rows are copied in one loop, so that their sums do not wait for each other and are added up together. */
enum { ROWS_TOGETHER = 4 };

/* Stores a vector of bytes. Returns `total` plus their values, less 128 each. */
ACL_INLINE vsum copy_vector(char *to, vuint bytes, uint8_t flip, vsum total, const int wants_sum)
{
    const uint32_t ones = 0x01010101u;
    const vuint less_128 = bytes ^ (flip ^ 128u) * ones; /* The multiply step wants signed bytes. */
    store_int(to, (vint)(bytes ^ flip * ones));
    return wants_sum ? multiply_step(total, (const char *)&ones, 0, (const char *)&less_128) : total;
}

/* Loads the last `size` bytes of a row, as load_part does. That is slow without masked loads, so where it is safe this
 * loads a whole vector instead, and clears the bytes beyond the row. */
ACL_INLINE vuint load_end(const acl_source *s, const char *from, ptrdiff_t size)
{
#ifndef ACL_HAS_MASKS
    static const int32_t ones_then_zeros[2 * LANES] = {[0 ... LANES - 1] = -1};
    if (can_read_on(from, last_element(s), ACL_VECTOR_BYTES))
        return load_uint(from) & load_uint((const char *)ones_then_zeros + ACL_VECTOR_BYTES - size);
#endif
    return (vuint)load_part(from, size);
}

/* Lane i of the result is the sum of all the lanes of totals[i]. */
ACL_INLINE vuint sum_of_each(const vsum totals[ROWS_TOGETHER])
{
    vuint x = add_pairs(add_pairs((vuint)totals[0], (vuint)totals[1]), add_pairs((vuint)totals[2], (vuint)totals[3]));
    ACL_UNROLL for (int halvings = 0; halvings < 2; halvings++)
        if (LANES >> halvings > ROWS_TOGETHER)
            x = add_pairs(x, x);
    return x;
}

ACL_INLINE void copy_rows_together(const acl_source *s, ptrdiff_t line, char *rows, ptrdiff_t stride, int32_t *sums,
                                   const int count, const int wants_sums)
{
    const char *const from = s->data + line * s->line_stride;
    char *const to = rows + line * stride;
    const ptrdiff_t size = s->depth * ITEM;
    vsum totals[ROWS_TOGETHER] = {{0}};
    ptrdiff_t at = 0;
    for (; at + ACL_VECTOR_BYTES <= size; at += ACL_VECTOR_BYTES)
        ACL_UNROLL for (int i = 0; i < count; i++) {
            const vuint bytes = load_uint(from + i * s->line_stride + at);
            totals[i] = copy_vector(to + i * stride + at, bytes, s->flip, totals[i], wants_sums);
        }
    if (at < size) {
        ACL_UNROLL for (int i = 0; i < count; i++) {
            const vuint bytes = load_end(s, from + i * s->line_stride + at, size - at);
            totals[i] = copy_vector(to + i * stride + at, bytes, s->flip, totals[i], wants_sums);
        }
        at += ACL_VECTOR_BYTES;
    }
    if (wants_sums) {
        const uint32_t padding = (uint32_t)(at - size) * s->flip;
        const vuint found = sum_of_each(totals) + (128 * (uint32_t)at - padding);
        memcpy(sums + line, &found, count * sizeof *sums);
    }
}

ACL_INLINE void copy_rows(const acl_source s, char *rows, ptrdiff_t stride, int32_t *sums, const int wants_sums)
{
    ptrdiff_t line = 0;
    for (; line + ROWS_TOGETHER <= s.lines; line += ROWS_TOGETHER)
        copy_rows_together(&s, line, rows, stride, sums, ROWS_TOGETHER, wants_sums);
    for (; line < s.lines; line++) copy_rows_together(&s, line, rows, stride, sums, 1, wants_sums);
}

static void pack_a(const acl_source *source, char *rows, ptrdiff_t stride, int32_t *sums)
{
    acl_source s = *source;
    if (ITEM == 4)
        s.flip = 0;
    if (s.depth_stride != ITEM) {
        copy_sized(s, rows, stride, ITEM, ITEM);
        if (ITEM == 4 || (!s.flip && !sums))
            return;
        s.data = rows, s.line_stride = stride, s.depth_stride = ITEM;
    }
    if (ITEM == 1 && sums)
        copy_rows(s, rows, stride, sums, 1);
    else
        copy_rows(s, rows, stride, NULL, 0);
}

#endif
