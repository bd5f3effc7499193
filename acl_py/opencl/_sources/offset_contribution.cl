// C[m, n] += A_OFFSET * column_sums[n] + B_OFFSET * row_sums[m] + A_OFFSET * B_OFFSET * k, wrapping.
// Offsets are added: each is minus a zero point.
// Build options: A_OFFSET, B_OFFSET (as uint), ITEM_ROWS. Starts and steps are in elements.
//
// A work item takes its elements from one column, so that neighbouring items touch neighbouring addresses
// whatever the width and alignment. `offsets` holds, for each batch, those of C, column_sums and row_sums.

KERNEL offset_contribution(__global uint *restrict c, __global const uint *restrict column_sums,
                           __global const uint *restrict row_sums, __global const long *restrict offsets,
                           long c_start, long row_step, long column_step,
                           long column_sums_start, long column_sums_step,
                           long row_sums_start, long row_sums_step, long batches, long m, long n, long k)
{
    const long strips = (m + ITEM_ROWS - 1) / ITEM_ROWS;
    const long strip = get_global_id(0) / n, column = get_global_id(0) - strip * n;
    const long batch = strip / strips, first_row = (strip - batch * strips) * ITEM_ROWS;
    if (batch >= batches) return;
    const long3 offset = offsets ? vload3(batch, offsets) : (long3)0;
    c += c_start + offset.x + first_row * row_step + column * column_step;

    uint column_term = A_OFFSET * B_OFFSET * (uint)k;
#if A_OFFSET
    column_term += A_OFFSET * column_sums[column_sums_start + offset.y + column * column_sums_step];
#endif

    // All the loads come before any store, so that they are in flight together.
    const int rows = min(m - first_row, (long)ITEM_ROWS);
    uint values[ITEM_ROWS];
#pragma unroll
    for (int row = 0; row < ITEM_ROWS; row++) {
        const int present = min(row, rows - 1);
        values[row] = c[present * row_step] + column_term;
#if B_OFFSET
        values[row] += B_OFFSET * row_sums[row_sums_start + offset.z + (first_row + present) * row_sums_step];
#endif
    }
#pragma unroll
    for (int row = 0; row < ITEM_ROWS; row++)
        if (row < rows) c[row * row_step] = values[row];
}
