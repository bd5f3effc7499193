// Copies of the operands in the layouts that the product kernels read. Steps are in bytes.
// Build options: ELEMENT (char or uchar), BOOLEAN (1 if any byte but 0 counts as 1).

uint gather_word(__global const ELEMENT *first, long step, long count, int *sum)
{
    int4 values = 0;
    if (count > 0) values.x = first[0];
    if (count > 1) values.y = first[step];
    if (count > 2) values.z = first[2 * step];
    if (count > 3) values.w = first[3 * step];
    if (BOOLEAN) values = min(values, (int4)1);
    *sum += values.x + values.y + values.z + values.w;
    return as_uint(convert_uchar4(values & 0xff));
}

uint4 gather_vector(__global const ELEMENT *first, long step, long count, int *sum)
{
    uint words[4];
#pragma unroll
    for (int word = 0; word < 4; word++) words[word] = gather_word(first + 4 * word * step, step, count - 4 * word, sum);
    return (uint4)(words[0], words[1], words[2], words[3]);
}

// One work group packs a panel and sums its columns.
KERNEL pack_b(__global const ELEMENT *restrict b, __global const long *restrict matrix_offsets,
              __global uint4 *restrict packed, __global long *restrict column_sums,
              long start, long depth_step, long column_step, long n, long k)
{
    __local long item_sums[ITEMS][4];
    const int item = get_local_id(0), lane = item % LANES;
    const long panels = divide_up(n, PANEL_COLUMNS);
    const long matrix = get_group_id(0) / panels, panel = get_group_id(0) % panels;
    b += start + (matrix_offsets ? matrix_offsets[matrix] : 0);
    packed += panel_start(matrix, panel, n, k) + lane_vector(lane);

    long sums[4] = {0, 0, 0, 0};
    for (long block = item / LANES; block * BLOCK_DEPTH < k; block += ITEMS / LANES) {
#pragma unroll
        for (int piece = 0; piece < PIECES; piece++) {
            const long column = panel * PANEL_COLUMNS + lane_column(lane) + piece;
            const long depth = block * BLOCK_DEPTH + lane_depth(lane);
            int sum = 0;
            packed[block * BLOCK_VECTORS + piece * LANES] = gather_vector(
                b + depth * depth_step + column * column_step, depth_step, column < n ? k - depth : 0, &sum);
            sums[piece] += sum;
        }
    }

    for (int column = 0; column < 4; column++) item_sums[item][column] = sums[column];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < PANEL_COLUMNS && panel * PANEL_COLUMNS + item < n) {
        long total = 0;
        for (int first = item / 4 * 4; first < ITEMS; first += LANES)
            for (int owner = first; owner < first + 4; owner++) total += item_sums[owner][item % 4];
        column_sums[matrix * n + panel * PANEL_COLUMNS + item] = total;
    }
}

// Rows of A, each padded with zeros to a whole number of uint4. One work item writes one.
KERNEL align_a(__global const ELEMENT *restrict a, __global const long *restrict matrix_offsets,
               __global uint4 *restrict aligned,
               long start, long row_step, long depth_step, long matrices, long m, long k)
{
    const long row_vectors = divide_up(k, 16);
    const long row = get_global_id(0) / row_vectors, depth = get_global_id(0) % row_vectors * 16;
    if (row >= matrices * m) return;
    a += start + (matrix_offsets ? matrix_offsets[row / m] : 0) + row % m * row_step;

    int unused_sum = 0;
    aligned[get_global_id(0)] = gather_vector(a + depth * depth_step, depth_step, k - depth, &unused_sum);
}
