/* The range, quantize and dequantize loops. */
#include <math.h>

#include "harness.h"

static acl_stretch random_run(ptrdiff_t count, ptrdiff_t step, int size, int is_signed)
{
    const ptrdiff_t parameters = step ? count : 1;
    float *const real = caller_array(4 * count), *const scales = caller_array(4 * parameters);
    int32_t *const zeros = caller_array(4 * parameters);
    /* Eighths over a scale of a quarter make ties. */
    for (ptrdiff_t i = 0; i < count; i++) real[i] = random_between(-800, 800) / (random_bits() % 16 ? 8.0f : 1e-30f);
    for (ptrdiff_t i = 0; i < parameters; i++) {
        scales[i] = random_bits() & 1 ? 0.25f : random_between(1, 999) / 777.0f;
        zeros[i] = random_between(0, 255) - 128 * is_signed;
    }
    return (acl_stretch){(char *)real, caller_array(size * count), count, step, scales, zeros, size, is_signed};
}

static int64_t quantized(const acl_stretch *run, ptrdiff_t i)
{
    const char *const at = run->quantized + i * run->size;
    if (run->size == 1)
        return run->is_signed ? *(int8_t *)at : *(uint8_t *)at;
    return run->size == 2 ? *(int16_t *)at : *(int32_t *)at;
}

static void check_forward(const acl_loops *loops, const acl_stretch run)
{
    float *const real = (float *)run.real;
    const ptrdiff_t ranges = run.step ? run.count : 1;
    float *const low = caller_array(4 * ranges), *const high = caller_array(4 * ranges);
    for (ptrdiff_t i = 0; i < ranges; i++) low[i] = -1, high[i] = 2;
    REQUIRE(loops->find_range(&run, low, high) && loops->quantize(&run), "%td finite values", run.count);
    float least = -1, most = 2;
    for (ptrdiff_t i = 0; i < run.count; i++) {
        const ptrdiff_t at = i * run.step;
        const double lowest = -128 * run.is_signed;
        const double rounded = (double)rintf(real[i] / run.scale[at]) + run.zero_point[at];
        REQUIRE(quantized(&run, i) == fmin(fmax(rounded, lowest), lowest + 255), "value %td of %td", i, run.count);
        least = fminf(run.step ? -1 : least, real[i]), most = fmaxf(run.step ? 2 : most, real[i]);
        if (run.step || i == run.count - 1)
            REQUIRE(low[at] == least && high[at] == most, "range %td of %td", at, run.count);
    }
    real[random_between(0, run.count - 1)] = random_bits() & 1 ? NAN : -INFINITY;
    REQUIRE(!loops->find_range(&run, low, high) && !loops->quantize(&run), "%td values, one not finite", run.count);
    release_arrays();
}

static void check_backward(const acl_loops *loops, const acl_stretch run)
{
    loops->dequantize(&run);
    for (ptrdiff_t i = 0; i < run.count; i++) {
        const float wanted = (float)(quantized(&run, i) - run.zero_point[i * run.step]) * run.scale[i * run.step];
        REQUIRE(((float *)run.real)[i] == wanted, "value %td of %td, size %d", i, run.count, run.size);
    }
    release_arrays();
}

void check_quantize(const acl_loops *loops)
{
    for (int count = 1; count <= 140; count++)
        for (int step = 0; step < 2; step++)
            for (int is_signed = 0; is_signed < 2; is_signed++) {
                check_forward(loops, random_run(count, step, 1, is_signed));
                check_backward(loops, random_run(count, step, 1, is_signed));
                check_backward(loops, random_run(count, step, 2 << is_signed, 1));
            }
}
