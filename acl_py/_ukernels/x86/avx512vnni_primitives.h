/* common/primitives.h for AVX-512 with VNNI. */
#ifndef ACL_AVX512VNNI_PRIMITIVES_H
#define ACL_AVX512VNNI_PRIMITIVES_H

#include <immintrin.h>

#define ACL_VECTOR_BYTES 64
#include "../common/primitives.h"

/* vmaxps and vminps return their second operand when the comparison is false. */
ACL_INLINE vfloat at_least(vfloat x, vfloat low) { return _mm512_max_ps(low, x); }
ACL_INLINE vfloat at_most(vfloat x, vfloat high) { return _mm512_min_ps(high, x); }
ACL_INLINE vint round_to_int(vfloat x) { return (vint)_mm512_cvtps_epi32(x); }
/* A float beyond int32 converts to INT32_MIN, which is wrong only above. */
ACL_INLINE vint round_far_to_int(vfloat x) { return round_to_int(at_most(x, splat_float(0x1p21f))); }
ACL_INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return _mm512_fmadd_ps(a, b, c); }

ACL_INLINE void add_products(vuint *sum, vint a, vint b)
{
    *sum = (vuint)_mm512_dpwssd_epi32((__m512i)*sum, (__m512i)a, (__m512i)b);
}

ACL_INLINE vint clamp_int(vint x, vint low, vint high)
{
    return (vint)_mm512_min_epi32(_mm512_max_epi32((__m512i)x, (__m512i)low), (__m512i)high);
}

ACL_INLINE vint multiply_high(vint x, vint m, vint nudge)
{
    typedef uint64_t wide __attribute__((vector_size(64)));
    const wide even = (wide)_mm512_mul_epi32((__m512i)x, (__m512i)m) + ((wide)nudge & UINT32_MAX);
    const wide odd = (wide)_mm512_mul_epi32((__m512i)((wide)x >> 32), (__m512i)((wide)m >> 32)) + ((wide)nudge >> 32);
    return (vint)_mm512_mask_blend_epi32(0xAAAA, (__m512i)(even >> 31), (__m512i)(odd << 1));
}

ACL_INLINE vushort load_widened(const void *from)
{
    return (vushort)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const __m256i *)from));
}

ACL_INLINE vushort load_sign_extended(const void *from)
{
    return (vushort)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const __m256i *)from));
}

ACL_INLINE vuint add_pairs(vuint first, vuint second)
{
    const vint even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return (vuint)_mm512_permutex2var_epi32((__m512i)first, (__m512i)even, (__m512i)second)
           + (vuint)_mm512_permutex2var_epi32((__m512i)first, (__m512i)(even + 1), (__m512i)second);
}

ACL_INLINE unsigned lanes_at_least(vfloat x, vfloat bar) { return _mm512_cmp_ps_mask(x, bar, _CMP_GE_OQ); }

ACL_INLINE void store_narrowed(void *to, vint first, vint second, const int size)
{
    if (size == 2) {
        _mm256_storeu_si256((__m256i *)to, _mm512_cvtepi32_epi16((__m512i)first));
        _mm256_storeu_si256((__m256i *)to + 1, _mm512_cvtepi32_epi16((__m512i)second));
    } else {
        _mm_storeu_si128((__m128i *)to, _mm512_cvtepi32_epi8((__m512i)first));
        _mm_storeu_si128((__m128i *)to + 1, _mm512_cvtepi32_epi8((__m512i)second));
    }
}

enum { HAS_FUSED_INSTRUCTION = 1 };
ACL_INLINE vfloat fused_multiply_add(vfloat a, vfloat b, vfloat c) { return multiply_add(a, b, c); }
ACL_INLINE vint larger_int(vint a, vint b) { return (vint)_mm512_max_epi32((__m512i)a, (__m512i)b); }
ACL_INLINE vuint larger_uint(vuint a, vuint b) { return (vuint)_mm512_max_epu32((__m512i)a, (__m512i)b); }
ACL_INLINE vfloat look_up(const float *table, vint index) { return _mm512_permutexvar_ps((__m512i)index, load_float(table)); }

/* Packing works within each 128 bits, so the bytes are put in order afterwards. */
ACL_INLINE __m512i pack_shorts(vint a, vint b) { return _mm512_packs_epi32((__m512i)a, (__m512i)b); }

ACL_INLINE vint pack_bytes(__m512i first, __m512i second)
{
    const vint order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (vint)_mm512_permutexvar_epi32((__m512i)order, _mm512_packus_epi16(first, second));
}

ACL_INLINE vint saturated_bytes(vint a, vint b, vint c, vint d)
{
    return pack_bytes(pack_shorts(a, b), pack_shorts(c, d));
}

ACL_INLINE vint offset_bytes(vint a, vint b, vint c, vint d, int offset)
{
    const __m512i offsets = _mm512_set1_epi16((int16_t)offset);
    return pack_bytes(_mm512_adds_epi16(pack_shorts(a, b), offsets), _mm512_adds_epi16(pack_shorts(c, d), offsets));
}

ACL_INLINE vint clamp_bytes(vint bytes, int low, int high)
{
    const __m512i raised = _mm512_max_epu8((__m512i)bytes, _mm512_set1_epi8((char)low));
    return (vint)_mm512_min_epu8(raised, _mm512_set1_epi8((char)high));
}

#endif
