// The product on NVIDIA's tensor cores. Each warp takes one panel of B and all the rows of the tile.
// Build options: TILE_ROWS.
//
// Only A, which the warps share, goes through local memory, so 48 KiB of it is enough. A lane's 16 bytes of
// a row of A, and of a column of B, are operands as they stand.

#define WARPS (ITEMS / LANES)
#define ROW_GROUPS (TILE_ROWS / 8)
#define A_BLOCK_VECTORS (TILE_ROWS * BLOCK_DEPTH / 16)
// One stage of two blocks is multiplied while the other is copied.
#define STAGE_BLOCKS 2
#define ROW_VECTORS (STAGE_BLOCKS * BLOCK_DEPTH / 16)
#define ROWS_PER_COPY (ITEMS / ROW_VECTORS)

// Starts copying the tile's part of A, from `first_block` on. Whatever lies outside A becomes zeros.
INLINE void start_stage(__local uint4 *stage, __global const uchar *own_row, long row_step, int rows,
                        int first_block, int depth_limit)
{
    const int first_row = get_local_id(0) / ROW_VECTORS, vector = get_local_id(0) % ROW_VECTORS;
    const int depth = first_block * BLOCK_DEPTH + 16 * vector;
    stage += vector / 4 * A_BLOCK_VECTORS + first_row * 4 + vector % 4;
#pragma unroll
    for (int row = 0; row < TILE_ROWS; row += ROWS_PER_COPY)
        start_copy(stage + row * 4, own_row + row * row_step + depth,
                   first_row + row < rows && depth < depth_limit);
}

INLINE void load_block(uint4 *pieces, const Panel *panel, int block, int blocks, int lane)
{
#pragma unroll
    for (int piece = 0; piece < PIECES; piece++)
        pieces[piece] = load_once(locate_vector(panel, min(block, blocks - 1), piece, lane));
}

INLINE void multiply_block(int sums[2][TILE_ROWS / 2], __local const uint4 *own_vectors, const uint4 *pieces)
{
#pragma unroll
    for (int group = 0; group < ROW_GROUPS; group++) {
        const uint4 x = own_vectors[group * LANES];
        add_warp_product(sums[0] + 4 * group, pieces[0].lo, pieces[2].lo, x.lo);
        add_warp_product(sums[1] + 4 * group, pieces[1].lo, pieces[3].lo, x.lo);
        add_warp_product(sums[0] + 4 * group, pieces[0].hi, pieces[2].hi, x.hi);
        add_warp_product(sums[1] + 4 * group, pieces[1].hi, pieces[3].hi, x.hi);
    }
}

KERNEL tensor_gemm(PRODUCT_ARGUMENTS)
{
    __local uint4 stages[2][STAGE_BLOCKS * A_BLOCK_VECTORS];
    __local RowTerms row_terms[TILE_ROWS];
    const Tile tile = locate_tile(&product, tables, get_group_id(0), TILE_ROWS, WARPS * PANEL_COLUMNS, product.splits);
    const int item = get_local_id(0), warp = item / LANES, lane = item % LANES;
    const int depth_limit = tile_depth(&product, &tile);
    const Panel panel = tile_panel(&product, &tile, b, warp);
    __global const uchar *own_row = tile_row(&product, &tile, a, item / ROW_VECTORS);

    uint4 even_block[PIECES], odd_block[PIECES];
    start_stage(stages[0], own_row, product.a_row_step, tile.rows, 0, depth_limit);
    load_block(even_block, &panel, 0, tile.blocks, lane);
    if (item < TILE_ROWS) row_terms[item] = READ_ROW_TERMS(item);

    int sums[2][TILE_ROWS / 2];
#pragma unroll
    for (int index = 0; index < TILE_ROWS / 2; index++) sums[0][index] = sums[1][index] = 0;

    // A block past the end is zeros in A, so an odd count needs no remainder.
    for (int block = 0, stage = 0; block < tile.blocks; block += STAGE_BLOCKS, stage ^= 1) {
        load_block(odd_block, &panel, block + 1, tile.blocks, lane);
        wait_for_copies();
        barrier(CLK_LOCAL_MEM_FENCE);
        multiply_block(sums, stages[stage] + lane, even_block);
        start_stage(stages[stage ^ 1], own_row, product.a_row_step, tile.rows, block + 2, depth_limit);
        load_block(even_block, &panel, block + 2, tile.blocks, lane);
        hold_loads_in_place();
        multiply_block(sums, stages[stage] + A_BLOCK_VECTORS + lane, odd_block);
    }
    wait_for_copies();

    const int column = warp * PANEL_COLUMNS + lane_column(lane);
    const ColumnTerms columns = READ_COLUMN_TERMS(column);
    if (has_any_column(&columns)) EMIT_LANE_SUMS(sums, lane, row_terms, columns)
}
