// Where a kernel finds the 16 depths of a column that packed_layout.cl gives to a lane.
// Build options: B_IN_ROWS (0 or 1).
//
// B is packed, or in a search it may lie in rows: each column is then a vector of the corpus, with the alignment of
// a row of A. Columns and panels past the edge repeat the last one, which keeps tests out of the inner loops.

#if B_IN_ROWS

typedef struct {
    __global const uint4 *start;
    long column_step;
    int last_column, depth_limit;
} Panel;

INLINE Panel tile_panel(const Product *product, const Tile *tile, __global const uint4 *b, int index)
{
    const long first_column = min(tile->column + index * PANEL_COLUMNS, product->n - 1);
    Panel panel;
    panel.start = b + (product->b_start + first_column * product->b_row_step + tile->first_block * BLOCK_DEPTH) / 16;
    panel.column_step = product->b_row_step / 16;
    panel.last_column = product->n - 1 - first_column;
    panel.depth_limit = tile_depth(product, tile);
    return panel;
}

INLINE __global const uint4 *locate_vector(const Panel *panel, int block, int piece, int lane)
{
    const int column = min(lane_column(lane) + piece, panel->last_column);
    const int depth = block * BLOCK_DEPTH + lane_depth(lane);
    return panel->start + column * panel->column_step + (depth < panel->depth_limit ? depth / 16 : 0);
}

// Past the end of a column its first vector comes again, so A must be zero there.
#define PAD_A(words, is_inside) ((is_inside) ? (words) : (uint4)0)

#else

typedef struct {
    __global const uint4 *start;
} Panel;

INLINE Panel tile_panel(const Product *product, const Tile *tile, __global const uint4 *b, int index)
{
    const long number = min(tile->column / PANEL_COLUMNS + index, (product->n - 1) / PANEL_COLUMNS);
    Panel panel;
    panel.start = b + panel_start(tile->batch.b_matrix, number, product->n, product->k)
                  + tile->first_block * BLOCK_VECTORS;
    return panel;
}

INLINE __global const uint4 *locate_vector(const Panel *panel, int block, int piece, int lane)
{
    return panel->start + lane_vector(lane) + block * BLOCK_VECTORS + piece * LANES;
}

// Past the end of a column B is zero, so any part of A will do.
#define PAD_A(words, is_inside) (words)

#endif
