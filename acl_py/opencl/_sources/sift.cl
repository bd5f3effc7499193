// The sink of a search: rows are queries, and columns are vectors of the corpus. It stores no sums but the candidates'.
// Build options: MASKED (0 or 1).

#define SINK_ARGUMENTS                                                                                        \
    __global const Bar *restrict bars, __global uint *restrict counts, __global Candidate *restrict lists,    \
    __global const long *restrict squares, __global const float *restrict scales,                             \
    __global const uchar *restrict mask, const Search search

typedef struct {
    float bar;
} RowTerms;

// Hopper's kernel reads these before it multiplies. They stay as they were loaded, so that it need not wait for them.
typedef struct {
    long4 squares;
    float4 scales;
    int4 index, inside, mask;
    long first;
} ColumnTerms;

INLINE bool has_any_column(const ColumnTerms *columns) { return columns->inside.x != 0; }

INLINE RowTerms read_row_terms(const Tile *tile, __global const Bar *bars, int row)
{
    const Bar bar = bars[tile->row + min(row, tile->rows - 1)];
    RowTerms terms;
    terms.bar = tile->column > bar.kth_index ? bar.to_beat : bar.to_tie;
    // Nothing reaches a bar of NaN.
    if (row >= tile->rows) terms.bar = NAN;
    return terms;
}

// A search has no zero points, and so no use for the sums of rows.
INLINE void add_to_row_sum(RowTerms *terms, int part) {}

#define GATHER(type, values, index) \
    (type)((values)[(index).x], (values)[(index).y], (values)[(index).z], (values)[(index).w])

// The 4 columns lie at `offsets` from the first.
INLINE ColumnTerms read_column_terms(const Product *product, const Search *search, __global const long *squares,
                                     __global const float *scales, __global const uchar *mask, long first, int4 offsets)
{
    ColumnTerms terms;
    terms.first = first;
    terms.index = (int)first + offsets;
    terms.inside = terms.index < (int)product->n;
    const long4 index = convert_long4(min(terms.index, (int4)((int)product->n - 1)));
    terms.squares = NEEDS_SQUARES ? GATHER(long4, squares, index) : (long4)0;
    terms.scales = METRIC == SCALED_DOT ? GATHER(float4, scales, search->scale_start + index * search->scale_step)
                                        : (float4)1;
    terms.mask = MASKED ? GATHER(int4, mask, search->mask_start + index * search->mask_step) : (int4)1;
    return terms;
}

// The estimate is NaN for a vector that is masked out, or beyond the edge.
INLINE float4 estimate(const ColumnTerms *columns, TOTAL4 dots)
{
    const float4 squares = convert_float4(columns->squares);
    const float4 factor = METRIC == COSINE ? rsqrt(fmax(squares, 1.0f)) : columns->scales;
    const float4 addend = METRIC == L2 ? -0.5f * squares : (float4)0;
    return convert_float4(dots) * factor + (columns->mask != 0 && columns->inside ? addend : (float4)NAN);
}

// Whether any of the 4 may be a candidate. Of plain dot products, only the largest need be converted.
INLINE bool may_pass(RowTerms row, const ColumnTerms *columns, int4 dots)
{
#if METRIC == DOT_PRODUCT && !MASKED
    return max(max(dots.x, dots.y), max(dots.z, dots.w)) >= row.bar;
#else
    const float4 estimates = estimate(columns, CONVERT(TOTAL4, dots));
    return fmax(fmax(estimates.x, estimates.y), fmax(estimates.z, estimates.w)) >= row.bar;
#endif
}

// `count` goes on beyond the capacity, which tells keep_best.cl that candidates were lost.
INLINE void list_candidates(const Search *search, __global uint *count, __global Candidate *list, RowTerms row,
                            const ColumnTerms *columns, TOTAL4 dots)
{
    const float4 estimates = estimate(columns, dots);
    const bool passes[4] = {estimates.x >= row.bar, estimates.y >= row.bar, estimates.z >= row.bar,
                            estimates.w >= row.bar};
    const uint passed = passes[0] + passes[1] + passes[2] + passes[3];
    if (passed == 0) return;
    uint place = atomic_add(count, passed);
    if (place + passed > search->capacity) return;
    if (passes[0]) list[place++] = (Candidate){dots.x, columns->index.x};
    if (passes[1]) list[place++] = (Candidate){dots.y, columns->index.y};
    if (passes[2]) list[place++] = (Candidate){dots.z, columns->index.z};
    if (passes[3]) list[place++] = (Candidate){dots.w, columns->index.w};
}

#define READ_ROW_TERMS(row) read_row_terms(&tile, bars, row)
#define READ_SPREAD_COLUMN_TERMS(first, offsets) \
    read_column_terms(&product, &search, squares, scales, mask, tile.column + (first), offsets)
#define READ_COLUMN_TERMS(first) READ_SPREAD_COLUMN_TERMS(first, (int4)(0, 1, 2, 3))
#define FINISH(query, row_terms, columns, totals)                                                          \
    list_candidates(&search, counts + tile.row + (query), lists + (tile.row + (query)) * search.capacity,  \
                    row_terms, &(columns), REINTERPRET(TOTAL4, totals))
