/* Matrix times vector with the matrix read in place. Needs vector.h and its primitives. */
#ifndef ACL_GEMV_H
#define ACL_GEMV_H

#include "dots.h"

/* Rows of memory read side by side. Integer sums wrap, hence the unsigned accumulators. */
enum { GEMV_STREAMS = 8 };

ACL_INLINE uint32_t integer_term(const acl_source *m, ptrdiff_t line, ptrdiff_t depth, const int16_t *x)
{
    return (uint32_t)(((uint8_t)m->data[line * m->line_stride + depth * m->depth_stride] ^ m->flip) * x[depth]);
}

ACL_INLINE float float_term(const acl_source *m, ptrdiff_t line, ptrdiff_t depth, const float *x)
{
    float value;
    memcpy(&value, m->data + line * m->line_stride + depth * m->depth_stride, 4);
    return value * x[depth];
}

/* Short lines read side by side are a pattern that hardware prefetchers miss, so fetch the next few. */
ACL_INLINE void prefetch_next_lines(const acl_source *m, ptrdiff_t line, ptrdiff_t offset, const int count)
{
    if (offset % 64 == 0 && m->depth * m->depth_stride < 4096)
        ACL_UNROLL for (int i = 0; i < count; i++)
            __builtin_prefetch(m->data + (line + 2 * count + i) * m->line_stride + offset);
}

/* Depth is adjacent: one dot product for each of `count` lines. */
ACL_INLINE void float_dots(const acl_source *m, ptrdiff_t line, const float *x, float *sums, const int count)
{
    vfloat acc[GEMV_STREAMS] = {{0}};
    ptrdiff_t depth = 0;
    for (; depth + LANES <= m->depth; depth += LANES) {
        prefetch_next_lines(m, line, 4 * depth, count);
        ACL_UNROLL for (int i = 0; i < count; i++)
            acc[i] = multiply_add(load_float(m->data + (line + i) * m->line_stride + 4 * depth),
                                  load_float(x + depth), acc[i]);
    }
    ACL_UNROLL for (int i = 0; i < count; i++) {
        float sum = 0;
        for (int lane = 0; lane < LANES; lane++) sum += acc[i][lane];
        for (ptrdiff_t d = depth; d < m->depth; d++) sum += float_term(m, line + i, d, x);
        sums[line + i] = sum;
    }
}

/* Lines are adjacent: adds `count` scaled rows of memory to the sums. A 32-bit lane holds two
 * lines, so a multiplier in one half picks out one of them: over the `whole` vector part, each
 * 2 * LANES sums are kept as the even lines, then the odd ones. */
ACL_INLINE void integer_rows(const acl_source *m, ptrdiff_t depth, const int16_t *x, uint32_t *sums,
                             ptrdiff_t whole, const int count)
{
    vint even_x[GEMV_STREAMS / 2], odd_x[GEMV_STREAMS / 2];
    ACL_UNROLL for (int i = 0; i < count; i++) {
        even_x[i] = splat_int((uint16_t)x[depth + i]);
        odd_x[i] = (vint)((vuint)even_x[i] << 16);
    }
    for (ptrdiff_t line = 0; line < whole; line += 2 * LANES) {
        vuint even = load_uint(sums + line), odd = load_uint(sums + line + LANES);
        ACL_UNROLL for (int i = 0; i < count; i++) {
            const vint values = (vint)(load_widened(m->data + (depth + i) * m->depth_stride + line) ^ m->flip);
            even += (vuint)dot_pairs(values, even_x[i]);
            odd += (vuint)dot_pairs(values, odd_x[i]);
        }
        store_int(sums + line, (vint)even);
        store_int(sums + line + LANES, (vint)odd);
    }
    for (ptrdiff_t line = whole; line < m->lines; line++)
        ACL_UNROLL for (int i = 0; i < count; i++) sums[line] += integer_term(m, line, depth + i, x);
}

ACL_INLINE void float_rows(const acl_source *m, ptrdiff_t depth, const float *x, float *sums, const int count)
{
    vfloat factors[GEMV_STREAMS];
    ptrdiff_t line = 0;
    ACL_UNROLL for (int i = 0; i < count; i++) factors[i] = splat_float(x[depth + i]);
    for (; line + LANES <= m->lines; line += LANES) {
        vfloat sum = load_float(sums + line);
        ACL_UNROLL for (int i = 0; i < count; i++)
            sum = multiply_add(load_float(m->data + (depth + i) * m->depth_stride + 4 * line), factors[i], sum);
        store_float(sums + line, sum);
    }
    for (; line < m->lines; line++)
        ACL_UNROLL for (int i = 0; i < count; i++) sums[line] += float_term(m, line, depth + i, x);
}

static void integer_gemv(const acl_source *matrix, const int16_t *x, int32_t *signed_sums)
{
    const acl_source m = *matrix;
    uint32_t *sums = (uint32_t *)signed_sums;
    ptrdiff_t i = 0;
    if (m.depth_stride == 1) {
        integer_dots(&m, x, signed_sums, NULL, 1, 0);
        return;
    }
    const ptrdiff_t whole = m.lines - m.lines % (2 * LANES);
    memset(sums, 0, 4 * m.lines);
    for (; i + GEMV_STREAMS / 2 <= m.depth; i += GEMV_STREAMS / 2)
        integer_rows(&m, i, x, sums, whole, GEMV_STREAMS / 2);
    for (; i < m.depth; i++) integer_rows(&m, i, x, sums, whole, 1);
    for (ptrdiff_t line = 0; line < whole; line += 2 * LANES) {
        const vuint even = load_uint(sums + line), odd = load_uint(sums + line + LANES);
        for (int lane = 0; lane < LANES; lane++)
            sums[line + 2 * lane] = even[lane], sums[line + 2 * lane + 1] = odd[lane];
    }
}

static void float_gemv(const acl_source *matrix, const float *x, float *sums)
{
    const acl_source m = *matrix;
    ptrdiff_t i = 0;
    if (m.depth_stride == 4) {
        for (; i + GEMV_STREAMS <= m.lines; i += GEMV_STREAMS) float_dots(&m, i, x, sums, GEMV_STREAMS);
        for (; i < m.lines; i++) float_dots(&m, i, x, sums, 1);
        return;
    }
    memset(sums, 0, 4 * m.lines);
    for (; i + GEMV_STREAMS <= m.depth; i += GEMV_STREAMS) float_rows(&m, i, x, sums, GEMV_STREAMS);
    for (; i < m.depth; i++) float_rows(&m, i, x, sums, 1);
}

#endif
