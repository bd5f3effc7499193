/* Compares an ISA with the portable one. Floats are small whole numbers wherever the order of
 * their sums is free, so that every result must match bit for bit. */
#include "self_check.h"

#include "common/inline.h"
#include "depthwise.h"

extern const acl_isa acl_isa_portable;

/* COLS takes the widest tile and leaves an edge. PADDED_* hold any panels that the contract allows. */
enum { ROWS = ACL_MAX_MR, COLS = 141, DEPTH_BYTES = 44, LOOP_ROWS = 2, LOOP_DEPTH = 41 };
enum { PADDED_COLS = COLS + ACL_MAX_NR + ACL_MERGE_OVERREAD, PADDED_BYTES = 128 };

typedef struct {
    uint8_t bytes[COLS * DEPTH_BYTES];
    float reals[COLS * DEPTH_BYTES / 4];
    int32_t words[4 * PADDED_COLS], multipliers[PADDED_COLS], shifts[PADDED_COLS], zeros[PADDED_COLS];
    float scales[PADDED_COLS], small_scales[PADDED_COLS];
} inputs;

static void fill(inputs *in)
{
    uint32_t state = 1;
    for (size_t i = 0; i < sizeof in->bytes; i++) {
        state = state * 1664525 + 1013904223;
        in->bytes[i] = (uint8_t)(state >> 24);
    }
    /* B starts with two rows of -128, which meet A's highest and lowest values: 16-bit sums overflow. */
    memset(in->bytes, 0x80, 2 * COLS);
    memset(in->bytes, 0xFF, 2);
    memset(in->bytes + DEPTH_BYTES, 0, 2);
    for (size_t i = 0; i < sizeof in->reals / 4; i++) in->reals[i] = (int8_t)in->bytes[4 * i];
    memcpy(in->words, in->bytes + 2 * COLS, sizeof in->words);
    for (int i = 0; i < PADDED_COLS; i++) {
        in->multipliers[i] = in->words[i] & INT32_MAX;
        in->shifts[i] = 31 - i % 16;
        in->zeros[i] = i % 100;
        in->scales[i] = 1.0f / (float)(1 << (i % 31));
        in->small_scales[i] = 1.0f / (float)(300 + i);
    }
}

/* The large arrays in this file are static because the importing thread may have a small stack. */

ACL_INLINE int item_of(const acl_method *m) { return m->b_group_bytes / m->b_group; }
ACL_INLINE const char *values_for(const acl_method *m, const inputs *in)
{
    return item_of(m) == 4 ? (const char *)in->reals : (const char *)in->bytes;
}

/* Packs B. The strip has no rows yet. */
static acl_strip start_strip(const acl_method *m, const inputs *in, int32_t *col_sums)
{
    static _Alignas(64) char b[PADDED_COLS * PADDED_BYTES / 2 + ACL_SLACK];
    static int32_t acc[2 * ROWS][PADDED_COLS];
    const int item = item_of(m), depth = DEPTH_BYTES / item;
    const ptrdiff_t padded_depth = (depth + m->b_group - 1) & -m->b_group, b_stride = m->nr * padded_depth * item;
    m->pack_b(&(acl_source){values_for(m, in), COLS, depth, item, COLS * item, 0}, b, b_stride, col_sums);
    return (acl_strip){.method = m, .b = b, .b_stride = b_stride, .panels = (COLS + m->nr - 1) / m->nr,
                       .depth = m->reads_rows ? depth : padded_depth, .acc = acc, .acc_stride = PADDED_COLS};
}

/* Packs as many of the rows from `first` up to `end` as the method takes at once. */
static void take_rows(acl_strip *s, const inputs *in, int first, int end)
{
    static _Alignas(64) char a[ROWS * PADDED_BYTES + ACL_SLACK];
    const acl_method *const m = s->method;
    const int item = item_of(m);
    s->a = a;
    s->a_stride = PADDED_BYTES;
    s->rows = m->is_direct && m->reads_rows ? end - first : acl_min(m->mr, end - first);
    m->pack_a(&(acl_source){values_for(m, in) + first * DEPTH_BYTES, s->rows, DEPTH_BYTES / item, DEPTH_BYTES, item,
                            m->a_is_signed ? 0x80 : 0},
              a, PADDED_BYTES, NULL);
}

/* rows x COLS products, with A counted as unsigned whichever way the method takes it. */
static void product(const acl_method *m, const inputs *in, int rows, uint32_t out[][COLS])
{
    int32_t col_sums[PADDED_COLS] = {0};
    acl_strip s = start_strip(m, in, item_of(m) == 1 ? col_sums : NULL);
    const uint32_t *const acc = s.acc, shift = m->a_is_signed ? 128 : 0;
    for (int first = 0; first < rows; first += (int)s.rows) {
        take_rows(&s, in, first, rows);
        m->multiply(&s);
        for (int row = 0; row < s.rows; row++)
            for (int col = 0; col < COLS; col++)
                out[first + row][col] = acc[row * PADDED_COLS + col] + shift * (uint32_t)col_sums[col];
    }
}

/* Tiles of each height are separate code. */
static int method_agrees(const acl_method *method, const acl_method *reference, const inputs *in)
{
    static uint32_t expected[ROWS][COLS], found[ROWS][COLS];
    product(reference, in, ROWS, expected);
    for (; method; method = method->thin)
        for (int rows = ROWS; rows > 0; rows = (int)acl_min(rows - 1, method->mr)) {
            product(method, in, rows, found);
            if (memcmp(found, expected, rows * sizeof found[0]))
                return 0;
        }
    return 1;
}

/* Compares the fused kernel with the same method's sums put through the portable merge. It tries both stages, each
 * with many columns and with a few. */
static int merged_tiles_agree(const acl_isa *isa, const inputs *in)
{
    enum { MERGED_ROWS = 19 };
    static float expected[MERGED_ROWS][COLS], found[MERGED_ROWS][COLS];
    const acl_method *const m = isa->integer;
    acl_strip s = start_strip(m, in, NULL);
    take_rows(&s, in, 0, MERGED_ROWS);
    for (int variant = 0; variant < 4; variant++) {
        const int gives_bytes = variant & 1;
        acl_merge merge = {
            .stage = {.kind = gives_bytes ? ACL_STAGE_ONNX : ACL_STAGE_DEQUANTIZE, .out_size = gives_bytes ? 1 : 4,
                      .zero_point = 3, .low = -127, .high = 127, .float_low = -1e3f, .float_high = 1e3f},
            .rows = s.rows, .cols = variant & 2 ? 21 : COLS, .acc = s.acc, .acc_stride = s.acc_stride,
            .out = (char *)expected, .out_stride = sizeof expected[0],
            .col_term = in->zeros, .col_sum = gives_bytes ? NULL : in->zeros, .row_zero = in->shifts,
            .row_scale = in->scales, .col_scale = in->small_scales, .col_bias = in->reals,
        };
        s.panels = (merge.cols + m->nr - 1) / m->nr;
        memset(expected, 0, sizeof expected);
        memset(found, 0, sizeof found);
        m->multiply(&s);
        acl_isa_portable.loops->merge(&merge);
        merge.out = (char *)found;
        m->multiply_fused(&s, &merge, isa->loops);
        if (memcmp(found, expected, sizeof found))
            return 0;
    }
    return 1;
}

static void run_merge(const acl_loops *loops, const inputs *in, int stage, char *out)
{
    const int requantizes = ACL_STAGE_ONNX <= stage && stage <= ACL_STAGE_TWICE_UP;
    const int size = !requantizes ? 4 : stage == ACL_STAGE_RUY ? 2 : 1, limit = size == 1 ? 127 : 32767;
    loops->merge(&(acl_merge){
        .stage = {.kind = stage, .out_size = size, .alpha = 1, .zero_point = 3, .low = -limit, .high = limit,
                  .float_low = -1e6f, .float_high = 1e6f},
        .rows = LOOP_ROWS, .cols = COLS, .acc = stage == ACL_STAGE_FLOAT ? (const void *)in->reals : in->words,
        .acc_stride = PADDED_COLS, .out = out, .out_stride = 4 * COLS,
        .col_term = in->multipliers, .col_sum = in->words, .row_zero = in->shifts,
        .multiplier = in->multipliers, .right_shift = in->shifts,
        .row_scale = in->scales, .col_scale = in->scales, .col_bias = in->reals,
    });
}

/* Variants: 8-bit or float, with depth or lines adjacent. */
static void run_gemv(const acl_loops *loops, const inputs *in, int variant, char *out)
{
    const int item = variant & 1 ? 4 : 1, lines = 35;
    const acl_source matrix = {
        item == 4 ? (const char *)in->reals : (const char *)in->bytes, lines, LOOP_DEPTH,
        variant & 2 ? item : item * LOOP_DEPTH, variant & 2 ? item * lines : item, 0x80,
    };
    int16_t x[LOOP_DEPTH];
    for (int i = 0; i < LOOP_DEPTH; i++) x[i] = (int16_t)(in->words[i] % 256);
    if (item == 4)
        loops->float_gemv(&matrix, in->reals + COLS, (float *)out);
    else
        loops->integer_gemv(&matrix, x, (int32_t *)out);
}

/* Transposes elements of 1, 2, 4 or 8 bytes. */
static void run_copy(const acl_loops *loops, const inputs *in, int variant, char *out)
{
    const int size = 1 << variant, lines = 16 / size + 1, depth = 19;
    loops->copy(&(acl_source){(const char *)in->words, lines, depth, depth * size, size, 0}, out, size, lines * size, size);
}

/* Variants: B by rows or by columns, narrow or wide. A narrow B by columns gives dot products. */
static void run_small(const acl_loops *loops, const inputs *in, int variant, char *out)
{
    const int rows = 5, cols = variant & 1 ? 21 : 2, depth = 19;
    const char *const data = (const char *)in->bytes;
    _Alignas(64) char scratch[2048];
    loops->multiply_small(&(acl_small){
        {data, rows, depth, DEPTH_BYTES, 1, 0}, {data + COLS, cols, depth, variant & 2 ? depth : 1, variant & 2 ? 1 : COLS, 0x80},
        .a_zero = 3, .b_zero = 250, .count = 1, .start = in->words, .out = out, .out_stride = 4 * cols, .scratch = scratch,
    });
}

static void run_quantize(const acl_loops *loops, const inputs *in, int step, char *out)
{
    float *const range = (float *)out + COLS;
    acl_stretch run = {(char *)(in->reals + COLS), (char *)(range + 2), COLS, 0, in->scales + 1, in->zeros, 1, 1};
    loops->find_range(&run, range, range + 1);
    run.step = step;
    loops->quantize(&run);
    run.real = out;
    loops->dequantize(&run);
}

static void run_rows(const acl_loops *loops, const inputs *in, int variant, char *out)
{
    float *const rotated = (float *)out, *const scale = rotated + COLS;
    loops->rotate(&(acl_rotation){(const char *)in->reals, rotated, in->scales, COLS, variant ? 128 : 4});
    loops->quantize_rows(&(acl_rows){out, 4, 2, COLS - 1, (char *)(scale + 4), COLS, scale, (int32_t *)scale + 2, NULL});
}

static void run_curve(const acl_loops *loops, const inputs *in, int terms, char *out)
{
    acl_curve curve = {.limit = 90, .slope = 0.17f};
    memcpy(curve.coefficients, in->reals + COLS, sizeof curve.coefficients);
    loops->merge(&(acl_merge){
        .stage = {.kind = ACL_STAGE_FLOAT, .out_size = 4, .terms = terms, .curve = &curve},
        .rows = LOOP_ROWS, .cols = COLS, .acc = in->reals, .acc_stride = PADDED_COLS, .out = out, .out_stride = 4 * COLS,
        .row_scale = in->scales, .col_scale = in->scales, .col_bias = in->reals,
        .row_factors = in->scales + 3, .col_factors = (const char *)in->reals, .col_factor_stride = 4,
    });
}

/* A full pass and a shorter one, or in the last variants 3 x 3 taps alone. The channels take a last step that overlaps. */
static void run_depthwise(const acl_loops *loops, const inputs *in, int variant, char *out)
{
    enum { PIXELS = 2, CHANNELS = ACL_DEPTHWISE_STEP + 3, ROOM = 2 * ACL_DEPTHWISE_STEP, TAPS = 2 * ACL_DEPTHWISE_PAIRS };
    const int step = 2 * loops->lanes, last_taps = 2 + variant / 2 * 2, taps = last_taps == TAPS ? 9 : TAPS;
    int16_t weights[TAPS * ROOM];
    int32_t sums[PIXELS][ROOM];
    acl_depthwise pass = {
        .pixels = PIXELS, .channels = CHANNELS, .tap_count = taps, .is_signed = variant % 2, .is_first = 1,
        .weights = weights, .weight_stride = TAPS * step, .sums = sums[0], .sums_stride = ROOM,
    };
    for (int tap = 0; tap < TAPS; tap++) {
        pass.taps[tap] = (acl_tap){(const char *)in->words + tap * CHANNELS, tap};
        for (int slot = 0; slot < CHANNELS; slot += step)
            for (int i = 0; i < step; i++) {
                const ptrdiff_t channel = acl_min(slot, CHANNELS - step) + i;
                weights[slot * TAPS + acl_depthwise_place(step, tap, i)] =
                    tap < taps ? in->bytes[(2 + tap) * COLS + channel] - 128 : 0;
            }
    }
    if (taps == TAPS) {
        loops->depthwise(&pass);
        pass.tap_count = last_taps;
        pass.is_first = 0;
    }
    pass.is_last = 1;
    loops->depthwise(&pass);
    for (int pixel = 0; pixel < PIXELS; pixel++) memcpy(out + pixel * 4 * CHANNELS, sums[pixel], 4 * CHANNELS);
}

static int loop_agrees(void (*run)(const acl_loops *, const inputs *, int, char *), int variants,
                       const acl_loops *loops, const inputs *in)
{
    for (int variant = 0; variant < variants; variant++) {
        int32_t expected[LOOP_ROWS * COLS] = {0}, found[LOOP_ROWS * COLS] = {0};
        run(acl_isa_portable.loops, in, variant, (char *)expected);
        run(loops, in, variant, (char *)found);
        if (memcmp(found, expected, sizeof found))
            return 0;
    }
    return 1;
}

static const char *check_products_and_loops(const acl_isa *isa)
{
    static inputs in;
    fill(&in);
    if (!method_agrees(isa->integer, acl_isa_portable.integer, &in))
        return "8-bit kernel";
    if (!method_agrees(isa->floating, acl_isa_portable.floating, &in))
        return "float32 kernel";
    if (!loop_agrees(run_merge, ACL_STAGE_FLOAT + 1, isa->loops, &in))
        return "output stage";
    if (isa->integer->multiply_fused && !merged_tiles_agree(isa, &in))
        return "output stage in registers";
    if (!loop_agrees(run_copy, 4, isa->loops, &in))
        return "copy";
    if (!loop_agrees(run_small, 4, isa->loops, &in))
        return "kernel for small products";
    if (!loop_agrees(run_gemv, 4, isa->loops, &in))
        return "GEMV";
    if (!loop_agrees(run_quantize, 2, isa->loops, &in))
        return "quantization";
    if (!loop_agrees(run_rows, 2, isa->loops, &in))
        return "rotation or rounding of rows";
    if (!loop_agrees(run_curve, 3, isa->loops, &in))
        return "activation";
    if (!loop_agrees(run_depthwise, 2 * ACL_DEPTHWISE_PAIRS, isa->loops, &in))
        return "depthwise loop";
    return NULL;
}

const char *acl_self_check(const acl_isa *isa)
{
    const char *fault = check_products_and_loops(isa);
    if (!fault)
        fault = acl_self_check_blocks(isa);
    return fault ? fault : acl_self_check_transformer(isa);
}
