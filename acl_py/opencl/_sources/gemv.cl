// One row of A times one panel of B a work group. Its teams of 32 lanes take the blocks in turn.

#define TEAMS (ITEMS / LANES)

KERNEL gemv(PRODUCT_ARGUMENTS)
{
    __local int4 item_sums[ITEMS];
    __local int item_row_sums[ITEMS];
    const Tile tile = locate_tile(&product, tables, get_group_id(0), 1, PANEL_COLUMNS, product.splits);
    const int item = get_local_id(0), lane = item % LANES, depth_limit = tile_depth(&product, &tile);
    __global const uchar *row = tile_row(&product, &tile, a, 0);
    const Panel panel = tile_panel(&product, &tile, b, 0);

    int4 sums = 0;
    int row_sum = 0;
#pragma unroll 2
    for (int block = item / LANES; block < tile.blocks; block += TEAMS) {
        const int depth = block * BLOCK_DEPTH + lane_depth(lane);
        const uint4 x = PAD_A(*(__global const uint4 *)(row + (depth < depth_limit ? depth : 0)), depth < depth_limit);
        sums.x = add_dot16(sums.x, x, load_once(locate_vector(&panel, block, 0, lane)));
        sums.y = add_dot16(sums.y, x, load_once(locate_vector(&panel, block, 1, lane)));
        sums.z = add_dot16(sums.z, x, load_once(locate_vector(&panel, block, 2, lane)));
        sums.w = add_dot16(sums.w, x, load_once(locate_vector(&panel, block, 3, lane)));
        if (product.sums_rows) row_sum = add_dot16(row_sum, x, depth < depth_limit ? ONES : (uint4)0);
    }

    item_sums[item] = sums;
    item_row_sums[item] = row_sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < PANEL_COLUMNS / 4 && tile.column + 4 * item < product.n) {
        RowTerms row_terms = READ_ROW_TERMS(0);
        const ColumnTerms columns = READ_COLUMN_TERMS(4 * item);
        int4 total = 0;
        for (int first = 4 * item; first < ITEMS; first += LANES) {
            total += item_sums[first] + item_sums[first + 1] + item_sums[first + 2] + item_sums[first + 3];
            const int4 parts = vload4(0, item_row_sums + first);
            add_to_row_sum(&row_terms, parts.x + parts.y + parts.z + parts.w);
        }
        EMIT(0, row_terms, columns, total);
    }
}
