// How a lane of NVIDIA's tensor cores hands its sums to the sink.
// Build options: TILE_ROWS.
//
// Tensor cores compute the transposed tile, which leaves a lane with 4 neighbouring columns of 2 rows in each 8.
// sums[0] has the first and third column, and sums[1] the others.

#define LANE_ROWS (TILE_ROWS / 4)
#define LANE_ROW(lane, index) ((index) / 2 * 8 + (lane) % 4 * 2 + (index) % 2)

INLINE int4 row_of_sums(int sums[2][2 * LANE_ROWS], int index)
{
    const int first = index / 2 * 4 + index % 2;
    return (int4)(sums[0][first], sums[1][first], sums[0][first + 2], sums[1][first + 2]);
}

#if SEARCH && !SPLIT

// Written in C, this would become an array with a variable index, which takes all the sums out of their registers.
INLINE int4 pick_if_equal(int one, int other, int4 picked, int4 otherwise)
{
    int x = otherwise.x, y = otherwise.y, z = otherwise.z, w = otherwise.w;
    __asm__("{ .reg .pred same; setp.eq.s32 same, %4, %5; selp.b32 %0, %6, %0, same; selp.b32 %1, %7, %1, same;"
            " selp.b32 %2, %8, %2, same; selp.b32 %3, %9, %3, same; }"
            : "+r"(x), "+r"(y), "+r"(z), "+r"(w)
            : "r"(one), "r"(other), "r"(picked.x), "r"(picked.y), "r"(picked.z), "r"(picked.w));
    return (int4)(x, y, z, w);
}

// Few rows of a search have a candidate. So all are tested without a branch, and one loop then visits those that do.
#define EMIT_LANE_SUMS(sums, lane, row_terms, columns)                                                              \
    {                                                                                                               \
        uint passed = 0;                                                                                            \
        _Pragma("unroll") for (int index = 0; index < LANE_ROWS; index++)                                           \
            if (may_pass(row_terms[LANE_ROW(lane, index)], &columns, row_of_sums(sums, index)))                     \
                passed |= 1u << index;                                                                              \
        while (passed) {                                                                                            \
            const int chosen = 31 - clz(passed), row = LANE_ROW(lane, chosen);                                      \
            int4 chosen_sums = 0;                                                                                   \
            _Pragma("unroll") for (int index = 0; index < LANE_ROWS; index++)                                       \
                chosen_sums = pick_if_equal(index, chosen, row_of_sums(sums, index), chosen_sums);                  \
            EMIT(row, row_terms[row], columns, chosen_sums);                                                        \
            passed ^= 1u << chosen;                                                                                 \
        }                                                                                                           \
    }

#else

#define EMIT_LANE_SUMS(sums, lane, row_terms, columns)                                     \
    _Pragma("unroll") for (int index = 0; index < LANE_ROWS; index++) {                    \
        const int row = LANE_ROW(lane, index);                                             \
        if (row < tile.rows) EMIT(row, row_terms[row], columns, row_of_sums(sums, index)); \
    }

#endif
