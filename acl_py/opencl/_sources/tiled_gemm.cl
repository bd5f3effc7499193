// The product for any device: a 64 x 64 tile a work group, 8 rows x 4 columns a work item.
//
// Most devices multiply floats at least twice as fast as integers. A run of 256 products of bytes stays
// below 2^24, where floats are exact, so each run is summed in floats and then moved to integers.

#define TILE_ROWS 64
#define TILE_COLUMNS 64
#define ITEMS 128
#define ITEM_ROWS 8
#define EXACT_BLOCKS (256 / BLOCK_DEPTH)
// Local memory holds half a block at a time: 8 of each lane's 16 depths.
#define STEP_DEPTH (BLOCK_DEPTH / 2)

INLINE void store_depths(__local float4 *first, float4 w, float4 x, float4 y, float4 z, int step)
{
    first[0] = (float4)(w.x, x.x, y.x, z.x);
    first[step] = (float4)(w.y, x.y, y.y, z.y);
    first[2 * step] = (float4)(w.z, x.z, y.z, z.z);
    first[3 * step] = (float4)(w.w, x.w, y.w, z.w);
}

#define A_FLOATS(word) convert_float4(A_BYTES(word))
#define B_FLOATS(word) convert_float4(B_BYTES(word))

__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
void tiled_gemm(PRODUCT_ARGUMENTS)
{
    __local float4 a_tile[STEP_DEPTH][TILE_ROWS / 4], b_tile[STEP_DEPTH][TILE_COLUMNS / 4];
    const Tile tile = locate_tile(&product, tables, TILE_ROWS, TILE_COLUMNS, product.splits);
    const int item = get_local_id(0), depth_limit = tile_depth(&product, &tile);
    const int quad = item % 16, octet = item / 16;

    // Each item fetches one word from each of 4 rows of A and 4 columns of B.
    const int quarter = octet / 2, word = octet % 2;
    __global const uchar *rows[4];
#pragma unroll
    for (int row = 0; row < 4; row++) rows[row] = tile_row(&product, &tile, a, 4 * quad + row);
    __global const uint2 *panel =
        (__global const uint2 *)(tile_panel(&product, &tile, b, quad / 8) + quad % 8 * 4 + quarter) + word;

    int4 sums[ITEM_ROWS];
#pragma unroll
    for (int row = 0; row < ITEM_ROWS; row++) sums[row] = 0;

    for (int first_step = 0; first_step < 2 * tile.blocks; first_step += 2 * EXACT_BLOCKS) {
        float4 run[ITEM_ROWS];
#pragma unroll
        for (int row = 0; row < ITEM_ROWS; row++) run[row] = 0;

        for (int step = first_step; step < min(first_step + 2 * EXACT_BLOCKS, 2 * tile.blocks); step++) {
            // Past the end of a row B is zero, so any part of A will do.
            const int depth = step / 2 * BLOCK_DEPTH + lane_depth(quarter) + 8 * (step % 2) + 4 * word;
            uint words[4];
#pragma unroll
            for (int row = 0; row < 4; row++)
                words[row] = *(__global const uint *)(rows[row] + (depth < depth_limit ? depth : 0));
            const uint2 left = panel[step * BLOCK_VECTORS], right = panel[step * BLOCK_VECTORS + 2 * LANES];

            barrier(CLK_LOCAL_MEM_FENCE);
            store_depths(&a_tile[4 * octet][quad], A_FLOATS(words[0]), A_FLOATS(words[1]), A_FLOATS(words[2]),
                         A_FLOATS(words[3]), TILE_ROWS / 4);
            store_depths(&b_tile[4 * octet][quad], B_FLOATS(left.x), B_FLOATS(left.y), B_FLOATS(right.x),
                         B_FLOATS(right.y), TILE_COLUMNS / 4);
            barrier(CLK_LOCAL_MEM_FENCE);

#pragma unroll 8
            for (int index = 0; index < STEP_DEPTH; index++) {
                const float4 top = a_tile[index][2 * octet], bottom = a_tile[index][2 * octet + 1];
                const float4 columns = b_tile[index][quad];
                run[0] += top.x * columns;
                run[1] += top.y * columns;
                run[2] += top.z * columns;
                run[3] += top.w * columns;
                run[4] += bottom.x * columns;
                run[5] += bottom.y * columns;
                run[6] += bottom.z * columns;
                run[7] += bottom.w * columns;
            }
        }
#pragma unroll
        for (int row = 0; row < ITEM_ROWS; row++) sums[row] += convert_int4(run[row]);
    }

    const ColumnTerms columns = read_column_terms(&product, &tile, tables, column_sums, out, 4 * quad);
    for (int own_row = 0; own_row < ITEM_ROWS; own_row++) {
        const int row = ITEM_ROWS * octet + own_row;
        if (row < tile.rows && columns.count > 0)
            EMIT(row, read_row_terms(&product, &tile, tables, row_sums, row), columns, sums[own_row]);
    }
}
