// The product for any device: 8 rows x 4 columns a work item, in a tile 64 columns wide.
//
// Local memory holds a step of both operands as cells, 4 neighbouring rows or columns to a vector.

#define ITEM_ROWS 8
#define TILE_COLUMNS 64
#define COLUMN_QUADS (TILE_COLUMNS / 4)
#define TILE_ROWS (ITEMS / COLUMN_QUADS * ITEM_ROWS)
#define ROW_QUADS (TILE_ROWS / 4)

#if DOT

// A cell is a word of 4 depths.
typedef uint4 Cells;
typedef int4 Run;
#define WORD_CELLS 1
#define STEP_WORDS 16
#define RUN_STEPS INT_MAX

INLINE void store_words(__local Cells *first, int quads, uint4 words, bool is_signed) { *first = words; }

INLINE Run add_products(Run run, uint row, Cells columns)
{
    return (int4)(add_dot4(run.x, row, columns.x), add_dot4(run.y, row, columns.y), add_dot4(run.z, row, columns.z),
                  add_dot4(run.w, row, columns.w));
}

#else

// A cell is one depth. Most devices multiply floats at least twice as fast as integers. A run of 256 products
// of bytes stays below 2^24, where floats are exact, so each run is summed in floats and then moved to integers.
typedef float4 Cells;
typedef float4 Run;
#define WORD_CELLS 4
#define STEP_WORDS 8
#define RUN_STEPS (256 / 4 / STEP_WORDS)

INLINE void store_words(__local Cells *first, int quads, uint4 words, bool is_signed)
{
    const float16 values = is_signed ? convert_float16(as_char16(words)) : convert_float16(as_uchar16(words));
    first[0] = values.s048c;
    first[quads] = values.s159d;
    first[2 * quads] = values.s26ae;
    first[3 * quads] = values.s37bf;
}

INLINE Run add_products(Run run, float row, Cells columns) { return run + row * columns; }

#endif

#define STEP_CELLS (STEP_WORDS * WORD_CELLS)
// For a step, each item fetches this many words from each of 4 rows, and from each of 4 columns.
#define A_FETCHES (STEP_WORDS * ROW_QUADS / ITEMS)
#define B_FETCHES (STEP_WORDS * COLUMN_QUADS / ITEMS)

INLINE uint4 fetch_a(__global const uchar **rows, int word, int depth_limit)
{
    const int depth = 4 * word < depth_limit ? 4 * word : 0;
    const uint4 words = (uint4)(*(__global const uint *)(rows[0] + depth), *(__global const uint *)(rows[1] + depth),
                                *(__global const uint *)(rows[2] + depth), *(__global const uint *)(rows[3] + depth));
    return PAD_A(words, 4 * word < depth_limit);
}

INLINE uint4 fetch_b(const Panel *panel, int quad, int word)
{
    const int lane = quad % (PANEL_COLUMNS / 4) * 4 + word / 4 % 4, block = word / (BLOCK_DEPTH / 4);
    uint words[PIECES];
#pragma unroll
    for (int piece = 0; piece < PIECES; piece++)
        words[piece] = ((__global const uint *)locate_vector(panel, block, piece, lane))[word % 4];
    return (uint4)(words[0], words[1], words[2], words[3]);
}

KERNEL tiled_gemm(PRODUCT_ARGUMENTS)
{
    __local Cells a_tile[STEP_CELLS][ROW_QUADS], b_tile[STEP_CELLS][COLUMN_QUADS];
    const Tile tile = locate_tile(&product, tables, get_group_id(0), TILE_ROWS, TILE_COLUMNS, product.splits);
    const int item = get_local_id(0), depth_limit = tile_depth(&product, &tile);
    const int steps = tile.blocks * (BLOCK_DEPTH / 4 / STEP_WORDS);
    const int quad = item % COLUMN_QUADS, octet = item / COLUMN_QUADS;
    const int a_quad = item % ROW_QUADS, a_word = item / ROW_QUADS * A_FETCHES, b_word = octet * B_FETCHES;

    __global const uchar *rows[4];
#pragma unroll
    for (int row = 0; row < 4; row++) rows[row] = tile_row(&product, &tile, a, 4 * a_quad + row);
    const Panel panel = tile_panel(&product, &tile, b, 4 * quad / PANEL_COLUMNS);

    int4 sums[ITEM_ROWS];
#pragma unroll
    for (int row = 0; row < ITEM_ROWS; row++) sums[row] = 0;

    for (int step = 0; step < steps;) {
        Run run[ITEM_ROWS];
#pragma unroll
        for (int row = 0; row < ITEM_ROWS; row++) run[row] = 0;

        for (const int end = step + min(steps - step, RUN_STEPS); step < end; step++) {
            uint4 a_words[A_FETCHES], b_words[B_FETCHES];
#pragma unroll
            for (int index = 0; index < A_FETCHES; index++)
                a_words[index] = fetch_a(rows, step * STEP_WORDS + a_word + index, depth_limit);
#pragma unroll
            for (int index = 0; index < B_FETCHES; index++)
                b_words[index] = fetch_b(&panel, quad, step * STEP_WORDS + b_word + index);

            barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
            for (int index = 0; index < A_FETCHES; index++)
                store_words(&a_tile[(a_word + index) * WORD_CELLS][a_quad], ROW_QUADS, a_words[index], A_SIGNED);
#pragma unroll
            for (int index = 0; index < B_FETCHES; index++)
                store_words(&b_tile[(b_word + index) * WORD_CELLS][quad], COLUMN_QUADS, b_words[index], B_SIGNED);
            barrier(CLK_LOCAL_MEM_FENCE);

#pragma unroll 8
            for (int cell = 0; cell < STEP_CELLS; cell++) {
                const Cells top = a_tile[cell][2 * octet], bottom = a_tile[cell][2 * octet + 1];
                const Cells columns = b_tile[cell][quad];
                run[0] = add_products(run[0], top.x, columns);
                run[1] = add_products(run[1], top.y, columns);
                run[2] = add_products(run[2], top.z, columns);
                run[3] = add_products(run[3], top.w, columns);
                run[4] = add_products(run[4], bottom.x, columns);
                run[5] = add_products(run[5], bottom.y, columns);
                run[6] = add_products(run[6], bottom.z, columns);
                run[7] = add_products(run[7], bottom.w, columns);
            }
        }
#pragma unroll
        for (int row = 0; row < ITEM_ROWS; row++) sums[row] += convert_int4(run[row]);
    }

    const ColumnTerms columns = READ_COLUMN_TERMS(4 * quad);
    for (int own_row = 0; own_row < ITEM_ROWS; own_row++) {
        const int row = ITEM_ROWS * octet + own_row;
        if (row < tile.rows && has_any_column(&columns)) EMIT(row, READ_ROW_TERMS(row), columns, sums[own_row]);
    }
}
