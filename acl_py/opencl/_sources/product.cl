// What the product kernels share: their arguments, and which tile a work group takes.
// Build options (0 or 1 each): A_SIGNED, B_SIGNED, WIDE (totals have 64 bits), SPLIT (the sums are partial), SEARCH.
//
// A kernel hands its sums to a sink, four columns of a row at a time. The sink is output.cl, which writes a result,
// or in a search sift.cl. Each defines SINK_ARGUMENTS, RowTerms, ColumnTerms, has_any_column and add_to_row_sum,
// and three macros that name the kernel's own arguments and its `tile`:
//
//     READ_ROW_TERMS(row)    READ_COLUMN_TERMS(column)    FINISH(row, row_terms, columns, totals)

#define JOIN_EXPANDED(first, second) first##second
#define JOIN(first, second) JOIN_EXPANDED(first, second)
#define CONVERT(type, value) JOIN(convert_, type)(value)
#define REINTERPRET(type, value) JOIN(as_, type)(value)

// Terms are unsigned because they may wrap on the way to a total that fits.
#if WIDE
#define TERM ulong
#define TOTAL long
#else
#define TERM uint
#define TOTAL int
#endif
#define TERM4 JOIN(TERM, 4)
#define TOTAL4 JOIN(TOTAL, 4)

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
    long splits, split_blocks;                      // K is cut into `splits` runs of an even number of blocks
    long sums_rows;                                 // whether the kernel is to sum A's rows as it reads them
#if SEARCH
    long b_start, b_row_step;                       // as A's, if B lies in rows
    long first_turn, turns, stripe_step;            // which stripes of columns this launch takes
#else
    long out_start, out_row_step, out_column_step;  // elements
    long low, high;                                 // the stage's limits
    Parameter a_zero_point, row_scale;
    Parameter b_zero_point, bias, column_scale, shift, stage_offset;
    Parameter curve;
#endif
} Product;

// With several batches, `tables` starts with one of these for each. The parameters' values follow.
typedef struct {
    long a_offset, a_matrix, b_matrix, out_offset;
} Batch;

#define PRODUCT_ARGUMENTS                                                                                      \
    __global const uchar *restrict a, __global const uint4 *restrict b, __global const long *restrict tables,  \
    __global int *restrict partial_sums, SINK_ARGUMENTS, const Product product

typedef struct {
    long batch_index, split, row, column, first_block;
    int rows, blocks;
    Batch batch;
} Tile;

#if SEARCH

// A search takes the columns in stripes, a few of them in each launch. Turn t goes to stripe t * stripe_step, modulo
// their number. The last stripe may have whole tiles beyond the edge.
#define STRIPE_COLUMNS 256

INLINE long columns_taken(const Product *product) { return product->turns * STRIPE_COLUMNS; }

INLINE long place_column(const Product *product, ulong taken)
{
    const ulong turn = product->first_turn + taken / STRIPE_COLUMNS;
    const ulong stripe = turn * product->stripe_step % divide_up(product->n, STRIPE_COLUMNS);
    return stripe * STRIPE_COLUMNS + taken % STRIPE_COLUMNS;
}

#else

INLINE long columns_taken(const Product *product) { return product->n; }

INLINE long place_column(const Product *product, long taken) { return taken; }

#endif

// Work groups that run together sweep a band of this many tile rows, so that they share operands in cache.
#define BAND_TILES 16

INLINE Tile locate_tile(const Product *product, __global const long *tables, uint number, int rows, int columns,
                        uint splits)
{
    const uint tiles_down = divide_up(product->m, rows), tiles_across = divide_up(columns_taken(product), columns);
    const uint layer = number / (tiles_down * tiles_across), index = number % (tiles_down * tiles_across);
    const uint band_top = index / tiles_across / BAND_TILES * BAND_TILES;
    const uint band_height = min((uint)BAND_TILES, tiles_down - band_top);
    const uint in_band = index - band_top * tiles_across;

    Tile tile;
    tile.batch_index = layer / splits;
    tile.split = layer % splits;
    tile.row = (long)(band_top + in_band % band_height) * rows;
    tile.column = place_column(product, (long)(in_band / band_height) * columns);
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

// Rows past the edge repeat the last one, which keeps tests out of the inner loops.
INLINE __global const uchar *tile_row(const Product *product, const Tile *tile, __global const uchar *a, int row)
{
    return a + product->a_start + tile->batch.a_offset + tile->first_block * BLOCK_DEPTH
           + (tile->row + min(row, tile->rows - 1)) * product->a_row_step;
}

// How far the tile may read along a row of A.
INLINE int tile_depth(const Product *product, const Tile *tile)
{
    return min((long)tile->blocks * BLOCK_DEPTH, product->k - tile->first_block * BLOCK_DEPTH);
}

// Partial sums are laid out as [batch][split][row][N rounded up to 4].
INLINE __global int4 *locate_partial_sums(const Product *product, const Tile *tile, __global int *partial_sums,
                                          long split, int row, long column)
{
    const long line = (tile->batch_index * product->splits + split) * product->m + tile->row + row;
    return (__global int4 *)partial_sums + line * divide_up(product->n, 4) + column / 4;
}

// How a product kernel hands over its sums. Partial ones wait for join_splits.cl.
#if SPLIT
#define EMIT(row, row_terms, columns, sums) \
    *locate_partial_sums(&product, &tile, partial_sums, tile.split, row, (columns).first) = (sums)
#else
#define EMIT(row, row_terms, columns, sums) FINISH(row, row_terms, columns, CONVERT(TERM4, sums))
#endif
