/* The in-place 8-bit GEMV with smlal, which widens and accumulates at once. The common loop is built
 * on pairwise sums, which NEON lacks; it still takes the edges. Include after loops.h.
 *
 *   depth adjacent:  4 lines x 16 of depth, against 2 registers of x     4 x 2 accumulators
 *   lines adjacent:  16 lines x 8 of depth, against a lane of x each     4 accumulators, kept in `sums`
 */
#ifndef ACL_NEON_GEMV_H
#define ACL_NEON_GEMV_H

enum { RUN = 16, DOT_LINES = 4, ROW_DEPTH = 8 };

ACL_INLINE int16x8x2_t load_run(const char *from, uint8_t flip)
{
    const uint8x16_t bytes = veorq_u8(vld1q_u8((const uint8_t *)from), vdupq_n_u8(flip));
    return (int16x8x2_t){{(int16x8_t)vmovl_u8(vget_low_u8(bytes)), (int16x8_t)vmovl_high_u8(bytes)}};
}

ACL_INLINE void add_dots(const acl_source *m, ptrdiff_t line, const int16_t *x, uint32_t *sums, const int count)
{
    int32x4_t acc[DOT_LINES][2] = {{{0}}};
    for (ptrdiff_t depth = 0; depth < m->depth; depth += RUN)
        ACL_UNROLL for (int i = 0; i < count; i++) {
            const int16x8x2_t values = load_run(m->data + (line + i) * m->line_stride + depth, m->flip);
            ACL_UNROLL for (int half = 0; half < 2; half++) {
                const int16x8_t factors = vld1q_s16(x + depth + 8 * half);
                acc[i][half] = vmlal_s16(acc[i][half], vget_low_s16(values.val[half]), vget_low_s16(factors));
                acc[i][half] = vmlal_high_s16(acc[i][half], values.val[half], factors);
            }
        }
    ACL_UNROLL for (int i = 0; i < count; i++) sums[line + i] += vaddvq_u32((vuint)acc[i][0] + (vuint)acc[i][1]);
}

ACL_INLINE void add_rows(const acl_source *m, ptrdiff_t depth, const int16_t *x, int32_t *sums, const int count)
{
    int16x8_t factors[ROW_DEPTH];
    ACL_UNROLL for (int i = 0; i < count; i++) factors[i] = vdupq_n_s16(x[depth + i]);
    for (ptrdiff_t line = 0; line < m->lines; line += RUN) {
        int32x4_t acc[4];
        ACL_UNROLL for (int v = 0; v < 4; v++) acc[v] = vld1q_s32(sums + line + 4 * v);
        ACL_UNROLL for (int i = 0; i < count; i++) {
            const int16x8x2_t values = load_run(m->data + (depth + i) * m->depth_stride + line, m->flip);
            ACL_UNROLL for (int half = 0; half < 2; half++) {
                acc[2 * half] = vmlal_s16(acc[2 * half], vget_low_s16(values.val[half]), vget_low_s16(factors[i]));
                acc[2 * half + 1] = vmlal_high_s16(acc[2 * half + 1], values.val[half], factors[i]);
            }
        }
        ACL_UNROLL for (int v = 0; v < 4; v++) vst1q_s32(sums + line + 4 * v, acc[v]);
    }
}

static void neon_integer_gemv(const acl_source *matrix, const int16_t *x, int32_t *sums)
{
    acl_source body = *matrix, edge = *matrix;
    ptrdiff_t i = 0;
    if (matrix->depth_stride == 1) {
        body.depth &= -RUN, edge.depth -= body.depth, edge.data += body.depth;
        integer_gemv(&edge, x + body.depth, sums);
        for (; i + DOT_LINES <= body.lines; i += DOT_LINES) add_dots(&body, i, x, (uint32_t *)sums, DOT_LINES);
        for (; i < body.lines; i++) add_dots(&body, i, x, (uint32_t *)sums, 1);
    } else {
        body.lines &= -RUN, edge.lines -= body.lines, edge.data += body.lines;
        integer_gemv(&edge, x, sums + body.lines);
        memset(sums, 0, 4 * body.lines);
        for (; i + ROW_DEPTH <= body.depth; i += ROW_DEPTH) add_rows(&body, i, x, sums, ROW_DEPTH);
        for (; i < body.depth; i++) add_rows(&body, i, x, sums, 1);
    }
}

#endif
