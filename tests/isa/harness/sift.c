/* The loops of a search. */
#include <math.h>

#include "harness.h"

static void check_squares(const acl_loops *loops, ptrdiff_t lines, ptrdiff_t depth, matrix_layout layout, int with_x)
{
    const acl_source matrix = random_matrix(lines, depth, 1, layout);
    int16_t *const x = caller_array(2 * depth);
    int32_t *const sums = caller_array(4 * lines), *const squares = caller_array(4 * lines);
    for (ptrdiff_t d = 0; d < depth; d++) x[d] = (int16_t)random_between(-255, 255);
    loops->sum_squares(&matrix, squares, with_x ? x : NULL, sums);
    for (ptrdiff_t line = 0; line < lines; line++) {
        int32_t sum = 0, square = 0;
        for (ptrdiff_t d = 0; d < depth; d++) {
            const int32_t flipped = element(&matrix, line, d, 1, 0), value = flipped - matrix.flip;
            sum += flipped * x[d], square += value * value;
        }
        REQUIRE(squares[line] == square && (!with_x || sums[line] == sum), "line %td of %td x %td, layout %d", line,
                lines, depth, layout);
    }
    release_arrays();
}

static int passes(const acl_sieve *s, ptrdiff_t row, ptrdiff_t col)
{
    const float sum = (float)((const int32_t *)(s->sums + row * s->stride))[col];
    const float term = s->terms[s->terms_by_row ? row : col], bar = s->bars[s->terms_by_row ? col : row];
    if (s->test == ACL_TEST_SQUARED)
        return (sum < 0 ? -sum * sum : sum * sum) >= bar * term;
    return (s->test == ACL_TEST_PLUS ? sum + term : sum * term) >= bar;
}

/* Small values, so that many tests end in a tie. */
static void check_sieve(const acl_loops *loops, acl_test test, int terms_by_row, ptrdiff_t rows, ptrdiff_t cols)
{
    const ptrdiff_t room = rows + cols + ACL_MERGE_OVERREAD;
    int32_t *const sums = scratch_array(4 * rows * cols);
    float *const terms = scratch_array(4 * room), *const bars = scratch_array(4 * room);
    uint16_t *const found = caller_array(2 * cols);
    acl_sieve sieve = {test, terms_by_row, (const char *)sums, 4 * cols, 0, rows, cols, terms, bars};
    ptrdiff_t row = 0;
    for (ptrdiff_t i = 0; i < rows * cols; i++) sums[i] = random_between(-4, 4);
    for (ptrdiff_t i = 0; i < room; i++)
        terms[i] = random_between(0, 5) ? random_between(-2, 3) : NAN, bars[i] = random_between(-3, 14);
    for (; sieve.row < rows; sieve.row = row) {
        const ptrdiff_t count = loops->sift(&sieve, found);
        ptrdiff_t seen = 0;
        for (; row < (count ? sieve.row + 1 : rows); row++)
            for (ptrdiff_t col = 0; col < cols; col++)
                if (passes(&sieve, row, col))
                    REQUIRE(seen < count && row == sieve.row && found[seen++] == col, "test %d at %td, %td", test, row, col);
        REQUIRE(seen == count, "test %d, row %td of %td x %td", test, sieve.row, rows, cols);
    }
    release_arrays();
}

void check_sift(const acl_loops *loops)
{
    for (int size = 1; size <= 100; size++) {
        check_squares(loops, random_between(1, size % 8 ? 20 : 700), size, DEPTH_ADJACENT, 0);
        check_squares(loops, random_between(1, size % 8 ? 20 : 700), size, DEPTH_ADJACENT, 1);
        check_squares(loops, size, random_between(1, 20), size % 4 ? LINES_ADJACENT : SCATTERED, 0);
        for (int kind = 0; kind < 6; kind++) check_sieve(loops, kind / 2, kind % 2, random_between(1, 9), size);
    }
}
