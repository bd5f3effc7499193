/* The depthwise loop. Needs vector.h and its primitives.
 *
 * add_products sums two 16-bit products in each lane, so the values of two taps are widened and zipped together. A zip
 * is quick only within 16 bytes, so of every eight channels, one vector of sums has the first four and another the rest.
 * The weights are laid out to match, and the sums are put in order when they are stored. */
#ifndef ACL_DEPTHWISE_LOOP_H
#define ACL_DEPTHWISE_LOOP_H

#include "../depthwise.h"
#include "shuffle.h"

enum { STEP_CHANNELS = 2 * LANES };

/* Each lane gets one channel of both taps. `half` picks the first or the last four of every eight channels. */
ACL_INLINE vint zip_taps(vushort first, vushort second, const int half)
{
    const vint channels = (lane_numbers() >> 2) * 8 + 4 * half + (lane_numbers() & 3);
    const vushort order = (vushort)(channels | (channels + STEP_CHANNELS) << 16);
#ifdef __clang__
    vushort zipped = first;
    ACL_UNROLL for (int i = 0; i < STEP_CHANNELS; i++) zipped[i] = (i % 2 ? second : first)[order[i] % STEP_CHANNELS];
    return (vint)zipped;
#else
    return (vint)__builtin_shuffle(first, second, order);
#endif
}

/* The sums of LANES channels from `first` on. */
ACL_INLINE vuint in_order(const vuint *halves, const int first)
{
    const vint channels = lane_numbers() + first;
    const vint lanes = (channels >> 3) * 4 + (channels & 3) + (channels >> 2 & 1) * LANES;
    return (vuint)shuffle((vint)halves[0], (vint)halves[1], lanes);
}

/* Constants in each copy of the code. */
typedef struct {
    int taps, is_signed;
    int is_only_pass; /* it is both the first and the last */
} pass_shape;

ACL_INLINE vushort load_tap(const char *from, const pass_shape shape)
{
    return shape.is_signed ? load_sign_extended(from) : load_widened(from);
}

/* Until the last pass, each step keeps its sums in a `slot` of its own, also where it overlaps another's channels. */
ACL_INLINE void depthwise_step(const acl_depthwise *d, const char *const *x, const int16_t *weights, int32_t *sums,
                               ptrdiff_t channel, ptrdiff_t slot, const pass_shape shape)
{
    vuint halves[2] = {{0}, {0}};
    if (!shape.is_only_pass && !d->is_first)
        halves[0] = load_uint(sums + slot), halves[1] = load_uint(sums + slot + LANES);
    ACL_UNROLL for (int tap = 0; tap < shape.taps; tap += 2) {
        const vushort first = load_tap(x[tap] + channel, shape);
        const vushort second = tap + 1 < shape.taps ? load_tap(x[tap + 1] + channel, shape) : first;
        ACL_UNROLL for (int half = 0; half < 2; half++)
            add_products(&halves[half], zip_taps(first, second, half), load_int(weights + (tap + half) * STEP_CHANNELS));
    }
    ACL_UNROLL for (int half = 0; half < 2; half++)
        if (shape.is_only_pass || d->is_last)
            store_int(sums + channel + half * LANES, (vint)in_order(halves, half * LANES));
        else
            store_int(sums + slot + half * LANES, (vint)halves[half]);
}

ACL_INLINE void depthwise_pixels(const acl_depthwise *restrict d, const pass_shape shape)
{
    const ptrdiff_t last_step = d->channels > STEP_CHANNELS ? d->channels - STEP_CHANNELS : 0;
    const ptrdiff_t weight_stride = shape.is_only_pass ? (shape.taps + 1) / 2 * 2 * STEP_CHANNELS : d->weight_stride;
    const char *x[2 * ACL_DEPTHWISE_PAIRS];
    ACL_UNROLL for (int tap = 0; tap < shape.taps; tap++) x[tap] = d->taps[tap].x;
    for (ptrdiff_t pixel = 0; pixel < d->pixels; pixel++) {
        int32_t *const sums = d->sums + pixel * d->sums_stride;
        const int16_t *weights = d->weights;
        ptrdiff_t slot = 0;
        for (; slot < last_step; slot += STEP_CHANNELS, weights += weight_stride)
            depthwise_step(d, x, weights, sums, slot, slot, shape);
        depthwise_step(d, x, weights, sums, last_step, slot, shape);
        ACL_UNROLL for (int tap = 0; tap < shape.taps; tap++) x[tap] += d->taps[tap].pixel_stride;
    }
}

ACL_INLINE void depthwise_of_sign(const acl_depthwise *d, const int is_signed)
{
    if (d->tap_count == 9 && d->is_first && d->is_last) { /* 3 x 3, which is by far the most common */
        depthwise_pixels(d, (pass_shape){9, is_signed, 1});
        return;
    }
    switch ((d->tap_count + 1) / 2) {
    case 1: depthwise_pixels(d, (pass_shape){2, is_signed, 0}); break;
    case 2: depthwise_pixels(d, (pass_shape){4, is_signed, 0}); break;
    case 3: depthwise_pixels(d, (pass_shape){6, is_signed, 0}); break;
    case 4: depthwise_pixels(d, (pass_shape){8, is_signed, 0}); break;
    default: depthwise_pixels(d, (pass_shape){2 * ACL_DEPTHWISE_PAIRS, is_signed, 0});
    }
}

static void depthwise(const acl_depthwise *pass)
{
    if (pass->is_signed)
        depthwise_of_sign(pass, 1);
    else
        depthwise_of_sign(pass, 0);
}

#endif
