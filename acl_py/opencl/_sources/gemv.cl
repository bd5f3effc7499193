// One row of A times one panel of B a work group. Its teams of 32 lanes take the blocks in turn.

#define TEAMS (ITEMS / LANES)

KERNEL gemv(PRODUCT_ARGUMENTS)
{
    __local int4 item_sums[ITEMS];
    __local int item_row_sums[ITEMS];
    const Tile tile = locate_tile(&product, tables, get_group_id(0), 1, PANEL_COLUMNS, product.splits);
    const int item = get_local_id(0), lane = item % LANES, depth_limit = tile_depth(&product, &tile);
    __global const uchar *row = tile_row(&product, &tile, a, 0);
    __global const uint4 *panel = tile_panel(&product, &tile, b, 0) + lane_vector(lane);

    int4 sums = 0;
    int row_sum = 0;
#pragma unroll 2
    for (int block = item / LANES; block < tile.blocks; block += TEAMS) {
        // Past the end of the row B is zero, so any part of A will do.
        const int depth = block * BLOCK_DEPTH + lane_depth(lane);
        const uint4 x = *(__global const uint4 *)(row + (depth < depth_limit ? depth : 0));
        __global const uint4 *pieces = panel + block * BLOCK_VECTORS;
        sums.x = add_dot16(sums.x, x, load_once(pieces));
        sums.y = add_dot16(sums.y, x, load_once(pieces + LANES));
        sums.z = add_dot16(sums.z, x, load_once(pieces + 2 * LANES));
        sums.w = add_dot16(sums.w, x, load_once(pieces + 3 * LANES));
        if (product.sums_rows) row_sum = add_dot16(row_sum, x, depth < depth_limit ? ONES : (uint4)0);
    }

    item_sums[item] = sums;
    item_row_sums[item] = row_sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < PANEL_COLUMNS / 4 && tile.column + 4 * item < product.n) {
        RowTerms row_terms = read_row_terms(&product, &tile, tables, row_sums, 0);
        const ColumnTerms columns = read_column_terms(&product, &tile, tables, column_sums, out, 4 * item);
        int4 total = 0;
        for (int first = 4 * item; first < ITEMS; first += LANES) {
            total += item_sums[first] + item_sums[first + 1] + item_sums[first + 2] + item_sums[first + 3];
            const int4 parts = vload4(0, item_row_sums + first);
            row_terms.sum += parts.x + parts.y + parts.z + parts.w;
        }
        EMIT(0, row_terms, columns, total);
    }
}
