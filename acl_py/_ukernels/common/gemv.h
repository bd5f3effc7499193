/* Matrix times vector with the matrix read in place. Needs vector.h and its primitives. */
#ifndef ACL_GEMV_H
#define ACL_GEMV_H

#include "dots.h"
#include "widen.h"

/* Rows of memory read side by side. Integer sums wrap, hence the unsigned accumulators. */
enum { GEMV_STREAMS = 8 };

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

/* Lines are adjacent. Adds 16 of them, from two rows of memory, times the pair in each lane of `factors`. */
ACL_INLINE void add_row_pair(vuint *sums, const char *first, const char *second, uint8_t flip, vint factors)
{
    bytes16 rows[2];
    memcpy(&rows[0], first, 16), memcpy(&rows[1], second, 16);
    rows[0] ^= flip, rows[1] ^= flip;
    interleave(rows, 2, 1);
    ACL_UNROLL for (int v = 0; v < 16 / LANES; v++) add_products(sums + v, (vint)widened_part(rows, v), factors);
}

/* A few rows of memory side by side, through all the lines up to `end`. No byte leaves its lane, so each vector of
 * bytes has four of sums: one for the first line of every lane, one for the second, and so on. */
ACL_INLINE void integer_rows(const acl_source *m, ptrdiff_t depth, const int16_t *x, uint32_t *sums, ptrdiff_t end)
{
    const char *from = m->data + depth * m->depth_stride;
    const uint32_t flips = m->flip * 0x01010101u;
    vint factors[GEMV_STREAMS / 2];
    ACL_UNROLL for (int i = 0; i < GEMV_STREAMS / 2; i++) factors[i] = splat_word(x + depth + 2 * i);
    for (ptrdiff_t line = 0; line < end; line += ACL_VECTOR_BYTES, from += ACL_VECTOR_BYTES) {
        vuint acc[4];
        ACL_UNROLL for (int v = 0; v < 4; v++) acc[v] = load_uint(sums + line + v * LANES);
        if (LANES == 16) /* narrower vectors leave no time for it */
            ACL_UNROLL for (int i = 0; i < GEMV_STREAMS; i++) __builtin_prefetch(from + (GEMV_STREAMS + i) * m->depth_stride);
        ACL_UNROLL for (int i = 0; i < GEMV_STREAMS; i += 2) {
            vuint first = load_uint(from + i * m->depth_stride), second = load_uint(from + (i + 1) * m->depth_stride);
#ifdef ACL_HAS_MASKS
            __asm__("" : "+v"(first), "+v"(second)); /* or gcc loads each twice, across two cache lines */
#endif
            const vuint halves[2] = {(first & 0xFFFF) | second << 16, first >> 16 | (second & 0xFFFF0000)};
            ACL_UNROLL for (int v = 0; v < 4; v++) {
                const vushort pairs = (vushort)(halves[v / 2] ^ flips);
                add_products(acc + v, (vint)(v % 2 ? pairs >> 8 : pairs & 0xFF), factors[i / 2]);
            }
        }
        ACL_UNROLL for (int v = 0; v < 4; v++) store_int(sums + line + v * LANES, (vint)acc[v]);
    }
}

ACL_INLINE void put_in_order(uint32_t *sums, ptrdiff_t end)
{
    for (ptrdiff_t line = 0; line < end; line += ACL_VECTOR_BYTES) {
        uint32_t found[4][LANES];
        memcpy(found, sums + line, sizeof found);
        for (int lane = 0; lane < LANES; lane++)
            ACL_UNROLL for (int v = 0; v < 4; v++) sums[line + 4 * lane + v] = found[v][lane];
    }
}

/* Up to 16 lines, from `depth` to the end, with their sums in registers. Where there are fewer, the load starts at
 * earlier lines or runs on, and the lanes of those are dropped. */
ACL_INLINE void integer_columns(const acl_source *m, ptrdiff_t line, ptrdiff_t depth, const int16_t *x, uint32_t *sums)
{
    const ptrdiff_t first = m->lines < 16 ? 0 : acl_min(line, m->lines - 16), stride = m->depth_stride;
    const ptrdiff_t readable = m->lines < 16 ? depth_read_on(m, 0, 16) : m->depth, count = acl_min(m->lines, 16);
    const char *const from = m->data + first;
    vuint acc[16 / LANES] = {{0}};
    uint32_t found[16];
    for (; depth + 2 <= readable; depth += 2)
        add_row_pair(acc, from + depth * stride, from + (depth + 1) * stride, m->flip, splat_word(x + depth));
    for (; depth < m->depth; depth++) {
        char spare[16] = {0};
        const char *row = from + depth * stride;
        if (count < 16 && !can_read_on(row, last_element(m), 16))
            copy_short(spare, row, count), row = spare;
        add_row_pair(acc, row, row, m->flip, splat_int((uint16_t)x[depth]));
    }
    ACL_UNROLL for (int v = 0; v < 16 / LANES; v++) store_int(found + v * LANES, (vint)acc[v]);
    for (ptrdiff_t i = line - first; i < count; i++) sums[first + i] += found[i];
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
    const ptrdiff_t whole = m.lines & -ACL_VECTOR_BYTES;
    memset(sums, 0, 4 * m.lines);
    for (; whole && i + GEMV_STREAMS <= m.depth; i += GEMV_STREAMS) integer_rows(&m, i, x, sums, whole);
    put_in_order(sums, whole);
    for (ptrdiff_t line = i < m.depth ? 0 : whole; line < m.lines; line += 16)
        integer_columns(&m, line, line < whole ? i : 0, x, sums);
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
