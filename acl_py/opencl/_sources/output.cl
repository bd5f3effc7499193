// From raw sums to results, four neighbouring columns at a time: zero points, bias, output stage, store.
// Build options: STAGE (one of those below), CHECKED_BITS (0, 32 or 64), WIDE, ACCUMULATE, SPLIT (0 or 1 each).

#define NO_STAGE 0
#define DEQUANTIZE 1
#define REQUANTIZE_ONNX 2
#define REQUANTIZE_GEMMLOWP 3
#define REQUANTIZE_RUY 4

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
#define OUT4 JOIN(OUT, 4)
#define CONVERT(type, value) JOIN(convert_, type)(value)
#define REINTERPRET(type, value) JOIN(as_, type)(value)

typedef struct {
    TERM zero_point, sum;
    float scale;
} RowTerms;

typedef struct {
    TERM4 zero_point, centred_sum, bias;
    int4 scale, shift, stage_offset;
    long first, out_index;
    int count;  // of the 4, how many are inside the result
    bool is_vector;
} ColumnTerms;

INLINE long read_parameter(Parameter parameter, __global const long *tables, long batch, long index)
{
    if (parameter.batch_step == 0 && parameter.step == 0) return parameter.start;
    return tables[parameter.start + batch * parameter.batch_step + index * parameter.step];
}

INLINE long4 read_parameter4(Parameter parameter, __global const long *tables, long batch, long4 index)
{
    if (parameter.batch_step == 0 && parameter.step == 0) return parameter.start;
    tables += parameter.start + batch * parameter.batch_step;
    index *= parameter.step;
    return (long4)(tables[index.x], tables[index.y], tables[index.z], tables[index.w]);
}

INLINE RowTerms read_row_terms(const Product *product, const Tile *tile, __global const long *tables,
                               __global const long *row_sums, int row)
{
    const long index = tile->row + min(row, tile->rows - 1);
    RowTerms terms;
    terms.zero_point = read_parameter(product->a_zero_point, tables, tile->batch_index, index);
    terms.sum = row_sums ? row_sums[tile->batch.a_matrix * product->m + index] : 0;
    terms.scale = as_float((int)read_parameter(product->row_scale, tables, tile->batch_index, index));
    return terms;
}

INLINE ColumnTerms read_column_terms(const Product *product, const Tile *tile, __global const long *tables,
                                     __global const long *column_sums, __global const OUT *out, int column)
{
    const long batch = tile->batch_index;
    const long4 index = min(tile->column + column + (long4)(0, 1, 2, 3), (long4)(product->n - 1));
    __global const long *own_sums = column_sums + tile->batch.b_matrix * product->n;
    const long4 sums = (long4)(own_sums[index.x], own_sums[index.y], own_sums[index.z], own_sums[index.w]);
    const long4 zero_point = read_parameter4(product->b_zero_point, tables, batch, index);

    ColumnTerms terms;
    terms.first = tile->column + column;
    terms.count = clamp(product->n - terms.first, 0L, 4L);
    terms.out_index = product->out_start + tile->batch.out_offset + tile->row * product->out_row_step
                      + terms.first * product->out_column_step;
    terms.is_vector = terms.count == 4 && product->out_column_step == 1 && product->out_row_step % 4 == 0
                      && (size_t)(out + terms.out_index) % sizeof(OUT4) == 0;
    terms.zero_point = CONVERT(TERM4, zero_point);
    terms.centred_sum = CONVERT(TERM4, sums - product->k * zero_point);
    terms.bias = CONVERT(TERM4, read_parameter4(product->bias, tables, batch, index));
    terms.scale = convert_int4(read_parameter4(product->column_scale, tables, batch, index));
    terms.shift = convert_int4(read_parameter4(product->shift, tables, batch, index));
    terms.stage_offset = convert_int4(read_parameter4(product->stage_offset, tables, batch, index));
    return terms;
}

#if STAGE == DEQUANTIZE

INLINE OUT4 apply_stage(const Product *product, TOTAL4 total, RowTerms row, const ColumnTerms *columns)
{
#pragma OPENCL FP_CONTRACT OFF
    const float4 scaled = convert_float4_rte(total) * (row.scale * as_float4(columns->scale));
    const float4 value = scaled + as_float4(columns->stage_offset);
    // Comparisons, unlike clamp(), let NaN through.
    const float4 low = as_float((int)product->low), high = as_float((int)product->high);
    const float4 raised = value < low ? low : value;
    return raised > high ? high : raised;
}

#elif STAGE != NO_STAGE

// Large enough to saturate every output type, small enough that adding a zero point cannot overflow.
#define SATURATED (1 << 20)

INLINE int4 scale_and_round(int4 x, const ColumnTerms *columns)
{
#if STAGE == REQUANTIZE_ONNX
    const float4 scaled = convert_float4_rte(x) * as_float4(columns->scale);
    return convert_int4_rte(clamp(scaled, (float4)-SATURATED, (float4)SATURATED));
#else
    const int4 left = clamp(-columns->shift, (int4)0, (int4)31), right = clamp(columns->shift, (int4)0, (int4)31);
    const int4 multiplier = columns->shift > 31 ? (int4)0 : columns->scale;
    const int4 shifted = x > ((int4)INT_MAX >> left) ? (int4)INT_MAX : max(x, (int4)INT_MIN >> left) << left;
    const long4 scaled = convert_long4(shifted) * convert_long4(multiplier);
#if STAGE == REQUANTIZE_GEMMLOWP
    const int4 high = convert_int4((scaled + (1L << 30)) >> 31);
    const int4 size = as_int4((abs(high) + ((uint4)1 << as_uint4(right) >> 1)) >> as_uint4(right));
    const int4 rounded = high < 0 ? -size : size;
#else
    const long4 half_unit = (long4)(1L << 30) << convert_long4(right);
    const int4 rounded = convert_int4((scaled + half_unit) >> convert_long4(31 + right));
#endif
    return clamp(rounded, (int4)-SATURATED, (int4)SATURATED);
#endif
}

INLINE OUT4 apply_stage(const Product *product, TOTAL4 total, RowTerms row, const ColumnTerms *columns)
{
    const int4 value = scale_and_round(convert_int4(total), columns) + columns->stage_offset;
    return CONVERT(OUT4, clamp(value, (int4)(int)product->low, (int4)(int)product->high));
}

#else

// OUT is unsigned here, so that accumulating wraps.
INLINE OUT4 apply_stage(const Product *product, TOTAL4 total, RowTerms row, const ColumnTerms *columns)
{
    return CONVERT(OUT4, total);
}

#endif

#if ACCUMULATE
#define WRITE +=
#else
#define WRITE =
#endif

INLINE void store_results(const Product *product, __global OUT *out, __global int *overflowed, int row,
                          RowTerms row_terms, const ColumnTerms *columns, TERM4 raw)
{
    const TERM4 sum = raw - row_terms.zero_point * columns->centred_sum - row_terms.sum * columns->zero_point;
    const TOTAL4 total = REINTERPRET(TOTAL4, sum + columns->bias);
#if CHECKED_BITS
    const long4 wrapped = ((as_long4(sum) ^ total) & (as_long4(columns->bias) ^ total)) < 0;
    const long4 too_large = CHECKED_BITS == 32 ? total < INT_MIN || total > INT_MAX : wrapped;
    if (any(too_large && (long4)(0, 1, 2, 3) < (long)columns->count)) atomic_or(overflowed, 1);
#endif
    const OUT4 results = apply_stage(product, total, row_terms, columns);

    const long step = product->out_column_step;
    out += columns->out_index + row * product->out_row_step;
    if (columns->is_vector) {
        *(__global OUT4 *)out WRITE results;
    } else {
        out[0] WRITE results.x;
        if (columns->count > 1) out[step] WRITE results.y;
        if (columns->count > 2) out[2 * step] WRITE results.z;
        if (columns->count > 3) out[3 * step] WRITE results.w;
    }
}

// Partial sums are laid out as [batch][split][row][N rounded up to 4].
INLINE __global int4 *locate_partial_sums(const Product *product, const Tile *tile, __global int *partial_sums,
                                          long split, int row, long column)
{
    const long line = (tile->batch_index * product->splits + split) * product->m + tile->row + row;
    return (__global int4 *)partial_sums + line * divide_up(product->n, 4) + column / 4;
}

// How a product kernel hands over its sums. It names the kernel's own arguments and its `tile`.
#if SPLIT
#define EMIT(row, row_terms, columns, sums) \
    *locate_partial_sums(&product, &tile, partial_sums, tile.split, row, (columns).first) = (sums)
#else
#define EMIT(row, row_terms, columns, sums) \
    store_results(&product, out, overflowed, row, row_terms, &(columns), CONVERT(TERM4, sums))
#endif
