// What the product kernels share: their arguments, and which tile a work group takes.
// Build options: A_SIGNED, B_SIGNED (0 or 1), OUT (the element type written).

#define JOIN_EXPANDED(first, second) first##second
#define JOIN(first, second) JOIN_EXPANDED(first, second)
#define INLINE static inline __attribute__((always_inline))

#if A_SIGNED
#define A_BYTES(word) as_char4(word)
#else
#define A_BYTES(word) as_uchar4(word)
#endif

#if B_SIGNED
#define B_BYTES(word) as_char4(word)
#else
#define B_BYTES(word) as_uchar4(word)
#endif

// The instructions' own file defines this.
INLINE int add_dot4(int sum, uint a_word, uint b_word);

INLINE int add_dot16(int sum, uint4 x, uint4 y)
{
    return add_dot4(add_dot4(add_dot4(add_dot4(sum, x.x, y.x), x.y, y.y), x.z, y.z), x.w, y.w);
}

#define ONES ((uint4)0x01010101)

// A zero point, bias or scale. With both steps 0, `start` is the value itself and nothing is uploaded.
// Floats are held as their bits.
typedef struct {
    long start, batch_step, step;
} Parameter;

// The host fills this with 64-bit integers in this order.
typedef struct {
    long batches, b_matrices, m, n, k;
    long a_start, a_row_step;                       // bytes, multiples of 16, not negative
    long out_start, out_row_step, out_column_step;  // elements
    long splits, split_blocks;                      // K is cut into `splits` runs of an even number of blocks
    long sums_rows;                                 // whether the kernel is to sum A's rows as it reads them
    long low, high;                                 // the stage's limits
    Parameter a_zero_point, row_scale;
    Parameter b_zero_point, bias, column_scale, shift, stage_offset;
    Parameter curve;
} Product;

// With several batches, `tables` starts with one of these for each. The parameters' values follow.
typedef struct {
    long a_offset, a_matrix, b_matrix, out_offset;
} Batch;

#define PRODUCT_ARGUMENTS                                                                          \
    __global const uchar *restrict a, __global const uint4 *restrict b,                            \
    __global const long *restrict row_sums, __global const long *restrict column_sums,             \
    __global const long *restrict tables, __global int *restrict partial_sums,                     \
    __global OUT *restrict out, __global int *restrict overflowed, const Product product

typedef struct {
    long batch_index, split, row, column, first_block;
    int rows, blocks;
    Batch batch;
} Tile;

// Work groups that run together sweep a band of this many tile rows, so that they share operands in cache.
#define BAND_TILES 16

INLINE Tile locate_tile(const Product *product, __global const long *tables, uint number, int rows, int columns,
                        uint splits)
{
    const uint tiles_down = divide_up(product->m, rows), tiles_across = divide_up(product->n, columns);
    const uint layer = number / (tiles_down * tiles_across), index = number % (tiles_down * tiles_across);
    const uint band_top = index / tiles_across / BAND_TILES * BAND_TILES;
    const uint band_height = min((uint)BAND_TILES, tiles_down - band_top);
    const uint in_band = index - band_top * tiles_across;

    Tile tile;
    tile.batch_index = layer / splits;
    tile.split = layer % splits;
    tile.row = (long)(band_top + in_band % band_height) * rows;
    tile.column = (long)(in_band / band_height) * columns;
    tile.rows = min((long)rows, product->m - tile.row);
    tile.first_block = tile.split * product->split_blocks;
    tile.blocks = min(product->split_blocks, divide_up(product->k, BLOCK_DEPTH) - tile.first_block);
    const long4 batch = product->batches > 1 ? vload4(tile.batch_index, tables) : (long4)0;
    tile.batch.a_offset = batch.s0;
    tile.batch.a_matrix = batch.s1;
    tile.batch.b_matrix = batch.s2;
    tile.batch.out_offset = batch.s3;
    return tile;
}

// Rows and panels past the edge repeat the last one, which keeps tests out of the inner loops.
INLINE __global const uchar *tile_row(const Product *product, const Tile *tile, __global const uchar *a, int row)
{
    return a + product->a_start + tile->batch.a_offset + tile->first_block * BLOCK_DEPTH
           + (tile->row + min(row, tile->rows - 1)) * product->a_row_step;
}

INLINE __global const uint4 *tile_panel(const Product *product, const Tile *tile, __global const uint4 *b, int panel)
{
    const long index = min(tile->column / PANEL_COLUMNS + panel, (product->n - 1) / PANEL_COLUMNS);
    return b + panel_start(tile->batch.b_matrix, index, product->n, product->k)
           + tile->first_block * BLOCK_VECTORS;
}

// How far the tile may read along a row of A.
INLINE int tile_depth(const Product *product, const Tile *tile)
{
    return min((long)tile->blocks * BLOCK_DEPTH, product->k - tile->first_block * BLOCK_DEPTH);
}
