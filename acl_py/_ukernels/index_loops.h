/* The loops of a search of float vectors. They take a small share of its time, so they are built once, for the
 * baseline instruction set. Values may be unaligned. */
#ifndef ACL_INDEX_LOOPS_H
#define ACL_INDEX_LOOPS_H

#define ACL_VECTOR_BYTES 16
#include "common/vector.h"

enum {
    ACL_PARTIAL_SUMS = 16, /* of a score; this is part of its definition */
    ACL_SCREENED = 16,     /* estimates at a time, so that this many more may be read */
    ACL_MOST_FACTORS = 6
};

typedef double vdouble __attribute__((vector_size(16)));

ACL_INLINE double value_at(const char *values, ptrdiff_t i, const int is_double)
{
    double wide;
    float narrow;
    if (is_double) {
        memcpy(&wide, values + 8 * i, 8);
        return wide;
    }
    memcpy(&narrow, values + 4 * i, 4);
    return narrow;
}

ACL_INLINE vdouble pair_at(const char *values, ptrdiff_t i, const int is_double)
{
#ifdef __SSE2__
    /* Left to themselves, compilers convert the two floats one at a time. */
    if (!is_double) {
        vdouble pair;
        __asm__("cvtps2pd %1, %0" : "=x"(pair) : "m"(*(const char(*)[8])(values + 4 * i)));
        return pair;
    }
#endif
    return (vdouble){value_at(values, i, is_double), value_at(values, i + 1, is_double)};
}

ACL_INLINE vdouble summands(vdouble x, vdouble y, const int is_distance)
{
    return is_distance ? (x - y) * (x - y) : x * y;
}

ACL_INLINE double ordered_sum(const double *x, const char *y, ptrdiff_t count, const int is_double,
                              const int is_distance)
{
    vdouble sums[ACL_PARTIAL_SUMS / 2] = {{0}};
    ptrdiff_t i = 0;
    for (; i + ACL_PARTIAL_SUMS <= count; i += ACL_PARTIAL_SUMS)
        ACL_UNROLL for (int at = 0; at < ACL_PARTIAL_SUMS; at += 2)
            sums[at / 2] += summands(pair_at((const char *)x, i + at, 1), pair_at(y, i + at, is_double), is_distance);
    ACL_UNROLL for (int at = 0; at < ACL_PARTIAL_SUMS; at += 2) {
        if (i + at + 1 < count)
            sums[at / 2] += summands(pair_at((const char *)x, i + at, 1), pair_at(y, i + at, is_double), is_distance);
        else if (i + at < count)
            sums[at / 2] += summands((vdouble){x[i + at], 0}, (vdouble){value_at(y, i + at, is_double), 0}, is_distance);
    }
    const vdouble last = ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
    return last[0] + last[1];
}

/* These two add up in the order that docs/search.md defines. `y` holds doubles or floats. */
static inline double acl_ordered_dot(const double *x, const void *y, ptrdiff_t count, int is_double)
{
    return is_double ? ordered_sum(x, y, count, 1, 0) : ordered_sum(x, y, count, 0, 0);
}

static inline double acl_ordered_distance(const double *x, const void *y, ptrdiff_t count, int is_double)
{
    return is_double ? ordered_sum(x, y, count, 1, 1) : ordered_sum(x, y, count, 0, 1);
}

/* The largest magnitude, rounded to float32. */
static inline float acl_largest_magnitude(const double *x, ptrdiff_t count)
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

/* Rounds x / scale, which must be under 127.5 in magnitude, to bytes with that zero point. Leaves the residuals in x. */
static inline void acl_round_leaving_residuals(double *restrict x, ptrdiff_t count, double scale, int zero_point,
                                               uint8_t *restrict bytes)
{
    const double inverse = 1 / scale, magic = 0x1.8p52; /* Doubles of this size are one apart. */
    for (ptrdiff_t i = 0; i < count; i++) {
        const double whole = (x[i] * inverse + magic) - magic;
        bytes[i] = (uint8_t)((int32_t)whole + zero_point);
        x[i] -= whole * scale;
    }
}

/* The factors of consecutive vectors or queries: a line of floats for each factor, `stride` floats apart. */
typedef struct {
    const float *data;
    ptrdiff_t stride;
} acl_factors;

/* One vector against many queries, or one query against many vectors. The estimate of a pair is its sum, times the two
 * scales (factor 0) unless it is a float, plus the products of their other factors. */
typedef struct {
    const char *sums;
    int has_float_sums;
    ptrdiff_t count;
    int factors;
    acl_factors one, many;
    const float *bars; /* one for each of the many, or else one for all */
    int has_one_bar;
} acl_screen;

ACL_INLINE ptrdiff_t screen_line(const acl_screen s, uint16_t *found, float *estimates, const int has_float_sums,
                                 const int factors)
{
    enum { VECTORS = ACL_SCREENED / LANES };
    vfloat one[ACL_MOST_FACTORS];
    float same_bars[ACL_SCREENED];
    ptrdiff_t count = 0;
    for (int factor = 0; factor < factors; factor++) one[factor] = splat_float(s.one.data[factor * s.one.stride]);
    if (s.has_one_bar)
        for (int i = 0; i < ACL_SCREENED; i++) same_bars[i] = s.bars[0];
    for (ptrdiff_t first = 0; first < s.count; first += ACL_SCREENED) {
        const float *const many = s.many.data + first, *const bars = s.has_one_bar ? same_bars : s.bars + first;
        vfloat estimate[VECTORS];
        vint bits = {0};
        uint64_t halves[2];
        ACL_UNROLL for (int i = 0; i < VECTORS; i++) {
            const vint sum = load_int(s.sums + 4 * (first + i * LANES));
            estimate[i] = has_float_sums ? (vfloat)sum : to_float(sum) * (one[0] * load_float(many + i * LANES));
        }
        for (int factor = 1; factor < factors; factor++)
            ACL_UNROLL for (int i = 0; i < VECTORS; i++)
                estimate[i] += one[factor] * load_float(many + factor * s.many.stride + i * LANES);
        ACL_UNROLL for (int i = 0; i < VECTORS; i++)
            bits |= (estimate[i] >= load_float(bars + i * LANES)) & ((vint){1, 2, 4, 8} << i * LANES);
        memcpy(halves, &bits, 16);
        halves[0] |= halves[1];
        if (__builtin_expect(!halves[0], 1))
            continue;
        ACL_UNROLL for (int i = 0; i < VECTORS; i++) store_float(estimates + first + i * LANES, estimate[i]);
        uint32_t passing = (uint32_t)(halves[0] | halves[0] >> 32);
        for (; passing && first + __builtin_ctz(passing) < s.count; passing &= passing - 1)
            found[count++] = (uint16_t)(first + __builtin_ctz(passing));
    }
    return count;
}

/* Lists the places whose estimates reach their bars, leaves those estimates at their places, and returns how many. */
static inline ptrdiff_t acl_screen_line(const acl_screen *screen, uint16_t *found, float *estimates)
{
    if (screen->has_float_sums)
        return screen_line(*screen, found, estimates, 1, screen->factors);
    switch (screen->factors) {
    case 2: return screen_line(*screen, found, estimates, 0, 2);
    case 3: return screen_line(*screen, found, estimates, 0, 3);
    default: return screen_line(*screen, found, estimates, 0, screen->factors);
    }
}

#endif
