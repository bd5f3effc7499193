/* The depthwise loop. Needs vector.h and its primitives.
 *
 * Values are widened to 16 bits, so each 32-bit lane holds an even channel and the odd one after it. add_products adds
 * the two together, which is not wanted here. So a second sum takes the odd channel alone, and the even one is their
 * difference. That needs no shuffle until the sums are stored. */
#ifndef ACL_DEPTHWISE_LOOP_H
#define ACL_DEPTHWISE_LOOP_H

#include "../depthwise.h"
#include "shuffle.h"

enum { STEP_CHANNELS = 2 * LANES, STEP_PIXELS = 4 };

ACL_INLINE void store_channels(int32_t *to, vuint both, vuint odd)
{
    const vint even = (vint)(both - odd);
    const vint first_half = (lane_numbers() >> 1) + (lane_numbers() & 1) * LANES;
    store_int(to, shuffle(even, (vint)odd, first_half));
    store_int(to + LANES, shuffle(even, (vint)odd, first_half + LANES / 2));
}

/* A few pixels share each load of the weights. */
ACL_INLINE void depthwise_step(const acl_depthwise *d, ptrdiff_t pixel, ptrdiff_t channel, const int pixels,
                               const int is_signed)
{
    const vushort x_zero = (vushort){0} + (uint16_t)d->x_zero;
    const vushort weight_zero = (vushort)load_int(d->weight_zeros + channel);
    vuint both[STEP_PIXELS], odd[STEP_PIXELS];
    ACL_UNROLL for (int p = 0; p < pixels; p++) both[p] = odd[p] = (vuint){0};
    for (ptrdiff_t row = 0; row < d->tap_rows; row++) {
        const char *const x = d->x + pixel * d->pixel_stride + row * d->x_row_stride + channel;
        const int16_t *const weights = d->weights + row * d->weight_row_stride + channel;
        for (ptrdiff_t col = 0; col < d->tap_cols; col++) {
            const vint weight = (vint)((vushort)load_int(weights + col * d->weight_col_stride) - weight_zero);
            const vint odd_weight = weight & ~0xFFFF;
            ACL_UNROLL for (int p = 0; p < pixels; p++) {
                const char *const from = x + col * d->x_col_stride + p * d->pixel_stride;
                const vint values = (vint)((is_signed ? load_sign_extended(from) : load_widened(from)) - x_zero);
                add_products(&both[p], values, weight);
                add_products(&odd[p], values, odd_weight);
            }
        }
    }
    ACL_UNROLL for (int p = 0; p < pixels; p++)
        store_channels(d->sums + (pixel + p) * d->sums_stride + channel, both[p], odd[p]);
}

/* The last step overlaps the one before it. */
ACL_INLINE void depthwise_pixels(const acl_depthwise *d, ptrdiff_t pixel, const int pixels, const int is_signed)
{
    const ptrdiff_t last = d->channels > STEP_CHANNELS ? d->channels - STEP_CHANNELS : 0;
    for (ptrdiff_t channel = 0; channel < d->channels; channel += STEP_CHANNELS)
        depthwise_step(d, pixel, acl_min(channel, last), pixels, is_signed);
}

ACL_INLINE void depthwise_of_sign(const acl_depthwise d, const int is_signed)
{
    ptrdiff_t pixel = 0;
    for (; pixel + STEP_PIXELS <= d.pixels; pixel += STEP_PIXELS) depthwise_pixels(&d, pixel, STEP_PIXELS, is_signed);
    for (; pixel < d.pixels; pixel++) depthwise_pixels(&d, pixel, 1, is_signed);
}

static void depthwise(const acl_depthwise *run)
{
    if (run->is_signed)
        depthwise_of_sign(*run, 1);
    else
        depthwise_of_sign(*run, 0);
}

#endif
