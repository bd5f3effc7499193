/* The contract of the depthwise loop, which convolves each channel with a filter of its own.
 *
 * A "step" is twice the ISA's lanes of channels. If the channels are not a whole number of steps, the last step starts
 * early, and overlaps the one before it. If they are fewer than one step, a whole step is read and written. */
#ifndef ACL_DEPTHWISE_H
#define ACL_DEPTHWISE_H

#include "ukernel.h"

/* The most taps whose products always add up within int32. */
#define ACL_DEPTHWISE_TAPS 32768
/* The most channels in a step, on any ISA. */
#define ACL_DEPTHWISE_STEP 32
/* The most pairs of taps in one pass. Their addresses stay in registers. */
#define ACL_DEPTHWISE_PAIRS 5

/* What lies under one tap, for each pixel in turn. A pixel's channels are adjacent. */
typedef struct {
    const char *x;
    ptrdiff_t pixel_stride;
} acl_tap;

/* One pass: for each pixel and channel, the sum over some taps of x * weight. */
typedef struct acl_depthwise {
    ptrdiff_t pixels, channels, tap_count;
    acl_tap taps[2 * ACL_DEPTHWISE_PAIRS]; /* after an odd count, one more that can be read and has weights of 0 */
    int is_signed;
    int is_first, is_last;   /* of these pixels' passes; until the last, `sums` is in the loop's own order */
    const int16_t *weights;  /* at the first pair of the first step */
    ptrdiff_t weight_stride; /* in elements, from one step to the next: those of the pairs of all the passes */
    int32_t *sums;
    ptrdiff_t sums_stride; /* in elements, from one pixel to the next; at least the whole steps */
} acl_depthwise;

/* Where a weight lies among those of its step. `channel` counts from the step's first. */
static inline ptrdiff_t acl_depthwise_place(ptrdiff_t step, ptrdiff_t tap, ptrdiff_t channel)
{
    return (tap / 2 * 2 + channel / 4 % 2) * step + channel / 8 * 8 + channel % 4 * 2 + tap % 2;
}

static inline void acl_run_depthwise(const acl_loops *loops, const acl_depthwise *pass) { loops->depthwise(pass); }

#endif
