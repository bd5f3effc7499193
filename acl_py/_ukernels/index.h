/* The contract of the loops of a search of float vectors. Values may be unaligned. */
#ifndef ACL_INDEX_H
#define ACL_INDEX_H

#include "ukernel.h"

#define ACL_PARTIAL_SUMS 16 /* of a score; this is part of its definition */
#define ACL_MOST_FACTORS 6

/* The factors of consecutive vectors or queries: a line of floats for each factor, `stride` floats apart. */
typedef struct {
    const float *data;
    ptrdiff_t stride;
} acl_factors;

/* One vector against many queries, or one query against many vectors. The estimate of a pair is its sum, times the two
 * scales (factor 0) unless it is a float, plus the products of their other factors. ACL_MERGE_OVERREAD more sums,
 * factors and bars of the many may be read. */
typedef struct {
    const char *sums;
    int has_float_sums;
    ptrdiff_t count;
    int factors;
    acl_factors one, many;
    const float *bars; /* one for each of the many, or else one for all */
    int has_one_bar;
} acl_screen;

typedef struct acl_index_loops {
    /* These two add up in the order that docs/search.md defines. `y` holds doubles or floats. */
    double (*dot)(const double *x, const void *y, ptrdiff_t count, int y_is_double);
    double (*distance)(const double *x, const void *y, ptrdiff_t count, int y_is_double);
    void (*widen)(const void *floats, ptrdiff_t count, double *to);
    /* x = x * stretch - amount * y */
    void (*subtract)(double *x, ptrdiff_t count, double stretch, double amount, const double *y);
    float (*largest_magnitude)(const double *x, ptrdiff_t count); /* rounded to float32 */
    /* Rounds x / scale, which must be under 127.5 in magnitude, to bytes with that zero point. Leaves the residuals in x. */
    void (*round_leaving_residuals)(double *x, ptrdiff_t count, double scale, int zero_point, uint8_t *bytes);
    /* Lists the places whose estimates reach their bars, leaves those estimates at their places, and returns how many.
     * It may write ACL_MERGE_OVERREAD more estimates. */
    ptrdiff_t (*screen)(const acl_screen *screen, uint16_t *found, float *estimates);
} acl_index_loops;

static inline const acl_index_loops *acl_index_loops_of(const acl_isa *isa) { return isa->loops->index; }

#endif
