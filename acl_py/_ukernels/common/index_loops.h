/* The loops of a search of float vectors, which index.h describes. Needs vector.h and its primitives. */
#ifndef ACL_INDEX_LOOPS_H
#define ACL_INDEX_LOOPS_H

#include "../index.h"

typedef double vscore __attribute__((vector_size(ACL_VECTOR_BYTES)));

enum { SCORE_LANES = ACL_VECTOR_BYTES / 8, SCORE_VECTORS = ACL_PARTIAL_SUMS / SCORE_LANES };

ACL_INLINE vscore load_as_doubles(const char *values, ptrdiff_t first, const int is_double)
{
    float narrow[SCORE_LANES];
    vscore wide;
    if (is_double)
        return (vscore)load_uint(values + 8 * first);
#if defined(__SSE2__) && ACL_VECTOR_BYTES == 16
    /* Left to themselves, compilers convert the two floats one at a time. */
    __asm__("cvtps2pd %1, %0" : "=x"(wide) : "m"(*(const char(*)[sizeof narrow])(values + 4 * first)));
#else
    memcpy(narrow, values + 4 * first, sizeof narrow);
    ACL_UNROLL for (int i = 0; i < SCORE_LANES; i++) wide[i] = narrow[i];
#endif
    return wide;
}

ACL_INLINE void add_terms(vscore *sums, const double *x, const char *y, const int is_double, const int is_distance)
{
    ACL_UNROLL for (int i = 0; i < SCORE_VECTORS; i++) {
        const vscore of_x = load_as_doubles((const char *)x, i * SCORE_LANES, 1);
        const vscore of_y = load_as_doubles(y, i * SCORE_LANES, is_double);
        sums[i] += is_distance ? (of_x - of_y) * (of_x - of_y) : of_x * of_y;
    }
}

ACL_INLINE double ordered_sum(const double *x, const char *y, ptrdiff_t count, const int is_double,
                              const int is_distance)
{
    const int size = is_double ? 8 : 4;
    vscore sums[SCORE_VECTORS] = {{0}};
    double lanes[SCORE_LANES];
    for (; count >= ACL_PARTIAL_SUMS; count -= ACL_PARTIAL_SUMS, x += ACL_PARTIAL_SUMS, y += size * ACL_PARTIAL_SUMS)
        add_terms(sums, x, y, is_double, is_distance);
    if (count > 0) {
        /* The zeros that pad the last terms change no sum. */
        double last_x[ACL_PARTIAL_SUMS] = {0};
        char last_y[8 * ACL_PARTIAL_SUMS] = {0};
        copy_short((char *)last_x, (const char *)x, 8 * count);
        copy_short(last_y, y, size * count);
        add_terms(sums, last_x, last_y, is_double, is_distance);
    }
    ACL_UNROLL for (int half = SCORE_VECTORS / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++) sums[i] += sums[half + i];
    memcpy(lanes, sums, sizeof lanes);
    ACL_UNROLL for (int half = SCORE_LANES / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++) lanes[i] += lanes[half + i];
    return lanes[0];
}

static double ordered_dot(const double *x, const void *y, ptrdiff_t count, int y_is_double)
{
    return y_is_double ? ordered_sum(x, y, count, 1, 0) : ordered_sum(x, y, count, 0, 0);
}

static double ordered_distance(const double *x, const void *y, ptrdiff_t count, int y_is_double)
{
    return y_is_double ? ordered_sum(x, y, count, 1, 1) : ordered_sum(x, y, count, 0, 1);
}

static void widen_to_doubles(const void *restrict floats, ptrdiff_t count, double *restrict to)
{
    for (ptrdiff_t i = 0; i < count; i++) {
        float value;
        memcpy(&value, (const char *)floats + 4 * i, 4);
        to[i] = value;
    }
}

static void subtract_doubles(double *restrict x, ptrdiff_t count, double stretch, double amount, const double *restrict y)
{
    for (ptrdiff_t i = 0; i < count; i++) x[i] = x[i] * stretch - amount * y[i];
}

static float largest_of_doubles(const double *x, ptrdiff_t count)
{
    int32_t largest = 0; /* Positive floats are in the order of their bits, and this way the loop is vectorised. */
    float magnitude;
    for (ptrdiff_t i = 0; i < count; i++) {
        const float narrow = (float)x[i];
        int32_t bits;
        memcpy(&bits, &narrow, 4);
        bits &= INT32_MAX;
        largest = bits > largest ? bits : largest;
    }
    memcpy(&magnitude, &largest, 4);
    return magnitude;
}

static void round_leaving_residuals(double *restrict x, ptrdiff_t count, double scale, int zero_point,
                                    uint8_t *restrict bytes)
{
    const double inverse = 1 / scale, magic = 0x1.8p52; /* Doubles of this size are one apart. */
    for (ptrdiff_t i = 0; i < count; i++) {
        const double whole = (x[i] * inverse + magic) - magic;
        bytes[i] = (uint8_t)((int32_t)whole + zero_point);
        x[i] -= whole * scale;
    }
}

ACL_INLINE ptrdiff_t screen_line(const acl_screen s, uint16_t *found, float *estimates, const int has_float_sums,
                                 const int factors)
{
    enum { STEP = ACL_MERGE_OVERREAD };
    vfloat one[ACL_MOST_FACTORS];
    float same_bars[STEP];
    ptrdiff_t count = 0;
    for (int factor = 0; factor < factors; factor++) one[factor] = splat_float(s.one.data[factor * s.one.stride]);
    if (s.has_one_bar)
        for (int i = 0; i < STEP; i++) same_bars[i] = s.bars[0];
    for (ptrdiff_t first = 0; first < s.count; first += STEP) {
        const float *const many = s.many.data + first, *const bars = s.has_one_bar ? same_bars : s.bars + first;
        vfloat estimate[STEP / LANES];
        uint32_t passing = 0;
        ACL_UNROLL for (int at = 0; at < STEP; at += LANES) {
            const vint sum = load_int(s.sums + 4 * (first + at));
            estimate[at / LANES] = has_float_sums ? (vfloat)sum : to_float(sum) * (one[0] * load_float(many + at));
        }
        for (int factor = 1; factor < factors; factor++)
            ACL_UNROLL for (int at = 0; at < STEP; at += LANES)
                estimate[at / LANES] =
                    multiply_add(one[factor], load_float(many + factor * s.many.stride + at), estimate[at / LANES]);
        ACL_UNROLL for (int at = 0; at < STEP; at += LANES)
            passing |= lanes_at_least(estimate[at / LANES], load_float(bars + at)) << at;
        if (__builtin_expect(!passing, 1))
            continue;
        ACL_UNROLL for (int at = 0; at < STEP; at += LANES) store_float(estimates + first + at, estimate[at / LANES]);
        for (; passing && first + __builtin_ctz(passing) < s.count; passing &= passing - 1)
            found[count++] = (uint16_t)(first + __builtin_ctz(passing));
    }
    return count;
}

static ptrdiff_t screen_pairs(const acl_screen *screen, uint16_t *found, float *estimates)
{
    if (screen->has_float_sums)
        return screen_line(*screen, found, estimates, 1, screen->factors);
    switch (screen->factors) {
    case 2: return screen_line(*screen, found, estimates, 0, 2);
    case 3: return screen_line(*screen, found, estimates, 0, 3);
    default: return screen_line(*screen, found, estimates, 0, screen->factors);
    }
}

static const acl_index_loops index_loops = {
    .dot = ordered_dot, .distance = ordered_distance, .widen = widen_to_doubles, .subtract = subtract_doubles,
    .largest_magnitude = largest_of_doubles, .round_leaving_residuals = round_leaving_residuals, .screen = screen_pairs,
};

#endif
