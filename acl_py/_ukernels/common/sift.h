/* The loops of a search: squared norms, and sifting a tile of sums. Needs vector.h and its primitives. */
#ifndef ACL_SIFT_H
#define ACL_SIFT_H

#include "dots.h"

ACL_INLINE void squares_of_adjacent_lines(const acl_source m, int32_t *restrict squares, const int is_signed)
{
    memset(squares, 0, 4 * m.lines);
    for (ptrdiff_t depth = 0; depth < m.depth; depth++)
        for (ptrdiff_t line = 0; line < m.lines; line++) {
            const int32_t value = byte_value(m.data[depth * m.depth_stride + line], is_signed);
            squares[line] += (uint16_t)(value * value);
        }
}

static void sum_squares(const acl_source *matrix, int32_t *squares, const int16_t *x, int32_t *sums)
{
    if (x)
        integer_dots(matrix, x, sums, squares, 1, 1);
    else if (matrix->line_stride != 1 || matrix->depth_stride == 1)
        integer_dots(matrix, NULL, NULL, squares, 0, 1);
    else if (matrix->flip)
        squares_of_adjacent_lines(*matrix, squares, 1);
    else
        squares_of_adjacent_lines(*matrix, squares, 0);
}

ACL_INLINE unsigned lanes_passing(vfloat sum, vfloat term, vfloat bar, const acl_test test)
{
    if (test == ACL_TEST_SQUARED)
        return lanes_at_least(sum * (vfloat)((vint)sum & INT32_MAX), bar * term);
    return lanes_at_least(test == ACL_TEST_PLUS ? sum + term : sum * term, bar);
}

ACL_INLINE ptrdiff_t sift_rows(acl_sieve *sieve, uint16_t *found, const acl_test test, const int terms_by_row)
{
    const acl_sieve s = *sieve;
    const float *const of_rows = terms_by_row ? s.terms : s.bars, *const of_cols = terms_by_row ? s.bars : s.terms;
    for (ptrdiff_t row = s.row; row < s.rows; row++) {
        const int32_t *const sums = (const int32_t *)(s.sums + row * s.stride);
        const vfloat of_row = splat_float(of_rows[row]);
        ptrdiff_t count = 0;
        for (ptrdiff_t col = 0; col < s.cols; col += 2 * LANES) {
            uint32_t passing = 0;
            ACL_UNROLL for (int at = 0; at < 2 * LANES; at += LANES) {
                const vfloat sum = to_float(load_int(sums + col + at)), of_col = load_float(of_cols + col + at);
                passing |= lanes_passing(sum, terms_by_row ? of_row : of_col, terms_by_row ? of_col : of_row, test) << at;
            }
            for (; __builtin_expect(passing != 0, 0) && col + __builtin_ctz(passing) < s.cols; passing &= passing - 1)
                found[count++] = (uint16_t)(col + __builtin_ctz(passing));
        }
        if (count) {
            sieve->row = row;
            return count;
        }
    }
    return 0;
}

ACL_INLINE ptrdiff_t sift_with(acl_sieve *sieve, uint16_t *found, const acl_test test)
{
    return sieve->terms_by_row ? sift_rows(sieve, found, test, 1) : sift_rows(sieve, found, test, 0);
}

static ptrdiff_t sift(acl_sieve *sieve, uint16_t *found)
{
    switch (sieve->test) {
    case ACL_TEST_TIMES: return sift_with(sieve, found, ACL_TEST_TIMES);
    case ACL_TEST_PLUS: return sift_with(sieve, found, ACL_TEST_PLUS);
    default: return sift_with(sieve, found, ACL_TEST_SQUARED);
    }
}

#endif
