/* Small and shallow 8-bit products, whose panels would be mostly padding. Needs vector.h and its primitives.
 *
 * Both operands lose their zero points as they are widened to 16 bits: A as plain rows, and B in chunks of 16 columns
 * laid out [depth / 2][16][2]. With an odd depth, A's last pair runs into its next row and meets a zero of B. */
#ifndef ACL_SMALL_H
#define ACL_SMALL_H

#include "copy.h"
#include "widen.h"

enum { CHUNK = 16, CHUNK_VECTORS = CHUNK / LANES, PAIR_BYTES = 4 * CHUNK, SMALL_ROWS = 4, WIDENED = 2 * LANES };

typedef struct {
    const char *last; /* element, of the last batch; loads may run on as far as that */
    vushort flip, zero;
} small_operand;

ACL_INLINE small_operand small_operand_of(const acl_source *s, int32_t zero, ptrdiff_t last_batch)
{
    return (small_operand){last_element(s) + last_batch, (vushort){0} + s->flip, (vushort){0} + (uint16_t)zero};
}

ACL_INLINE vint centre(const small_operand *o, vushort widened) { return (vint)((widened ^ o->flip) - o->zero); }
ACL_INLINE vint centred(const small_operand *o, const void *from) { return centre(o, load_widened(from)); }

/* Where `size` bytes can be read that start with the `count` at `from`: there, or in `spare`. */
ACL_INLINE const char *readable(const small_operand *o, const char *from, ptrdiff_t count, char *spare, const int size)
{
    if (count >= size || can_read_on(from, o->last, size))
        return from;
    memset(spare, 0, size);
    copy_short(spare, from, count);
    return spare;
}

ACL_INLINE void centre_run(const small_operand *o, int16_t *to, const char *from, ptrdiff_t count)
{
    char spare[WIDENED];
    for (ptrdiff_t at = 0; at < count; at += WIDENED)
        store_int(to + at, centred(o, readable(o, from + at, count - at, spare, WIDENED)));
}

ACL_INLINE void centre_a(const acl_source *a, const small_operand *o, int16_t *to)
{
    const ptrdiff_t count = a->lines * a->depth;
    if (a->depth_stride != 1 && a->depth > 1) {
        char *const rows = (char *)(to + count + WIDENED);
        copy(&(acl_source){a->data, a->lines, a->depth, a->line_stride, a->depth_stride}, rows, a->depth, 1, 1);
        for (ptrdiff_t at = 0; at < count; at += WIDENED) store_int(to + at, centred(o, rows + at));
    } else if (a->line_stride == a->depth) {
        centre_run(o, to, a->data, count);
    } else {
        for (ptrdiff_t row = 0; row < a->lines; row++)
            centre_run(o, to + row * a->depth, a->data + row * a->line_stride, a->depth);
    }
}

ACL_INLINE void centre_pairs(const small_operand *o, char *to, const bytes16 pairs[2], int32_t kept, const int vectors)
{
    ACL_UNROLL for (int v = 0; v < vectors; v++)
        store_int(to + v * ACL_VECTOR_BYTES, centre(o, widened_part(pairs, v)) & kept);
}

ACL_INLINE void centre_chunk(const acl_source *b, const small_operand *o, ptrdiff_t col, char *to, const int vectors)
{
    const char *from = b->data + col * b->line_stride;
    const ptrdiff_t cols = acl_min(b->lines, CHUNK), whole = b->depth / 2;
    if (b->line_stride == 1 || cols == 1) {
        for (ptrdiff_t left = b->depth; left > 0; left -= 2, from += 2 * b->depth_stride, to += PAIR_BYTES) {
            char spare[CHUNK];
            bytes16 rows[2];
            memcpy(&rows[0], readable(o, from, cols, spare, CHUNK), CHUNK);
            memcpy(&rows[1], readable(o, from + (left > 1 ? b->depth_stride : 0), cols, spare, CHUNK), CHUNK);
            interleave(rows, 2, 1);
            centre_pairs(o, to, rows, left > 1 ? -1 : 0xFFFF, vectors);
        }
        return;
    }
    _Alignas(bytes16) char pairs[ACL_SMALL_DEPTH / 2][2 * CHUNK];
    /* Whole squares transpose far faster than single pairs, so short columns are read on into the next. */
    const int reads_on = cols == CHUNK && b->line_stride > 0 && b->line_stride < 4096 &&
                         can_read_on(from + (CHUNK - 1) * b->line_stride, o->last, (b->depth + 15) & -16);
    ptrdiff_t copied = 0;
    if (b->depth_stride == 1 && reads_on)
        for (; 2 * copied < b->depth; copied += 8)
            ACL_UNROLL for (int i = 0; i < CHUNK; i += 8)
                transpose_square(pairs[copied] + 2 * i, 2 * CHUNK, from + i * b->line_stride + 2 * copied,
                                 b->line_stride, 2);
    else if (b->depth_stride == 1)
        copy(&(acl_source){from, cols, copied = whole, b->line_stride, 2}, pairs[0], 2, 2 * CHUNK, 2);
    for (ptrdiff_t d = 2 * copied; d < b->depth; d++)
        for (ptrdiff_t i = 0; i < cols; i++) pairs[d / 2][2 * i + d % 2] = from[i * b->line_stride + d * b->depth_stride];
    for (ptrdiff_t pair = 0; 2 * pair < b->depth; pair++)
        centre_pairs(o, to + pair * PAIR_BYTES, (const bytes16 *)pairs[pair], pair < whole ? -1 : 0xFFFF, vectors);
}

/* With `stores_vectors`, a row that is narrower than the vectors is stored whole all the same. */
ACL_INLINE void small_tile(const acl_small *s, const int16_t *a, const char *b, ptrdiff_t col, char *out,
                           const int stores_vectors, const int rows, const int vectors)
{
    const ptrdiff_t depth = s->a.depth, size = 4 * s->b.lines;
    vuint sums[SMALL_ROWS][CHUNK_VECTORS];
    ACL_UNROLL for (int v = 0; v < vectors; v++) {
        const vuint start = s->start ? load_uint(s->start + col + v * LANES) : (vuint){0};
        ACL_UNROLL for (int row = 0; row < rows; row++) sums[row][v] = start;
    }
    const int16_t *const end = a + depth;
    do {
        ACL_UNROLL for (int row = 0; row < rows; row++)
            ACL_UNROLL for (int v = 0; v < vectors; v++)
                add_products(&sums[row][v], splat_word(a + row * depth), load_int(b + v * ACL_VECTOR_BYTES));
        a += 2, b += PAIR_BYTES;
    } while (a < end);
    out += 4 * col;
    if (stores_vectors) {
        ACL_UNROLL for (int row = 0; row < rows; row++)
            ACL_UNROLL for (int v = 0; v < vectors; v++)
                store_int(out + row * s->out_stride + v * ACL_VECTOR_BYTES, (vint)sums[row][v]);
        return;
    }
    vuint spare[CHUNK_VECTORS];
    ACL_UNROLL for (int row = 0; row < rows; row++) {
        ACL_UNROLL for (int v = 0; v < vectors; v++) spare[v] = sums[row][v];
        copy_short(out + row * s->out_stride, (const char *)spare, size);
    }
}

/* The last chunk overlaps the one before it. */
ACL_INLINE ptrdiff_t chunk_start(ptrdiff_t col, ptrdiff_t cols) { return col ? acl_min(col, cols - CHUNK) : 0; }

ACL_INLINE void small_rows(const acl_small *s, const int16_t *a, const char *b, char *out, const int stores_vectors,
                           const int rows, const int vectors)
{
    for (ptrdiff_t col = 0; col < (vectors < CHUNK_VECTORS ? 1 : s->b.lines); col += CHUNK) {
        small_tile(s, a, b, chunk_start(col, s->b.lines), out, stores_vectors, rows, vectors);
        b += (s->a.depth + 1) / 2 * PAIR_BYTES;
    }
}

/* How many of this batch's rows may be stored as whole vectors. What a narrow row writes beyond its end must fall on
 * rows that are still to be written. Rows that have gaps between them, or run backwards, leave no such room. */
ACL_INLINE ptrdiff_t rows_with_room(const acl_small *s, ptrdiff_t rows_overrun)
{
    const ptrdiff_t m = s->a.lines;
    if (rows_overrun && s->out_stride != 4 * s->b.lines)
        return 0;
    return acl_min(m, (s->out_step == m * s->out_stride ? s->count : 1) * m - rows_overrun);
}

ACL_INLINE void small_products(acl_small s, const small_operand *a, const small_operand *b, const int vectors)
{
    const ptrdiff_t m = s.a.lines, depth = s.a.depth, chunk_size = (depth + 1) / 2 * PAIR_BYTES;
    int16_t *const rows = (int16_t *)(s.scratch + (s.b.lines + CHUNK - 1) / CHUNK * chunk_size);
    const ptrdiff_t rows_overrun = (vectors * LANES - 1) / s.b.lines;
    for (; s.count; s.count--, s.a.data += s.a_step, s.b.data += s.b_step, s.out += s.out_step) {
        const ptrdiff_t roomy_rows = rows_with_room(&s, rows_overrun);
        ptrdiff_t row = 0;
        centre_a(&s.a, a, rows);
        for (ptrdiff_t col = 0; col < s.b.lines; col += CHUNK)
            centre_chunk(&s.b, b, chunk_start(col, s.b.lines), s.scratch + col / CHUNK * chunk_size, vectors);
        for (; row + SMALL_ROWS <= roomy_rows; row += SMALL_ROWS)
            small_rows(&s, rows + row * depth, s.scratch, s.out + row * s.out_stride, 1, SMALL_ROWS, vectors);
        for (; row + SMALL_ROWS <= m; row += SMALL_ROWS)
            small_rows(&s, rows + row * depth, s.scratch, s.out + row * s.out_stride, 0, SMALL_ROWS, vectors);
        for (; row < m; row++)
            small_rows(&s, rows + row * depth, s.scratch, s.out + row * s.out_stride, row < roomy_rows, 1, vectors);
    }
}

/* Depth is adjacent in both. */
ACL_INLINE void small_dots(acl_small s, const small_operand *a, const small_operand *b)
{
    const ptrdiff_t whole = s.a.depth & -WIDENED, tail = s.a.depth - whole;
    char spare[2][WIDENED];
    vshort places;
    for (int i = 0; i < WIDENED; i++) places[i] = (int16_t)i;
    const vint kept = (vint)(places < (int16_t)tail);
    for (; s.count; s.count--, s.a.data += s.a_step, s.b.data += s.b_step, s.out += s.out_step)
        for (ptrdiff_t row = 0; row < s.a.lines; row++)
            for (ptrdiff_t col = 0; col < s.b.lines; col++) {
                const char *const x = s.a.data + row * s.a.line_stride, *const y = s.b.data + col * s.b.line_stride;
                vuint sums = {0};
                for (ptrdiff_t at = 0; at < whole; at += WIDENED)
                    add_products(&sums, centred(a, x + at), centred(b, y + at));
                if (tail)
                    add_products(&sums, centred(a, readable(a, x + whole, tail, spare[0], WIDENED)) & kept,
                                 centred(b, readable(b, y + whole, tail, spare[1], WIDENED)));
                const uint32_t sum = sum_of_lanes(sums) + (s.start ? (uint32_t)s.start[col] : 0);
                memcpy(s.out + row * s.out_stride + 4 * col, &sum, 4);
            }
}

static void multiply_small(const acl_small *s)
{
    const small_operand a = small_operand_of(&s->a, s->a_zero, (s->count - 1) * s->a_step);
    const small_operand b = small_operand_of(&s->b, s->b_zero, (s->count - 1) * s->b_step);
    const int are_dots = s->a.depth_stride == 1 && s->b.depth_stride == 1 && s->a.depth > 8 * s->b.lines;
    if (s->a.depth > ACL_SMALL_DEPTH || are_dots)
        small_dots(*s, &a, &b);
    else if (CHUNK_VECTORS > 1 && s->b.lines <= CHUNK / 2)
        small_products(*s, &a, &b, (CHUNK_VECTORS + 1) / 2);
    else
        small_products(*s, &a, &b, CHUNK_VECTORS);
}

#endif
