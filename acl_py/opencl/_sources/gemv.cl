// One row of A times one panel of B a work group. Its teams of 32 lanes take the blocks in turn.
// Build options: ITEMS.

#define TEAMS (ITEMS / LANES)

__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
void gemv(PRODUCT_ARGUMENTS)
{
    __local int4 item_sums[ITEMS];
    const Tile tile = locate_tile(&product, tables, 1, PANEL_COLUMNS, product.splits);
    const int item = get_local_id(0), lane = item % LANES, depth_limit = tile_depth(&product, &tile);
    __global const uchar *row = tile_row(&product, &tile, a, 0);
    __global const uint4 *panel = tile_panel(&product, &tile, b, 0) + lane;

    int4 sums = 0;
#pragma unroll 2
    for (int block = item / LANES; block < tile.blocks; block += TEAMS) {
        // Past the end of the row B is zero, so any part of A will do.
        const int depth = block * BLOCK_DEPTH + lane_depth(lane);
        const uint4 x = *(__global const uint4 *)(row + (depth < depth_limit ? depth : 0));
#pragma unroll
        for (int side = 0; side < 2; side++) {
            const uint2 words = side ? x.hi : x.lo;
            const uint4 left = load_once(panel + block * BLOCK_VECTORS + 2 * side * LANES);
            const uint4 right = load_once(panel + block * BLOCK_VECTORS + (2 * side + 1) * LANES);
            sums.x = add_dot4(add_dot4(sums.x, words.x, left.x), words.y, left.z);
            sums.y = add_dot4(add_dot4(sums.y, words.x, left.y), words.y, left.w);
            sums.z = add_dot4(add_dot4(sums.z, words.x, right.x), words.y, right.z);
            sums.w = add_dot4(add_dot4(sums.w, words.x, right.y), words.y, right.w);
        }
    }

    item_sums[item] = sums;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < PANEL_COLUMNS / 4 && tile.column + 4 * item < product.n) {
        const RowTerms row_terms = read_row_terms(&product, &tile, tables, row_sums, 0);
        const ColumnTerms columns = read_column_terms(&product, &tile, tables, column_sums, out, 4 * item);
        int4 total = 0;
        for (int first = 4 * item; first < ITEMS; first += LANES)
            total += item_sums[first] + item_sums[first + 1] + item_sums[first + 2] + item_sums[first + 3];
        EMIT(0, row_terms, columns, total);
    }
}
