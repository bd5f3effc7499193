/* Dot products of 8-bit lines whose depth is adjacent, read in place: with a vector, with themselves, or both in
 * one pass. Needs vector.h and its primitives. Sums wrap, hence the unsigned accumulators. */
#ifndef ACL_DOTS_H
#define ACL_DOTS_H

enum { DOTS_STEP = 2 * LANES, DOTS_STREAMS = 8, DOTS_AHEAD = 512 };

typedef struct {
    acl_source matrix;
    const int16_t *x;
    uint32_t *sums, *squares;
    uint32_t flipped_sum; /* what the flip adds to each of `sums`: the loop reads the elements unflipped */
} dots_job;

typedef struct {
    int is_signed, has_sums, has_squares;
} dots_kind;

ACL_INLINE int32_t byte_value(char byte, const int is_signed) { return is_signed ? (int8_t)byte : (uint8_t)byte; }

/* Leaves the sum of the lanes of v[i] in element i of `v`, seen as one array. `count` is a power of two. */
ACL_INLINE void sum_lanes(vuint *v, int count)
{
    const int rounds = __builtin_ctz(LANES);
    ACL_UNROLL for (int round = 0; round < rounds; round++) {
        const int left = count >> round;
        ACL_UNROLL for (int i = 0; i < (left + 1) / 2 + !left; i++) v[i] = add_pairs(v[2 * i], v[2 * i + (left > 1)]);
    }
}

ACL_INLINE void dots_step(const dots_job *job, const char *from, ptrdiff_t stride, ptrdiff_t depth, vint kept,
                          vuint *sums, vuint *squares, const int count, const dots_kind kind)
{
    ACL_UNROLL for (int i = 0; i < count; i++) {
        const char *const at = from + i * stride + depth;
        const vint values = (vint)(kind.is_signed ? load_sign_extended(at) : load_widened(at)) & kept;
        if (kind.has_sums)
            add_products(sums + i, values, load_int(job->x + depth));
        if (kind.has_squares)
            add_products(squares + i, values, values);
    }
}

/* `count` lines, `apart` from each other. A last, partial step overlaps the one before, and keeps the lanes `fresh`. */
ACL_INLINE void dots_of_lines(const dots_job *job, ptrdiff_t line, ptrdiff_t apart, vint fresh, const int count,
                              const dots_kind kind)
{
    const acl_source *const m = &job->matrix;
    const char *const from = m->data + line * m->line_stride;
    const ptrdiff_t stride = apart * m->line_stride;
    /* Where the lines are short and have gaps between them, what comes next is a later line. */
    const ptrdiff_t ahead = m->depth < 8 * DOTS_AHEAD ? (DOTS_AHEAD / m->depth + 1) * m->line_stride : DOTS_AHEAD;
    /* With narrow vectors the loop is too busy to afford prefetching what the hardware would. */
    const int prefetches = LANES == 16 || m->line_stride != m->depth;
    vuint acc[2 * DOTS_STREAMS] = {{0}};
    vuint *const squares = acc + kind.has_sums * count;
    ptrdiff_t depth = 0;
    for (; depth + DOTS_STEP <= m->depth; depth += DOTS_STEP) {
        if (prefetches && depth % 64 == 0)
            ACL_UNROLL for (int i = 0; i < count; i++) __builtin_prefetch(from + i * stride + depth + ahead);
        dots_step(job, from, stride, depth, splat_int(-1), acc, squares, count, kind);
    }
    if (depth < m->depth)
        dots_step(job, from, stride, m->depth - DOTS_STEP, fresh, acc, squares, count, kind);
    sum_lanes(acc, (kind.has_sums + kind.has_squares) * count);
    ACL_UNROLL for (int i = 0; i < count; i++) {
        const int square = kind.has_sums * count + i;
        if (kind.has_sums)
            job->sums[line + i * apart] = acc[i / LANES][i % LANES] + job->flipped_sum;
        if (kind.has_squares)
            job->squares[line + i * apart] = acc[square / LANES][square % LANES];
    }
}

/* For any strides, an element at a time. */
ACL_INLINE void scalar_dots(const dots_job *job, const dots_kind kind)
{
    const acl_source *const m = &job->matrix;
    for (ptrdiff_t line = 0; line < m->lines; line++) {
        uint32_t sum = job->flipped_sum, square = 0;
        for (ptrdiff_t depth = 0; depth < m->depth; depth++) {
            const int32_t value = byte_value(m->data[line * m->line_stride + depth * m->depth_stride], kind.is_signed);
            sum += kind.has_sums ? (uint32_t)(value * job->x[depth]) : 0;
            square += (uint32_t)(value * value);
        }
        if (kind.has_sums)
            job->sums[line] = sum;
        if (kind.has_squares)
            job->squares[line] = square;
    }
}

/* Memory serves several long runs faster than one, so each stream has a share of the lines to itself. */
ACL_INLINE void dots_of_kind(const dots_job *job, const dots_kind kind)
{
    const acl_source *const m = &job->matrix;
    const int streams = kind.has_sums && kind.has_squares && LANES < 16 ? DOTS_STREAMS / 2 : DOTS_STREAMS;
    ptrdiff_t share = m->lines / streams;
    vshort fresh;
    if (m->depth < DOTS_STEP || m->depth_stride != 1) {
        scalar_dots(job, kind);
        return;
    }
    share -= share >= 64 && share % 2 == 0; /* so that the streams fall in different sets of the caches */
    for (int i = 0; i < DOTS_STEP; i++) fresh[i] = (int16_t)i;
    fresh = fresh >= (int16_t)(DOTS_STEP - m->depth % DOTS_STEP);
    for (ptrdiff_t line = 0; line < share; line++) dots_of_lines(job, line, share, (vint)fresh, streams, kind);
    for (ptrdiff_t line = streams * share; line < m->lines; line++) dots_of_lines(job, line, 0, (vint)fresh, 1, kind);
}

ACL_INLINE void integer_dots(const acl_source *matrix, const int16_t *x, int32_t *sums, int32_t *squares,
                             const int has_sums, const int has_squares)
{
    dots_job job = {*matrix, x, (uint32_t *)sums, (uint32_t *)squares, 0};
    if (!matrix->flip) {
        dots_of_kind(&job, (dots_kind){0, has_sums, has_squares});
        return;
    }
    for (ptrdiff_t depth = 0; has_sums && depth < matrix->depth; depth++) job.flipped_sum += (uint32_t)x[depth];
    job.flipped_sum *= 128;
    dots_of_kind(&job, (dots_kind){1, has_sums, has_squares});
}

#endif
