/* The kernels for weights in blocks. An ISA's file includes vector.h, defines the names below, includes this, and
 * then defines the primitives declared here.
 *
 *   VECTORS       how many vectors of columns it takes at once
 *   ROWS          how many rows, to keep enough independent sums in flight
 *   HOLDS_WEIGHTS whether a piece of that many columns fits its registers; if not, it is read from L1
 *   SIGNS_BYTES   whether its instructions want 8-bit weights as signed bytes
 *   WIDENS_BYTES  whether they saturate on 8-bit weights, so that both operands must be 16-bit; such weights
 *                 take one row at a time
 *
 * It is the weights that stay put, a piece at a time, while all the rows pass. So they are unpacked once for up to
 * 64 rows, and no height needs code of its own. The float sums stay in L1.
 *
 *                        VECTORS x LANES columns
 *                       +-----------------------+
 *                       |  8 steps of 4 weights |    with their scale, offset and zero
 *   ROWS pieces of A    +-----------------------+
 *                       |  ROWS x VECTORS sums  |    two or three fma each, into `acc`
 *                       +-----------------------+
 */
#ifndef ACL_BLOCK_TILE_H
#define ACL_BLOCK_TILE_H

#include "block_rows.h"
#include "streams.h"

enum {
    MOST_ROWS = 64,
    MOST_STEPS = ACL_BLOCK_RUN / (WIDENS_BYTES ? 2 : 4),
    STEP_BYTES = 4 * ACL_BLOCK_COLS,
    CHUNK_COLS = VECTORS * LANES, /* The kernel takes this many columns at once. */
    PREFETCH_PIECES = 2           /* A is prefetched this many pieces ahead. */
};

/* What is worth code of its own. ALL_TERMS serves any layout, with 0 for what that lacks. */
typedef enum { HALF_SCALE, HALF_SCALE_AND_OFFSET, ALL_TERMS } piece_terms;

/* Constants in each kernel. */
typedef struct {
    int bits, depth;
    piece_terms terms;
    int is_one_row;
} piece_shape;

typedef struct {
    const char *stored;
    stream_places ahead;
    vint (*unpacked)[VECTORS];
} piece_weights;

typedef struct {
    vfloat scale[VECTORS], unbias[VECTORS], offset[VECTORS], minus_zero[VECTORS];
} piece_parameters;

typedef vint piece_sums[ROWS][VECTORS];

/* LANES float16 values, subnormal ones included. */
ACL_INLINE vfloat load_halves(const void *from);
ACL_INLINE vint load_signed_bytes(const void *from);
ACL_INLINE vfloat fused_multiply_add(vfloat a, vfloat b, vfloat c);
/* Sets each sum to its piece's `start` + the sum of a * w, which is BIAS_BITS + the sum of a * (w - zero point). */
ACL_INLINE void sum_products(piece_sums sums, const piece_weights *w, const row_piece *const a[ROWS], const int rows,
                             const piece_shape shape);

ACL_INLINE int steps_of(const piece_shape shape) { return shape.depth / (is_widened(shape.bits) ? 2 : 4); }
ACL_INLINE int is_split(const piece_shape shape) { return shape.bits == 4 || is_widened(shape.bits); }
ACL_INLINE int unpacks_ahead(const piece_shape shape) { return !shape.is_one_row && (HOLDS_WEIGHTS || is_split(shape)); }

ACL_INLINE int place_of(const int step, const int v, const piece_shape shape)
{
    return step / (is_split(shape) ? 2 : 1) * STEP_BYTES + v * ACL_VECTOR_BYTES;
}

/* The prefetches are spread over the steps. A whole piece's at once would fill the queue of misses, and hold up the
 * arithmetic behind them. */
ACL_INLINE void prefetch_step(const piece_weights *w, const int step, const int v, const piece_shape shape)
{
    const int size = shape.depth * CHUNK_COLS / (shape.bits == 4 ? 2 : 1);
    prefetch_share(w->ahead, size, step * VECTORS + v, steps_of(shape) * VECTORS);
}

ACL_INLINE vint unpack_step(const char *stored, const int step, const int v, const piece_shape shape)
{
    const vuint bytes = load_uint(stored + place_of(step, v, shape));
    if (shape.bits == 4)
        return (vint)(bytes >> step % 2 * 4 & 0x0F0F0F0F);
    if (is_widened(shape.bits))
        return step % 2 ? (vint)((vushort)bytes >> 8) : (vint)(bytes & 0x00FF00FF);
    return (vint)(SIGNS_BYTES ? bytes ^ 0x80808080 : bytes);
}

/* For each column, the weights that meet the step's 4 bytes of A. */
ACL_INLINE vint weights_of(const piece_weights *w, const int step, const int v, const piece_shape shape)
{
    if (shape.is_one_row)
        prefetch_step(w, step, v, shape);
    return unpacks_ahead(shape) ? w->unpacked[step][v] : unpack_step(w->stored, step, v, shape);
}

ACL_INLINE vfloat load_parameter(const char *values, const char *factors, int col, const acl_block_layout *layout)
{
    if (layout->float_size == 4)
        return load_float(values + 4 * col);
    const vfloat value = load_halves(values + 2 * col);
    return layout->has_factors ? value * to_float(load_signed_bytes(factors + col)) : value;
}

ACL_INLINE void load_parameters(piece_parameters *p, const char *group, const char *piece, int col,
                                const acl_block_layout *layout)
{
    const acl_block_places at = acl_block_places_of(layout);
    ACL_UNROLL for (int v = 0; v < VECTORS; v++, col += LANES) {
        p->scale[v] = load_parameter(group, piece, col, layout);
        p->unbias[v] = p->scale[v] * -BIAS;
        p->offset[v] = p->minus_zero[v] = (vfloat){0};
        if (layout->has_offsets)
            p->offset[v] = load_parameter(group + at.offsets, piece + at.offset_factors, col, layout);
        if (layout->has_zeros)
            p->minus_zero[v] = to_float(-load_signed_bytes(group + at.zeros + col));
    }
}

/* Gets the weights ready for several rows. */
ACL_INLINE void unpack(piece_weights *w, const piece_shape shape)
{
    ACL_UNROLL for (int step = 0; step < MOST_STEPS; step++)
        ACL_UNROLL for (int v = 0; v < VECTORS; v++) {
            if (step < steps_of(shape))
                prefetch_step(w, step, v, shape);
            if (step < steps_of(shape) && unpacks_ahead(shape))
                w->unpacked[step][v] = unpack_step(w->stored, step, v, shape);
        }
}

/* A scale made of float16 has at most 19 significant bits. So `unbias` is exact, and one fma converts and scales. */
ACL_INLINE vfloat scaled_sum(vfloat biased, vfloat sum_of_a, const piece_parameters *p, const int v,
                             const piece_terms terms)
{
    vfloat t = fused_multiply_add(biased, p->scale[v], p->unbias[v]);
    if (terms == ALL_TERMS)
        t = fused_multiply_add(fused_multiply_add(p->minus_zero[v], sum_of_a, biased - BIAS), p->scale[v], (vfloat){0});
    return terms == HALF_SCALE ? t : fused_multiply_add(p->offset[v], sum_of_a, t);
}

/* Adds one row's sums to its floats. */
ACL_INLINE void add_scaled(float *acc, const vint *sums, const row_piece *a, const piece_parameters *p,
                           const piece_shape shape)
{
    const vfloat sum = splat_float(a->sum), scale = splat_float(a->scale);
    ACL_UNROLL for (int v = 0; v < VECTORS; v++) {
        const vfloat t = scaled_sum((vfloat)sums[v], sum, p, v, shape.terms);
        store_float(acc + v * LANES, fused_multiply_add(t, scale, load_float(acc + v * LANES)));
    }
}

ACL_INLINE void multiply_rows(const acl_strip *s, const piece_weights *w, const piece_parameters *p, const char *first,
                              float *acc, const int rows, const piece_shape shape)
{
    const row_piece *a[ROWS];
    piece_sums sums;
    if (!HOLDS_WEIGHTS && unpacks_ahead(shape))
        __asm__("" : : "r"(w->unpacked) : "memory"); /* or gcc loads them all, only to spill them */
    ACL_UNROLL for (int row = 0; row < rows; row++) {
        a[row] = (const row_piece *)(first + row * s->a_stride);
        __builtin_prefetch(a[row]->values + PREFETCH_PIECES * row_piece_size(shape.depth, is_widened(shape.bits)));
    }
    sum_products(sums, w, a, rows, shape);
    ACL_UNROLL for (int row = 0; row < rows; row++, acc += s->acc_stride) add_scaled(acc, sums[row], a[row], p, shape);
}

ACL_INLINE void multiply_all_rows(const acl_strip *s, piece_weights *w, const piece_parameters *p, const char *a,
                                  float *acc, const piece_shape shape)
{
    const int together = is_widened(shape.bits) ? 1 : ROWS;
    ptrdiff_t row = 0;
    unpack(w, shape);
    for (; row + together <= s->rows; row += together)
        multiply_rows(s, w, p, a + row * s->a_stride, acc + row * s->acc_stride, together, shape);
    for (; together > 1 && row < s->rows; row++)
        multiply_rows(s, w, p, a + row * s->a_stride, acc + row * s->acc_stride, 1, shape);
}

ACL_INLINE void multiply_piece(const acl_strip *s, const char *a, const char *group, const char *piece,
                               stream_places ahead, float *acc, const acl_block_layout *layout, const piece_shape shape)
{
    const acl_block_places at = acl_block_places_of(layout);
    for (int col = 0; col < ACL_BLOCK_COLS; col += CHUNK_COLS) {
        const int size_read = at.piece_size * col / ACL_BLOCK_COLS;
        vint unpacked[MOST_STEPS][VECTORS];
        piece_weights w = {piece + at.steps + 4 * col, places_after(ahead, size_read), unpacked};
        piece_parameters p;
        if (shape.is_one_row) {
            /* The parameters are loaded last, when the weights no longer need the registers. */
            const row_piece *const row[ROWS] = {(const row_piece *)a};
            piece_sums sums;
            sum_products(sums, &w, row, 1, shape);
            load_parameters(&p, group, piece, col, layout);
            add_scaled(acc + col, sums[0], row[0], &p, shape);
        } else {
            load_parameters(&p, group, piece, col, layout);
            multiply_all_rows(s, &w, &p, a, acc + col, shape);
        }
    }
}

/* Every `spacing`th panel from `first` on is a stream. They take turns, a piece at a time. */
ACL_INLINE void multiply_streams(const acl_strip *s, ptrdiff_t first, ptrdiff_t spacing, const acl_block_layout *layout,
                                 const piece_shape shape)
{
    const acl_block_places at = acl_block_places_of(layout);
    const ptrdiff_t size = (s->depth + layout->group - 1) / layout->group * at.group_size;
    /* A turn reads one piece, and is also counted its share of the group's scales and offsets. */
    const ptrdiff_t turn_size = at.group_size / (layout->group / layout->piece);
    const int has_all_streams = first + (STREAMS - 1) * spacing < s->panels;
    stream_places ahead = places_for(spacing * s->b_stride, has_all_streams, turn_size);
    const char *a = s->a;
    ptrdiff_t read = 0;
    for (ptrdiff_t group = 0; group < size; group += at.group_size)
        for (ptrdiff_t piece = group + at.pieces; piece < group + at.group_size; piece += at.piece_size) {
            /* Near the end of this block of K, the prefetches skip to its start in the next panel. */
            const ptrdiff_t skip = read + STREAM_AHEAD < size ? 0 : s->b_stride - size;
            ahead.first = s->b + first * s->b_stride + read + STREAM_AHEAD + skip;
            for (ptrdiff_t panel = first; panel < s->panels; panel += spacing, ahead.first += ahead.turn_step) {
                const char *const b = s->b + panel * s->b_stride;
                float *const acc = (float *)s->acc + panel * ACL_BLOCK_COLS;
                multiply_piece(s, a, b + group, b + piece, ahead, acc, layout, shape);
            }
            a += row_piece_size(shape.depth, is_widened(shape.bits));
            read += turn_size;
        }
}

/* For a few rows, as far as their sums fit L1, the panels are cut into several streams of neighbours. */
ACL_INLINE void multiply_panels(const acl_strip s, const piece_shape shape)
{
    acl_block_layout layout = ((const acl_block_method *)s.method)->layout;
    layout.bits = shape.bits, layout.piece = shape.depth;
    if (shape.terms != ALL_TERMS)
        layout.float_size = 2, layout.has_zeros = 0, layout.has_offsets = shape.terms == HALF_SCALE_AND_OFFSET;
    const ptrdiff_t streams = s.rows <= 16 ? STREAMS : s.rows <= 32 ? 2 : 1;
    const ptrdiff_t spacing = (s.panels + streams - 1) / streams;
    for (int line = 0; line < STREAM_AHEAD; line += CACHE_LINE)
        for (ptrdiff_t panel = 0; panel < s.panels; panel += spacing)
            __builtin_prefetch(s.b + panel * s.b_stride + line);
    for (ptrdiff_t first = 0; first < spacing; first++) multiply_streams(&s, first, spacing, &layout, shape);
}

static void clear_sums(const acl_strip *s)
{
    for (ptrdiff_t row = 0; !s->accumulate && row < s->rows; row++)
        memset((float *)s->acc + row * s->acc_stride, 0, s->panels * ACL_BLOCK_COLS * sizeof(float));
}

#define ACL_BLOCK_KERNEL(name, bits, depth, terms)                     \
    static void name(const acl_strip *s)                               \
    {                                                                  \
        clear_sums(s);                                                 \
        if (!HOLDS_WEIGHTS && s->rows == 1)                            \
            multiply_panels(*s, (piece_shape){bits, depth, terms, 1}); \
        else                                                           \
            multiply_panels(*s, (piece_shape){bits, depth, terms, 0}); \
    }

ACL_BLOCK_KERNEL(scaled_4, 4, 32, HALF_SCALE)
ACL_BLOCK_KERNEL(scaled_5, 5, 32, HALF_SCALE)
ACL_BLOCK_KERNEL(scaled_8, 8, 32, HALF_SCALE)
ACL_BLOCK_KERNEL(offset_4, 4, 32, HALF_SCALE_AND_OFFSET)
ACL_BLOCK_KERNEL(offset_5, 5, 32, HALF_SCALE_AND_OFFSET)
ACL_BLOCK_KERNEL(general_4, 4, 32, ALL_TERMS)
ACL_BLOCK_KERNEL(general_8, 8, 32, ALL_TERMS)
ACL_BLOCK_KERNEL(short_scaled_6, 6, 16, HALF_SCALE)
ACL_BLOCK_KERNEL(short_scaled_8, 8, 16, HALF_SCALE)
ACL_BLOCK_KERNEL(short_general_4, 4, 16, ALL_TERMS)
ACL_BLOCK_KERNEL(short_general_8, 8, 16, ALL_TERMS)

/* Also raises the layout's bits to the kernel's. Only where bytes are widened do 5 and 6 bits gain from their own. */
ACL_INLINE acl_multiply_fn *choose_kernel(acl_block_layout *layout)
{
    const int is_short = layout->piece == 16, is_half = layout->float_size == 2 && !layout->has_zeros;
    const int is_scaled = is_half && !layout->has_offsets;
    if (layout->bits == 4)
        return is_short ? short_general_4 : is_scaled ? scaled_4 : is_half ? offset_4 : general_4;
    if (WIDENS_BYTES && layout->bits == 5 && !is_short && is_half)
        return is_scaled ? scaled_5 : offset_5;
    if (WIDENS_BYTES && layout->bits <= 6 && is_short && is_scaled)
        return short_scaled_6;
    layout->bits = 8;
    return is_short ? (is_scaled ? short_scaled_8 : short_general_8) : is_scaled ? scaled_8 : general_8;
}

static void complete(acl_block_method *copy)
{
    acl_block_layout *const layout = &copy->layout;
    copy->method.multiply = choose_kernel(layout);
    copy->method.a_group_bytes = ACL_BLOCK_RUN / layout->piece * row_piece_size(layout->piece, is_widened(layout->bits));
    copy->method.b_group = layout->group;
    copy->method.b_group_bytes = acl_block_places_of(layout).group_size / ACL_BLOCK_COLS;
}

#define ACL_DEFINE_BLOCK_METHOD(symbol, label, rate)                                                                \
    const acl_block_method symbol = {                                                                               \
        .method = {.name = label, .mr = MOST_ROWS, .nr = ACL_BLOCK_COLS, .a_group = ACL_BLOCK_RUN, .a_is_signed = 1, \
                   .depth_align = ACL_BLOCK_RUN, .tile_panels = 1, .streamed_panels = 4,                            \
                   .multiply_adds_per_ns = rate, .reads_rows = 1, .round_rows = round_rows},                        \
        .complete = complete,                                                                                       \
    };

#endif
