// The sum of the squares of each column of B. A team of 32 lanes takes one panel. A_SIGNED must equal B_SIGNED.

KERNEL sum_squares(__global const uint4 *restrict b, __global long *restrict squares, const Product product)
{
    __local long lane_sums[ITEMS][PIECES];
    const int item = get_local_id(0), lane = item % LANES;
    const Tile tile = locate_tile(&product, 0, get_group_id(0), 1, ITEMS, 1);
    const Panel panel = tile_panel(&product, &tile, b, item / LANES);

    long sums[PIECES] = {0, 0, 0, 0};
    for (int block = 0; (long)block * BLOCK_DEPTH + lane_depth(lane) < product.k; block++) {
#pragma unroll
        for (int piece = 0; piece < PIECES; piece++) {
            const uint4 vector = *locate_vector(&panel, block, piece, lane);
            sums[piece] += add_dot16(0, vector, vector);
        }
    }

    for (int piece = 0; piece < PIECES; piece++) lane_sums[item][piece] = sums[piece];
    barrier(CLK_LOCAL_MEM_FENCE);
    long total = 0;
    for (int owner = lane_column(item); owner < lane_column(item) + 4; owner++) total += lane_sums[owner][item % 4];
    if (tile.column + item < product.n) squares[tile.column + item] = total;
}
