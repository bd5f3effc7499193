/* The loop that copies a block from one layout to another. */
#include "harness.h"

static void check_one(const acl_loops *loops, ptrdiff_t lines, ptrdiff_t depth, int size, matrix_layout from_layout,
                      matrix_layout to_layout)
{
    acl_source from = random_matrix(lines, depth, size, from_layout);
    const acl_source to = random_matrix(lines, depth, size, to_layout);
    const ptrdiff_t down = (lines - 1) * to.line_stride, across = (depth - 1) * to.depth_stride;
    const ptrdiff_t origin = -(down < 0 ? down : 0) - (across < 0 ? across : 0);
    const size_t span = llabs(down) + llabs(across) + size;
    char *const wanted = memcpy(scratch_array(span), to.data - origin, span);
    for (ptrdiff_t line = 0; line < lines; line++)
        for (ptrdiff_t d = 0; d < depth; d++)
            memcpy(wanted + origin + line * to.line_stride + d * to.depth_stride,
                   from.data + line * from.line_stride + d * from.depth_stride, size);
    from.flip = 0;
    loops->copy(&from, (char *)to.data, to.line_stride, to.depth_stride, size);
    REQUIRE(memcmp(to.data - origin, wanted, span) == 0, "%td x %td of size %d, layout %d to %d", lines, depth, size,
            from_layout, to_layout);
    release_arrays();
}

void check_copy(const acl_loops *loops)
{
    for (int size = 1; size <= 8; size *= 2)
        for (int layouts = 0; layouts < 9; layouts++)
            for (int round = 0; round < 24; round++) {
                const int most = round % 8 ? 3 + 32 / size : 140;
                check_one(loops, random_between(1, most), random_between(1, most), size, layouts / 3, layouts % 3);
            }
}
