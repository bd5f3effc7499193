/* The GEMV loops that read their matrix in place. */
#include "harness.h"

static void check_one(const acl_loops *loops, ptrdiff_t lines, ptrdiff_t depth, int item, matrix_layout layout)
{
    const acl_source matrix = random_matrix(lines, depth, item, layout);
    int16_t *const x = caller_array(2 * depth);
    float *const real_x = caller_array(4 * depth);
    void *const sums = caller_array(4 * lines);
    for (ptrdiff_t d = 0; d < depth; d++) real_x[d] = x[d] = (int16_t)random_between(-255, 255);
    if (item == 4)
        loops->float_gemv(&matrix, real_x, sums);
    else
        loops->integer_gemv(&matrix, x, sums);
    for (ptrdiff_t line = 0; line < lines; line++) {
        int32_t sum = 0;
        for (ptrdiff_t d = 0; d < depth; d++) sum += element(&matrix, line, d, item, 0) * x[d];
        REQUIRE(item == 4 ? ((float *)sums)[line] == sum : ((int32_t *)sums)[line] == sum,
                "line %td of %td x %td, item %d, layout %d", line, lines, depth, item, layout);
    }
    release_arrays();
}

void check_gemv(const acl_loops *loops)
{
    for (int item = 1; item <= 4; item += 3)
        for (int size = 1; size <= 100; size++) {
            check_one(loops, random_between(1, size % 8 ? 20 : 700), size, item, DEPTH_ADJACENT);
            check_one(loops, size, random_between(1, 20), item, LINES_ADJACENT);
        }
}
