/* common/primitives.h for NEON. */
#ifndef ACL_NEON_PRIMITIVES_H
#define ACL_NEON_PRIMITIVES_H

#include <arm_neon.h>

#define ACL_VECTOR_BYTES 16
#include "../common/primitives.h"

/* Not fmax and fmin, which would turn -0.0 into 0.0 where the other ISAs keep it. */
ACL_INLINE vfloat at_least(vfloat x, vfloat low) { return vbslq_f32(vcltq_f32(x, low), low, x); }
ACL_INLINE vfloat at_most(vfloat x, vfloat high) { return vbslq_f32(vcgtq_f32(x, high), high, x); }
ACL_INLINE vint clamp_int(vint x, vint low, vint high) { return vminq_s32(vmaxq_s32(x, low), high); }
ACL_INLINE vint round_to_int(vfloat x) { return vcvtnq_s32_f32(x); }
ACL_INLINE vint round_far_to_int(vfloat x) { return vcvtnq_s32_f32(x); /* it saturates */ }
ACL_INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return vfmaq_f32(c, a, b); }
ACL_INLINE vushort load_widened(const void *from) { return vmovl_u8(vld1_u8(from)); }
ACL_INLINE vushort load_sign_extended(const void *from) { return (vushort)vmovl_s8(vld1_s8(from)); }
ACL_INLINE vuint add_pairs(vuint first, vuint second) { return vpaddq_u32(first, second); }
ACL_INLINE unsigned lanes_at_least(vfloat x, vfloat bar) { return vaddvq_u32(vcgeq_f32(x, bar) & (vuint){1, 2, 4, 8}); }

ACL_INLINE vint multiply_high(vint x, vint m, vint nudge)
{
    const int64x2_t low = vmlal_s32(vmovl_s32(vget_low_s32(nudge)), vget_low_s32(x), vget_low_s32(m));
    const int64x2_t high = vmlal_high_s32(vmovl_high_s32(nudge), x, m);
    return vshrn_high_n_s64(vshrn_n_s64(low, 31), high, 31);
}

ACL_INLINE void add_products(vuint *sum, vint a, vint b)
{
    const int16x8_t x = vreinterpretq_s16_s32(a), y = vreinterpretq_s16_s32(b);
    *sum += (vuint)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}

ACL_INLINE void store_narrowed(void *to, vint first, vint second, const int size)
{
    const int16x8_t words = vuzp1q_s16(vreinterpretq_s16_s32(first), vreinterpretq_s16_s32(second));
    if (size == 2)
        memcpy(to, &words, sizeof words);
    else
        vst1_s8(to, vmovn_s16(words));
}

enum { HAS_FUSED_INSTRUCTION = 1 };
ACL_INLINE vfloat fused_multiply_add(vfloat a, vfloat b, vfloat c) { return multiply_add(a, b, c); }
ACL_INLINE vint larger_int(vint a, vint b) { return vmaxq_s32(a, b); }
ACL_INLINE vuint larger_uint(vuint a, vuint b) { return vmaxq_u32(a, b); }

ACL_INLINE vfloat look_up(const float *table, vint index)
{
    const uint8_t *const at = (const uint8_t *)table;
    const uint8x16x4_t bytes = {{vld1q_u8(at), vld1q_u8(at + 16), vld1q_u8(at + 32), vld1q_u8(at + 48)}};
    return (vfloat)vqtbl4q_u8(bytes, (uint8x16_t)((index & 15) * 0x04040404 + 0x03020100));
}

ACL_INLINE vint saturated_bytes(vint a, vint b, vint c, vint d)
{
    const int16x8_t first = vqmovn_high_s32(vqmovn_s32(a), b), second = vqmovn_high_s32(vqmovn_s32(c), d);
    return (vint)vqmovun_high_s16(vqmovun_s16(first), second);
}

ACL_INLINE vint offset_bytes(vint a, vint b, vint c, vint d, int offset)
{
    const int16x8_t first = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(a), b), vdupq_n_s16((int16_t)offset));
    const int16x8_t second = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(c), d), vdupq_n_s16((int16_t)offset));
    return (vint)vqmovun_high_s16(vqmovun_s16(first), second);
}

ACL_INLINE vint clamp_bytes(vint bytes, int low, int high)
{
    return (vint)vminq_u8(vmaxq_u8((uint8x16_t)bytes, vdupq_n_u8((uint8_t)low)), vdupq_n_u8((uint8_t)high));
}

#endif
