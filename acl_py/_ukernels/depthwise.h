/* The contract of the depthwise loop, which convolves each channel with a filter of its own. */
#ifndef ACL_DEPTHWISE_H
#define ACL_DEPTHWISE_H

#include "ukernel.h"

/* The most taps whose products always add up within int32. */
#define ACL_DEPTHWISE_TAPS 32768
/* The loop takes up to this many channels in a step. */
#define ACL_DEPTHWISE_STEP 32

/* Evenly spaced pixels that use the same rectangle of taps. For each pixel and channel,
 *     sum = the sum over those taps of (x - x_zero) * (weight - weight_zero).
 * A pixel's channels are adjacent everywhere. With fewer than twice the ISA's lanes, the loop reads and writes that many. */
typedef struct acl_depthwise {
    ptrdiff_t pixels, channels;
    ptrdiff_t tap_rows, tap_cols; /* either may be 0 */
    const char *x;                /* at the first tap of the first pixel */
    ptrdiff_t pixel_stride, x_row_stride, x_col_stride;
    int is_signed;
    int16_t x_zero;
    const int16_t *weights;                         /* at the first tap */
    ptrdiff_t weight_row_stride, weight_col_stride; /* in elements */
    const int16_t *weight_zeros;                    /* one for each channel */
    int32_t *sums;
    ptrdiff_t sums_stride; /* in elements, from one pixel to the next */
} acl_depthwise;

static inline void acl_run_depthwise(const acl_loops *loops, const acl_depthwise *run) { loops->depthwise(run); }

#endif
