// The sink that writes a result, four neighbouring columns at a time: zero points, bias, output stage, store.
// Build options: OUT (the element type written), STAGE (one of those below), CHECKED_BITS (0, 32 or 64),
// ACCUMULATE (0 or 1).

#define NO_STAGE 0
#define DEQUANTIZE 1
#define DEQUANTIZE_CURVE 2
#define REQUANTIZE_ONNX 3
#define REQUANTIZE_GEMMLOWP 4
#define REQUANTIZE_TWICE_UP 5
#define REQUANTIZE_RUY 6

#define OUT4 JOIN(OUT, 4)
#define SINK_ARGUMENTS                                                                  \
    __global const long *restrict row_sums, __global const long *restrict column_sums,  \
    __global OUT *restrict out, __global int *restrict overflowed

typedef struct {
    TERM zero_point, sum;
    float scale;
} RowTerms;

typedef struct {
    TERM4 zero_point, centred_sum, bias;
    int4 scale, shift, stage_offset;
    __global const long *curve;
    long first, out_index;
    int count;  // of the 4, how many are inside the result
    bool is_vector;
} ColumnTerms;

INLINE bool has_any_column(const ColumnTerms *columns) { return columns->count > 0; }

INLINE long read_parameter(Parameter parameter, __global const long *tables, long batch, long index)
{
    if (parameter.batch_step == 0 && parameter.step == 0) return parameter.start;
    return tables[parameter.start + batch * parameter.batch_step + index * parameter.step];
}

INLINE long4 gather(__global const long *values, long4 index)
{
    return (long4)(values[index.x], values[index.y], values[index.z], values[index.w]);
}

INLINE long4 read_parameter4(Parameter parameter, __global const long *tables, long batch, long4 index)
{
    if (parameter.batch_step == 0 && parameter.step == 0) return parameter.start;
    return gather(tables + parameter.start + batch * parameter.batch_step, index * parameter.step);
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

INLINE void add_to_row_sum(RowTerms *terms, int part) { terms->sum += part; }

INLINE ColumnTerms read_column_terms(const Product *product, const Tile *tile, __global const long *tables,
                                     __global const long *column_sums, __global const OUT *out, int column)
{
    const long batch = tile->batch_index;
    const long4 index = min(tile->column + column + (long4)(0, 1, 2, 3), (long4)(product->n - 1));
    const long4 sums = column_sums ? gather(column_sums + tile->batch.b_matrix * product->n, index) : (long4)0;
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
    terms.curve = tables + product->curve.start;
    return terms;
}

#if STAGE == DEQUANTIZE || STAGE == DEQUANTIZE_CURVE

// Comparisons, unlike clamp(), let NaN through.
INLINE float4 at_least(float4 x, float4 low) { return x < low ? low : x; }

INLINE float4 at_most(float4 x, float4 high) { return x > high ? high : x; }

#define CURVE_PIECES 16
#define CURVE_TERMS 5

INLINE float4 look_up(__global const long *floats, int4 index)
{
    return as_float4(convert_int4(gather(floats, convert_long4(index))));
}

// _curves.py has the tables, and docs/arithmetic.md the order of these operations.
INLINE float4 apply_curve(__global const long *curve, float4 x)
{
    const float4 limit = look_up(curve, 0), slope = look_up(curve, 1), bend = look_up(curve, 2);
    const float4 size = at_most(fabs(x), limit);
    const int4 piece = as_int4(fma(size, fma(size, bend, slope), (float4)0x1.8p23f)) & (CURVE_PIECES - 1);
    float4 tail = look_up(curve + 3, piece);
#pragma unroll
    for (int term = 1; term < CURVE_TERMS; term++)
        tail = fma(tail, size, look_up(curve + 3 + term * CURVE_PIECES, piece));
    // Mesa's fma drops a zero addend, and with it the sign of a zero result.
    const float4 ramp = at_least(x, 0), result = fma(-size, tail, ramp);
    return as_int4(ramp) == 0 && (size == 0 || tail == 0) ? (float4)0 : result;
}

INLINE OUT4 apply_stage(const Product *product, TOTAL4 total, RowTerms row, const ColumnTerms *columns)
{
#pragma OPENCL FP_CONTRACT OFF
    const float4 sum = convert_float4_rte(total), scale = row.scale * as_float4(columns->scale);
    // Finite scales can have an infinite product, which must not make NaN of 0.
    const float4 scaled = sum == 0 ? copysign((float4)0, scale) : sum * scale;
    const float4 value = scaled + as_float4(columns->stage_offset);
    if (STAGE == DEQUANTIZE_CURVE) return apply_curve(columns->curve, value);
    return at_most(at_least(value, as_float((int)product->low)), as_float((int)product->high));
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
#elif STAGE == REQUANTIZE_TWICE_UP
    const long4 high = (scaled + (1L << 30)) >> 31;
    const int4 rounded = convert_int4((high + ((long4)1 << convert_long4(right) >> 1)) >> convert_long4(right));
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

INLINE OUT4 load_results(__global const OUT *first, long step, const ColumnTerms *columns)
{
    if (columns->is_vector) return *(__global const OUT4 *)first;
    const int4 index = min((int4)(0, 1, 2, 3), columns->count - 1);
    return (OUT4)(first[0], first[index.y * step], first[index.z * step], first[index.w * step]);
}

#if CHECKED_BITS

// Adds with wrapping, and counts in `laps` how often it wrapped upward, less how often downward.
INLINE long4 add_counting(long4 x, long4 y, long4 *laps)
{
    const long4 sum = as_long4(as_ulong4(x) + as_ulong4(y));
    *laps += ((x ^ sum) & (y ^ sum)) >> 63 & (y >> 63 | 1);
    return sum;
}

// `earlier` holds the bits of what was in `out`.
INLINE bool overflows(long4 sum, long4 bias, long4 earlier, int count)
{
    long4 laps = 0;
    if (CHECKED_BITS == 32) earlier = earlier << 32 >> 32;
    const long4 total = add_counting(add_counting(sum, bias, &laps), earlier, &laps);
    if (CHECKED_BITS == 32) laps |= total >> 31 ^ total >> 63;
    return laps.x || (count > 1 && laps.y) || (count > 2 && laps.z) || (count > 3 && laps.w);
}

#endif

INLINE void store_results(const Product *product, __global OUT *out, __global int *overflowed, int row,
                          RowTerms row_terms, const ColumnTerms *columns, TERM4 raw)
{
    const TERM4 sum = raw - row_terms.zero_point * columns->centred_sum - row_terms.sum * columns->zero_point;
    OUT4 results = apply_stage(product, REINTERPRET(TOTAL4, sum + columns->bias), row_terms, columns);

    const long step = product->out_column_step;
    out += columns->out_index + row * product->out_row_step;
    const OUT4 earlier = ACCUMULATE ? load_results(out, step, columns) : (OUT4)0;
    if (ACCUMULATE) results += earlier;
#if CHECKED_BITS
    if (overflows(as_long4(sum), as_long4(columns->bias), as_long4(convert_ulong4(earlier)), columns->count))
        atomic_or(overflowed, 1);
#endif
    if (columns->is_vector) {
        *(__global OUT4 *)out = results;
    } else {
        out[0] = results.x;
        if (columns->count > 1) out[step] = results.y;
        if (columns->count > 2) out[2 * step] = results.z;
        if (columns->count > 3) out[3 * step] = results.w;
    }
}

#define READ_ROW_TERMS(row) read_row_terms(&product, &tile, tables, row_sums, row)
#define READ_COLUMN_TERMS(column) read_column_terms(&product, &tile, tables, column_sums, out, column)
#define FINISH(row, row_terms, columns, totals) \
    store_results(&product, out, overflowed, row, row_terms, &(columns), totals)
