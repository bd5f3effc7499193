/* Between float32 and quantized values. Needs vector.h and its primitives. */
#ifndef ACL_QUANTIZE_H
#define ACL_QUANTIZE_H

/* As integers, the magnitudes of NaN and infinity exceed those of all finite floats. */
ACL_INLINE vint not_finite(vfloat x) { return ((vint)x & INT32_MAX) > 0x7F7FFFFF; }

ACL_INLINE int find_range_by(const acl_stretch run, float *low, float *high, const int step)
{
    enum { CHAINS = 2 };
    vfloat lows[CHAINS], highs[CHAINS];
    vint bad = {0};
    ptrdiff_t i = 0;
    for (int c = 0; c < CHAINS; c++) lows[c] = splat_float(*low), highs[c] = splat_float(*high);
    while (i + CHAINS * LANES <= run.count)
        ACL_UNROLL for (int c = 0; c < CHAINS; c++, i += LANES) {
            const vfloat x = load_float(run.real + 4 * i);
            bad |= not_finite(x);
            if (step) {
                store_float(low + i, at_most(load_float(low + i), x));
                store_float(high + i, at_least(load_float(high + i), x));
            } else {
                lows[c] = at_most(lows[c], x);
                highs[c] = at_least(highs[c], x);
            }
        }
    if (!step) {
        const vfloat lowest = at_most(lows[0], lows[1]), highest = at_least(highs[0], highs[1]);
        float least = *low, most = *high;
        for (int lane = 0; lane < LANES; lane++) {
            least = lowest[lane] < least ? lowest[lane] : least;
            most = highest[lane] > most ? highest[lane] : most;
        }
        *low = least, *high = most;
    }
    for (; i < run.count; i++) {
        float x;
        memcpy(&x, run.real + 4 * i, 4);
        bad |= not_finite(splat_float(x));
        low[i * step] = x < low[i * step] ? x : low[i * step];
        high[i * step] = x > high[i * step] ? x : high[i * step];
    }
    return none_set(bad);
}

static int find_range(const acl_stretch *run, float *low, float *high)
{
    return run->step ? find_range_by(*run, low, high, 1) : find_range_by(*run, low, high, 0);
}

/* 2 * LANES values from index i on. Returns a mask of those that are not finite. */
ACL_INLINE vint quantize_step(const acl_stretch *run, ptrdiff_t i, vfloat scale, vint zero, const int step)
{
    const int32_t lowest = run->is_signed ? -128 : 0;
    vint values[2], bad = {0};
    ACL_UNROLL for (int half = 0; half < 2; half++) {
        const ptrdiff_t at = i + half * LANES;
        const vfloat x = load_float(run->real + 4 * at);
        if (step)
            scale = load_float(run->scale + at), zero = load_int(run->zero_point + at);
        bad |= not_finite(x);
        const vfloat y = at_most(at_least(x / scale, to_float(lowest - zero)), to_float(lowest + 255 - zero));
        values[half] = (vint)((vuint)round_to_int(y) + (vuint)zero);
    }
    store_narrowed(run->quantized + i, values[0], values[1], 1);
    return bad;
}

ACL_INLINE int quantize_by(const acl_stretch run, const int step)
{
    const vfloat scale = splat_float(*run.scale);
    const vint zero = splat_int(*run.zero_point);
    vint bad = {0};
    ptrdiff_t i = 0;
    for (; i + 2 * LANES <= run.count; i += 2 * LANES) bad |= quantize_step(&run, i, scale, zero, step);
    if (i < run.count) {
        float real[2 * LANES] = {0}, scales[2 * LANES];
        int32_t zeros[2 * LANES];
        char values[2 * LANES];
        const acl_stretch tail = {(char *)real, values, 0, 1, scales, zeros, 1, run.is_signed};
        memcpy(real, run.real + 4 * i, 4 * (run.count - i));
        for (int lane = 0; step && lane < 2 * LANES; lane++) {
            const ptrdiff_t at = acl_min(i + lane, run.count - 1);
            scales[lane] = run.scale[at], zeros[lane] = run.zero_point[at];
        }
        bad |= quantize_step(&tail, 0, scale, zero, step);
        memcpy(run.quantized + i, values, run.count - i);
    }
    return none_set(bad);
}

static int quantize(const acl_stretch *run) { return run->step ? quantize_by(*run, 1) : quantize_by(*run, 0); }

/* Left to the compiler's vectoriser. The difference is taken in a type that holds it exactly. */
#define DEQUANTIZE_LOOP(type, difference, step)                                               \
    for (ptrdiff_t i = 0; i < run.count; i++) {                                               \
        type value;                                                                           \
        memcpy(&value, run.quantized + i * sizeof value, sizeof value);                       \
        real[i] = (float)((difference)value - run.zero_point[i * step]) * run.scale[i * step]; \
    }

ACL_INLINE void dequantize_by(const acl_stretch run, float *restrict real, const int step)
{
    if (run.size == 4)
        DEQUANTIZE_LOOP(int32_t, double, step)
    else if (run.size == 2)
        DEQUANTIZE_LOOP(int16_t, int32_t, step)
    else if (run.is_signed)
        DEQUANTIZE_LOOP(int8_t, int32_t, step)
    else
        DEQUANTIZE_LOOP(uint8_t, int32_t, step)
}

static void dequantize(const acl_stretch *run)
{
    if (run->step)
        dequantize_by(*run, (float *)run->real, 1);
    else
        dequantize_by(*run, (float *)run->real, 0);
}

#endif
