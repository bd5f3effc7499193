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
    if (m->stage == ACL_STAGE_RUY)
        return (x + ((int64_t)1 << (30 + shift))) >> (31 + shift);
    return (int64_t)round(ldexp((double)((x + (1 << 30)) >> 31), -shift));
}

/* The result's bits; `old` holds those of the previous one. */
static uint32_t expected(const acl_merge *m, ptrdiff_t row, ptrdiff_t col, uint32_t old)
{
    union { uint32_t bits; float real; } x = {((const uint32_t *)m->acc)[row * m->acc_stride + col]}, previous = {old};
    if (m->stage != ACL_STAGE_FLOAT) {
        x.bits += (uint32_t)m->col_term[col];
        x.bits -= m->col_sum ? (uint32_t)m->row_zero[row] * (uint32_t)m->col_sum[col] : 0;
        x.bits -= m->col_zero ? (uint32_t)m->row_term[row] * (uint32_t)m->col_zero[col] : 0;
    }
    if (m->stage == ACL_STAGE_INT32)
        return (uint32_t)m->alpha * x.bits + (uint32_t)m->beta * old;
    if (m->stage == ACL_STAGE_DEQUANTIZE || m->stage == ACL_STAGE_FLOAT) {
        float y = m->stage == ACL_STAGE_FLOAT ? x.real : (float)(int32_t)x.bits;
        y *= m->row_scale[row] * m->col_scale[col];
        if (m->float_beta != 0)
            y += m->float_beta * previous.real;
        y += m->col_bias[col];
        x.real = y < m->float_low ? m->float_low : y > m->float_high ? m->float_high : y;
        return x.bits;
    }
    const int64_t rounded = m->stage == ACL_STAGE_ONNX ? llrintf((float)(int32_t)x.bits * m->col_scale[col])
                                                       : fixed_point(m, (int32_t)x.bits, col);
    return (uint32_t)clamp(rounded + m->zero_point, m->low, m->high);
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

static acl_merge random_merge(acl_stage stage, ptrdiff_t cols)
{
    const int bits = random_bits() & 1 ? 32 : 9, most_shift = bits == 32 ? 31 : 4;
    acl_merge m = {.stage = stage, .rows = random_between(1, 3), .cols = cols, .out_size = 4, .alpha = 1};
    m.acc_stride = cols + random_between(0, 5);
    m.acc = stage == ACL_STAGE_FLOAT ? (void *)scales(m.rows * m.acc_stride, 4) : integers(m.rows * m.acc_stride, bits);
    m.col_term = integers(cols, bits);
    if (random_bits() & 1)
        m.col_sum = integers(cols, bits), m.row_zero = integers(m.rows, 3);
    if (random_bits() & 1)
        m.col_zero = integers(cols, 3), m.row_term = integers(m.rows, bits);
    m.row_scale = scales(m.rows, 4), m.col_scale = scales(cols, most_shift), m.col_bias = scales(cols, 4);
    if (stage == ACL_STAGE_INT32) {
        if (random_bits() & 1)
            m.alpha = random_between(-3, 3), m.beta = random_between(-3, 3);
    } else if (stage == ACL_STAGE_DEQUANTIZE || stage == ACL_STAGE_FLOAT) {
        m.float_low = random_bits() & 1 ? -INFINITY : 0.25f, m.float_high = random_bits() & 1 ? INFINITY : 1;
        m.float_beta = stage == ACL_STAGE_FLOAT && random_bits() & 1 ? -0.3f : 0;
    } else {
        int32_t *const multipliers = integers(cols, 32);
        for (ptrdiff_t i = 0; i < cols; i++) multipliers[i] = random_bits() % 4 ? multipliers[i] & INT32_MAX : 1 << 30;
        for (ptrdiff_t i = 0; i < cols; i++) multipliers[i] *= random_bits() % 4 ? 1 : -1;
        m.multiplier = multipliers, m.right_shift = shifts(cols, most_shift);
        m.left_shift = random_bits() & 1 ? shifts(cols, most_shift) : NULL;
        m.out_size = random_between(1, 2);
        m.low = m.out_size == 2 ? -32768 : random_bits() & 1 ? -128 : 0;
        m.high = m.low + (m.out_size == 2 ? 65535 : 255) - 9 * random_between(0, 1);
        m.zero_point = random_between(m.low, m.high);
    }
    m.out_stride = cols * m.out_size + 3 * random_between(0, 1);
    return m;
}

static void check_one(const acl_loops *loops, acl_merge m)
{
    const ptrdiff_t row_bytes = m.cols * m.out_size, size = (m.rows - 1) * m.out_stride + row_bytes;
    char *const wanted = scratch_array(size);
    m.out = caller_array(size);
    for (ptrdiff_t row = 0; m.float_beta != 0 && row < m.rows; row++)
        memcpy(m.out + row * m.out_stride, m.col_bias, row_bytes);
    memcpy(wanted, m.out, size);
    for (ptrdiff_t row = 0; row < m.rows; row++)
        for (ptrdiff_t col = 0; col < m.cols; col++) {
            char *const at = wanted + row * m.out_stride + col * m.out_size;
            uint32_t bits = 0;
            memcpy(&bits, at, m.out_size);
            bits = expected(&m, row, col, bits);
            memcpy(at, &bits, m.out_size);
        }
    loops->merge(&m);
    REQUIRE(memcmp(m.out, wanted, size) == 0, "stage %d, %td x %td of size %d", m.stage, m.rows, m.cols, m.out_size);
    release_arrays();
}

void check_merge(const acl_loops *loops)
{
    for (acl_stage stage = ACL_STAGE_INT32; stage <= ACL_STAGE_FLOAT; stage++)
        for (int round = 0; round < 400; round++) check_one(loops, random_merge(stage, 1 + round % 100));
}
