// Adds the partial sums of a product that was split along K, and finishes it.

#define TILE_COLUMNS 128
#define QUADS (TILE_COLUMNS / 4)
#define TILE_ROWS (ITEMS / QUADS)

KERNEL join_splits(PRODUCT_ARGUMENTS)
{
    const Tile tile = locate_tile(&product, tables, get_group_id(0), TILE_ROWS, TILE_COLUMNS, 1);
    const int row = get_local_id(0) / QUADS, column = get_local_id(0) % QUADS * 4;
    if (row >= tile.rows || tile.column + column >= product.n) return;

    const RowTerms row_terms = READ_ROW_TERMS(row);
    const ColumnTerms columns = READ_COLUMN_TERMS(column);
    TERM4 raw = 0;
    for (long split = 0; split < product.splits; split++)
        raw += CONVERT(TERM4, *locate_partial_sums(&product, &tile, partial_sums, split, row, columns.first));
    FINISH(row, row_terms, columns, raw);
}
