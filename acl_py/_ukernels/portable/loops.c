/* The vector loops in plain C, which the compiler maps to the baseline instruction set. */
#define ACL_VECTOR_BYTES 16
#include "../common/vector.h"
#include "fused.h"

ACL_INLINE vfloat at_least(vfloat x, vfloat low) { return (vfloat)choose(x < low, (vint)low, (vint)x); }
ACL_INLINE vfloat at_most(vfloat x, vfloat high) { return (vfloat)choose(x > high, (vint)high, (vint)x); }
ACL_INLINE vint clamp_int(vint x, vint low, vint high) { return choose(x < low, low, choose(x > high, high, x)); }
ACL_INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return a * b + c; }

/* Floats near 1.5 * 2^23 are one apart, so the addition rounds and leaves the integer in the bits. */
ACL_INLINE vint round_to_int(vfloat x)
{
    const vfloat magic = splat_float(12582912.0f);
    return (vint)((vuint)(x + magic) - (vuint)magic);
}

ACL_INLINE vint round_far_to_int(vfloat x)
{
    return round_to_int(at_most(at_least(x, splat_float(-0x1p21f)), splat_float(0x1p21f)));
}

ACL_INLINE vint multiply_high(vint x, vint m, vint nudge)
{
    for (int i = 0; i < LANES; i++) x[i] = (int32_t)(((int64_t)x[i] * m[i] + nudge[i]) >> 31);
    return x;
}

ACL_INLINE void add_products(vuint *sum, vint a, vint b)
{
    *sum += (vuint)(((vint)((vuint)a << 16) >> 16) * ((vint)((vuint)b << 16) >> 16) + (a >> 16) * (b >> 16));
}

ACL_INLINE vushort load_widened(const void *from)
{
    uint8_t __attribute__((vector_size(2 * LANES))) bytes;
    memcpy(&bytes, from, sizeof bytes);
    return __builtin_convertvector(bytes, vushort);
}

ACL_INLINE vushort load_sign_extended(const void *from) { return (vushort)((vshort)(load_widened(from) << 8) >> 8); }

ACL_INLINE vuint add_pairs(vuint first, vuint second)
{
    return (vuint){first[0], first[2], second[0], second[2]} + (vuint){first[1], first[3], second[1], second[3]};
}

ACL_INLINE unsigned lanes_at_least(vfloat x, vfloat bar)
{
    const vint bits = (x >= bar) & (vint){1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
}

ACL_INLINE void store_narrowed(void *to, vint first, vint second, const int size)
{
    for (int i = 0; i < 2 * LANES; i++) {
        const int32_t value = i < LANES ? first[i] : second[i - LANES];
        memcpy((char *)to + i * size, &value, size);
    }
}

enum { HAS_FUSED_INSTRUCTION = 0 };
ACL_INLINE vint larger_int(vint a, vint b) { return choose(a > b, a, b); }
ACL_INLINE vuint larger_uint(vuint a, vuint b) { return (vuint)choose(a > b, (vint)a, (vint)b); }

ACL_INLINE vfloat look_up(const float *table, vint index)
{
    return (vfloat){table[index[0] & 15], table[index[1] & 15], table[index[2] & 15], table[index[3] & 15]};
}

ACL_INLINE vint offset_bytes(vint a, vint b, vint c, vint d, int offset)
{
    const vint low = splat_int(-offset), high = splat_int(255 - offset);
    char bytes[4 * LANES];
    store_narrowed(bytes, clamp_int(a, low, high) + offset, clamp_int(b, low, high) + offset, 1);
    store_narrowed(bytes + 2 * LANES, clamp_int(c, low, high) + offset, clamp_int(d, low, high) + offset, 1);
    return load_int(bytes);
}

ACL_INLINE vint saturated_bytes(vint a, vint b, vint c, vint d) { return offset_bytes(a, b, c, d, 0); }

ACL_INLINE vint clamp_bytes(vint bytes, int low, int high)
{
    typedef uint8_t vbyte __attribute__((vector_size(ACL_VECTOR_BYTES)));
    const vbyte x = (vbyte)bytes, lows = (vbyte){0} + (uint8_t)low, highs = (vbyte){0} + (uint8_t)high;
    return choose((vint)(x < lows), (vint)lows, choose((vint)(x > highs), (vint)highs, bytes));
}

#include "../common/loops.h"

const acl_loops acl_loops_portable = ACL_LOOPS;
