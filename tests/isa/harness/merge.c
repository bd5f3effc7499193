/* The output stages, from their definitions, in 64-bit integers. */
#include <math.h>

#include "harness.h"

static int64_t clamp(int64_t x, int64_t low, int64_t high) { return x < low ? low : x > high ? high : x; }

static int64_t fixed_point(const acl_merge *m, int64_t x, ptrdiff_t col)
{
    const int shift = m->right_shift[col];
    if (m->left_shift)
        x = clamp(x * ((int64_t)1 << m->left_shift[col]), INT32_MIN, INT32_MAX);
    x *= m->multiplier[col];
    if (m->stage.kind == ACL_STAGE_RUY)
        return (x + ((int64_t)1 << (30 + shift))) >> (31 + shift);
    const double quotient = ldexp((double)((x + (1 << 30)) >> 31), -shift);
    return (int64_t)(m->stage.kind == ACL_STAGE_GEMMLOWP ? round(quotient) : floor(quotient + 0.5));
}

/* The result's bits; `old` holds those of the previous one. */
static uint64_t expected(const acl_merge *m, ptrdiff_t row, ptrdiff_t col, uint64_t old, int *wrapped)
{
    const acl_stage *const stage = &m->stage;
    union { uint32_t bits; float real; } x = {((const uint32_t *)m->acc)[row * m->acc_stride + col]}, previous = {old};
    if (stage->kind != ACL_STAGE_FLOAT) {
        x.bits += (uint32_t)m->col_term[col];
        x.bits -= m->col_sum ? (uint32_t)m->row_zero[row] * (uint32_t)m->col_sum[col] : 0;
        x.bits -= m->col_zero ? (uint32_t)m->row_term[row] * (uint32_t)m->col_zero[col] : 0;
    }
    if (stage->kind == ACL_STAGE_INTEGER) {
        const __int128 before = stage->out_size == 8 ? (int64_t)old : (int32_t)old;
        const __int128 total = (__int128)stage->alpha * (int32_t)x.bits + stage->beta * before;
        *wrapped |= stage->is_checked && total != (stage->out_size == 8 ? (int64_t)total : (int32_t)total);
        return (uint64_t)total;
    }
    if (stage->kind == ACL_STAGE_DEQUANTIZE || stage->kind == ACL_STAGE_FLOAT) {
        float y = stage->kind == ACL_STAGE_FLOAT ? x.real : (float)(int32_t)x.bits;
        y *= m->row_scale[row] * m->col_scale[col];
        if (stage->float_beta != 0)
            y += stage->float_beta * previous.real;
        y += m->col_bias[col];
        for (int term = 0; term < stage->terms; term++) {
            const float *const col_factors = (const float *)(m->col_factors + term * m->col_factor_stride);
            y = fmaf(m->row_factors[row * stage->terms + term], col_factors[col], y);
        }
        x.real = y < stage->float_low ? stage->float_low : y > stage->float_high ? stage->float_high : y;
        return x.bits;
    }
    const int64_t rounded = stage->kind == ACL_STAGE_ONNX ? llrintf((float)(int32_t)x.bits * m->col_scale[col])
                                                          : fixed_point(m, (int32_t)x.bits, col);
    return (uint64_t)clamp(rounded + stage->zero_point, stage->low, stage->high);
}

/* Values of at most `bits` bits and of every size below, with the extremes among them. */
static int32_t *integers(ptrdiff_t count, int bits)
{
    int32_t *const values = scratch_array(4 * (count + ACL_MERGE_OVERREAD));
    for (ptrdiff_t i = 0; i < count; i++) {
        const int32_t value = random_bits() % 16 ? values[i] : random_bits() & 1 ? INT32_MIN : INT32_MAX;
        values[i] = value >> (random_bits() & 1 ? 32 - bits : random_between(32 - bits, 31));
    }
    return values;
}

static int32_t *shifts(ptrdiff_t count, int most)
{
    int32_t *const values = scratch_array(4 * (count + ACL_MERGE_OVERREAD));
    for (ptrdiff_t i = 0; i < count + ACL_MERGE_OVERREAD; i++) values[i] = random_between(0, most);
    return values;
}

/* Half are powers of two, which make ties. */
static float *scales(ptrdiff_t count, int most_shift)
{
    float *const values = scratch_array(4 * (count + ACL_MERGE_OVERREAD));
    for (ptrdiff_t i = 0; i < count; i++)
        values[i] = ldexpf(random_bits() & 1 ? 1 : random_between(1, 9999) / 7777.0f, -random_between(0, most_shift));
    return values;
}

static acl_stage random_stage(acl_stage_kind kind)
{
    acl_stage s = {.kind = kind, .out_size = 4, .alpha = 1};
    if (kind == ACL_STAGE_INTEGER && random_bits() % 4 == 0) {
        s.alpha = random_between(-3, 3), s.beta = random_between(-3, 3);
    } else if (kind == ACL_STAGE_INTEGER) {
        s.out_size = 4 * random_between(1, 2), s.beta = random_bits() % 3 > 0, s.is_checked = s.beta && random_bits() % 4;
    } else if (kind == ACL_STAGE_DEQUANTIZE || kind == ACL_STAGE_FLOAT) {
        s.float_low = random_bits() & 1 ? -INFINITY : 0.25f, s.float_high = random_bits() & 1 ? INFINITY : 1;
        s.float_beta = kind == ACL_STAGE_FLOAT && random_bits() & 1 ? -0.3f : 0;
        s.terms = random_bits() & 1 ? 0 : random_between(1, 6);
    } else {
        s.out_size = random_between(1, 2);
        s.low = s.out_size == 2 ? -32768 : random_bits() & 1 ? -128 : 0;
        s.high = s.low + (s.out_size == 2 ? 65535 : 255) - 9 * random_between(0, 1);
        s.zero_point = random_between(s.low, s.high);
    }
    return s;
}

static acl_merge random_merge(acl_stage_kind kind, ptrdiff_t rows, ptrdiff_t cols)
{
    const int bits = random_bits() & 1 ? 32 : 9, most_shift = bits == 32 ? 31 : 4;
    acl_merge m = {.stage = random_stage(kind), .rows = rows, .cols = cols};
    m.acc_stride = cols + random_between(0, 5);
    m.acc = kind == ACL_STAGE_FLOAT ? (void *)scales(m.rows * m.acc_stride, 4) : integers(m.rows * m.acc_stride, bits);
    m.col_term = integers(cols, bits);
    if (random_bits() & 1)
        m.col_sum = integers(cols, bits), m.row_zero = integers(m.rows, 3);
    if (random_bits() & 1)
        m.col_zero = integers(cols, 3), m.row_term = integers(m.rows, bits);
    m.row_scale = scales(m.rows, 4), m.col_scale = scales(cols, most_shift), m.col_bias = scales(cols, 4);
    m.row_factors = scales(m.rows * m.stage.terms, 4);
    m.col_factors = (const char *)scales(cols * m.stage.terms, 4), m.col_factor_stride = 4 * cols;
    int32_t *const multipliers = integers(cols, 32);
    for (ptrdiff_t i = 0; i < cols; i++) multipliers[i] = random_bits() % 4 ? multipliers[i] & INT32_MAX : 1 << 30;
    for (ptrdiff_t i = 0; i < cols; i++) multipliers[i] *= random_bits() % 4 ? 1 : -1;
    m.multiplier = multipliers, m.right_shift = shifts(cols, most_shift);
    m.left_shift = random_bits() & 1 ? shifts(cols, most_shift) : NULL;
    m.out_stride = cols * m.stage.out_size + 3 * random_between(0, 1);
    return m;
}

/* Zeros, which nothing makes wrap, and one extreme value in any lane, which half of all sums do. */
static void prepare_checked_sums(const acl_merge *m)
{
    const int size = m->stage.out_size, is_lowest = random_bits() & 1;
    for (ptrdiff_t row = 0; row < m->rows; row++) memset(m->out + row * m->out_stride, 0, m->cols * size);
    char *const at = m->out + random_between(0, m->rows - 1) * m->out_stride + random_between(0, m->cols - 1) * size;
    memset(at, is_lowest ? 0 : 0xFF, size);
    at[size - 1] ^= 0x80;
}

/* With a `strip`, its method does the merge, and the sums that `m` has are only for the oracle. */
static void check_one(const acl_loops *loops, acl_merge m, const acl_strip *strip)
{
    const int out_size = m.stage.out_size;
    const ptrdiff_t row_bytes = m.cols * out_size, size = (m.rows - 1) * m.out_stride + row_bytes;
    int wrapped = 0;
    m.out = caller_array(size);
    for (ptrdiff_t row = 0; m.stage.float_beta != 0 && row < m.rows; row++)
        memcpy(m.out + row * m.out_stride, m.col_bias, row_bytes);
    if (m.stage.is_checked)
        prepare_checked_sums(&m);
    char *const wanted = memcpy(scratch_array(size), m.out, size);
    for (ptrdiff_t row = 0; row < m.rows; row++)
        for (ptrdiff_t col = 0; col < m.cols; col++) {
            char *const at = wanted + row * m.out_stride + col * out_size;
            uint64_t bits = 0;
            memcpy(&bits, at, out_size);
            bits = expected(&m, row, col, bits, &wrapped);
            memcpy(at, &bits, out_size);
        }
    int fits = 1;
    if (strip) {
        m.acc = strip->acc, m.acc_stride = strip->acc_stride;
        strip->method->multiply_fused(strip, &m, loops);
    } else {
        fits = loops->merge(&m);
    }
    REQUIRE(fits == !wrapped && memcmp(m.out, wanted, size) == 0, "stage %d, %td x %td of size %d", m.stage.kind, m.rows,
            m.cols, out_size);
    release_arrays();
}

void check_merge(const acl_loops *loops)
{
    for (acl_stage_kind kind = ACL_STAGE_INTEGER; kind <= ACL_STAGE_FLOAT; kind++)
        for (int round = 0; round < (kind == ACL_STAGE_INTEGER ? 1200 : 400); round++)
            check_one(loops, random_merge(kind, random_between(1, 3), 1 + round % 100), NULL);
}

/* Most are of the kind that tiles take. The rest have one feature that leaves them to the merge. */
void check_merged_strip(const acl_loops *loops, const acl_strip *strip, const int32_t *sums, ptrdiff_t cols)
{
    const acl_stage_kind kind = random_bits() & 1 ? ACL_STAGE_ONNX : ACL_STAGE_DEQUANTIZE;
    acl_merge m = random_merge(kind, strip->rows, cols);
    while (m.stage.out_size == 2) m.stage = random_stage(kind);
    m.acc = sums, m.acc_stride = cols;
    const int oddity = random_between(0, 15);
    float *const row_scale = (float *)m.row_scale, *const col_scale = (float *)m.col_scale;
    for (ptrdiff_t row = 0; row < m.rows; row++) row_scale[row] /= 2;
    for (ptrdiff_t col = 0; col < cols; col++) col_scale[col] /= col % 2 ? 2 : 512;
    if (oddity == 0)
        row_scale[random_between(0, m.rows - 1)] = 3;
    if (oddity == 1)
        col_scale[random_between(0, cols - 1)] = 1e6f;
    if (oddity != 2)
        m.col_zero = NULL;
    if (oddity != 3 && kind == ACL_STAGE_ONNX)
        m.col_sum = NULL;
    check_one(loops, m, strip);
}
