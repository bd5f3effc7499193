/* For block_tile.h: rows of floats to pieces of symmetric int8. Left to the compiler's vectoriser. */
#ifndef ACL_BLOCK_ROWS_H
#define ACL_BLOCK_ROWS_H

#include "../blocks.h"
#include "inline.h"

/* Floats near 1.5 * 2^23 are one apart. So adding BIAS rounds a float and leaves the integer in the low bits, and an
 * integer below 2^22 that is added to BIAS_BITS can be read as a float. */
#define BIAS 12582912.0f
#define BIAS_BITS 0x4B400000

/* Magnitudes, as bits. From 2^-119 up, both 127 / x and x / 127 are normal floats. */
enum { SMALLEST_PEAK = (127 - 119) << 23, LARGEST_PEAK = 0x7F7FFFFF };
enum { RUNS_AT_ONCE = 16 };

/* A row of A is a series of these. */
typedef struct {
    float scale, sum;
    int32_t start; /* of the kernel's integer sums */
    int32_t padding;
    int8_t values[]; /* or, if widened, int16: the even ones, then the odd ones */
} row_piece;

ACL_INLINE int is_widened(int bits) { return WIDENS_BYTES && bits == 8; }
ACL_INLINE int row_piece_size(int depth, int widened) { return sizeof(row_piece) + (widened ? 2 : 1) * depth; }

ACL_INLINE int32_t peak_of_run(const char *real)
{
    int32_t peak = SMALLEST_PEAK;
    for (int i = 0; i < ACL_BLOCK_RUN; i++) {
        int32_t bits;
        memcpy(&bits, real + 4 * i, 4);
        bits &= INT32_MAX;
        peak = bits > peak ? bits : peak;
    }
    return peak;
}

ACL_INLINE void round_run(const char *restrict real, float scale, float reciprocal, int zero_point, char *restrict to,
                          const int depth, const int widened)
{
    uint32_t biased[ACL_BLOCK_RUN];
    int8_t values[ACL_BLOCK_RUN];
    for (int i = 0; i < ACL_BLOCK_RUN; i++) {
        float x;
        memcpy(&x, real + 4 * i, 4);
        x = x * reciprocal + BIAS;
        memcpy(&biased[i], &x, 4);
        values[i] = (int8_t)biased[i];
    }
    ACL_UNROLL for (int first = 0; first < ACL_BLOCK_RUN; first += depth, to += row_piece_size(depth, widened)) {
        row_piece *const piece = (row_piece *)to;
        uint32_t sum = 0;
        for (int i = 0; i < depth; i++) sum += biased[first + i];
        piece->scale = scale, piece->sum = (int16_t)sum, piece->start = BIAS_BITS - zero_point * (int16_t)sum;
        if (!widened)
            memcpy(piece->values, values + first, depth);
        for (int i = 0; widened && i < depth / 2; i++) {
            int16_t pair, *const shorts = (int16_t *)piece->values;
            memcpy(&pair, values + first + 2 * i, 2);
            shorts[i] = (int16_t)(pair * 256) >> 8, shorts[depth / 2 + i] = pair >> 8;
        }
    }
}

/* Up to RUNS_AT_ONCE whole runs. Their divisions are done together, and no run waits for its own. */
ACL_INLINE int round_runs(const char *real, ptrdiff_t runs, char *to, const acl_block_method *method)
{
    const int zero_point = method->layout.zero_point - (SIGNS_BYTES && method->layout.bits == 8 ? 128 : 0);
    const int widened = is_widened(method->layout.bits), depth = method->layout.piece;
    union { int32_t bits[RUNS_AT_ONCE]; float values[RUNS_AT_ONCE]; } peaks;
    float scales[RUNS_AT_ONCE], reciprocals[RUNS_AT_ONCE];
    int is_finite = 1;
    for (int run = 0; run < RUNS_AT_ONCE; run++) peaks.values[run] = 1;
    for (ptrdiff_t run = 0; run < runs; run++) peaks.bits[run] = peak_of_run(real + 4 * ACL_BLOCK_RUN * run);
    for (int run = 0; run < RUNS_AT_ONCE; run++) {
        is_finite &= peaks.bits[run] <= LARGEST_PEAK;
        scales[run] = peaks.values[run] / 127, reciprocals[run] = 127 / peaks.values[run];
    }
    for (ptrdiff_t i = 0; i < runs; i++, real += 4 * ACL_BLOCK_RUN, to += method->method.a_group_bytes) {
        if (widened && depth == 16)
            round_run(real, scales[i], reciprocals[i], zero_point, to, 16, 1);
        else if (widened)
            round_run(real, scales[i], reciprocals[i], zero_point, to, 32, 1);
        else if (depth == 16)
            round_run(real, scales[i], reciprocals[i], zero_point, to, 16, 0);
        else
            round_run(real, scales[i], reciprocals[i], zero_point, to, 32, 0);
    }
    return is_finite;
}

static int round_rows(const acl_rows *rows)
{
    const ptrdiff_t whole = rows->depth / ACL_BLOCK_RUN, rest = rows->depth % ACL_BLOCK_RUN;
    float last[ACL_BLOCK_RUN] = {0};
    for (ptrdiff_t row = 0; row < rows->rows; row++)
        for (ptrdiff_t run = 0, count; run < whole + (rest > 0); run += count) {
            const char *from = rows->real + row * rows->real_stride + 4 * ACL_BLOCK_RUN * run;
            char *const to = rows->quantized + row * rows->quantized_stride + run * rows->method->a_group_bytes;
            count = acl_min(RUNS_AT_ONCE, whole - run);
            if (!count)
                from = memcpy(last, from, 4 * rest), count = 1;
            if (!round_runs(from, count, to, (const acl_block_method *)rows->method))
                return 0;
        }
    return 1;
}

#endif
