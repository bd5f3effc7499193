/* common/primitives.h for AVX2. */
#ifndef ACL_AVX2_PRIMITIVES_H
#define ACL_AVX2_PRIMITIVES_H

#include <immintrin.h>

#define ACL_VECTOR_BYTES 32
#include "../common/primitives.h"

/* vmaxps and vminps return their second operand when the comparison is false. */
ACL_INLINE vfloat at_least(vfloat x, vfloat low) { return _mm256_max_ps(low, x); }
ACL_INLINE vfloat at_most(vfloat x, vfloat high) { return _mm256_min_ps(high, x); }
ACL_INLINE vint round_to_int(vfloat x) { return (vint)_mm256_cvtps_epi32(x); }
/* A float beyond int32 converts to INT32_MIN, which is wrong only above. */
ACL_INLINE vint round_far_to_int(vfloat x) { return round_to_int(at_most(x, splat_float(0x1p21f))); }
ACL_INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return _mm256_fmadd_ps(a, b, c); }
ACL_INLINE void add_products(vuint *sum, vint a, vint b) { *sum += (vuint)_mm256_madd_epi16((__m256i)a, (__m256i)b); }

ACL_INLINE vint clamp_int(vint x, vint low, vint high)
{
    return (vint)_mm256_min_epi32(_mm256_max_epi32((__m256i)x, (__m256i)low), (__m256i)high);
}

ACL_INLINE vint multiply_high(vint x, vint m, vint nudge)
{
    typedef uint64_t wide __attribute__((vector_size(32)));
    const wide even = (wide)_mm256_mul_epi32((__m256i)x, (__m256i)m) + ((wide)nudge & UINT32_MAX);
    const wide odd = (wide)_mm256_mul_epi32((__m256i)((wide)x >> 32), (__m256i)((wide)m >> 32)) + ((wide)nudge >> 32);
    return (vint)_mm256_blend_epi32((__m256i)(even >> 31), (__m256i)(odd << 1), 0xAA);
}

ACL_INLINE vushort load_widened(const void *from)
{
    return (vushort)_mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)from));
}

ACL_INLINE vushort load_sign_extended(const void *from)
{
    return (vushort)_mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)from));
}

ACL_INLINE vuint add_pairs(vuint first, vuint second)
{
    return (vuint)_mm256_permute4x64_epi64(_mm256_hadd_epi32((__m256i)first, (__m256i)second), 0xD8);
}

ACL_INLINE unsigned lanes_at_least(vfloat x, vfloat bar) { return _mm256_movemask_ps((vfloat)(x >= bar)); }

ACL_INLINE void store_narrowed(void *to, vint first, vint second, const int size)
{
    const int32_t mask = size == 1 ? 0xFF : 0xFFFF;
    const __m256i words = _mm256_permute4x64_epi64(
        _mm256_packus_epi32((__m256i)(first & mask), (__m256i)(second & mask)), 0xD8);
    if (size == 2)
        _mm256_storeu_si256((__m256i *)to, words);
    else
        _mm_storeu_si128((__m128i *)to,
                         _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
}

enum { HAS_FUSED_INSTRUCTION = 1 };
ACL_INLINE vfloat fused_multiply_add(vfloat a, vfloat b, vfloat c) { return multiply_add(a, b, c); }
ACL_INLINE vint larger_int(vint a, vint b) { return (vint)_mm256_max_epi32((__m256i)a, (__m256i)b); }
ACL_INLINE vuint larger_uint(vuint a, vuint b) { return (vuint)_mm256_max_epu32((__m256i)a, (__m256i)b); }

ACL_INLINE vfloat look_up(const float *table, vint index)
{
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(load_float(table), (__m256i)index),
                            _mm256_permutevar8x32_ps(load_float(table + 8), (__m256i)index), (vfloat)((vuint)index << 28));
}

/* Packing works within each 128 bits, so the bytes are put in order afterwards. */
ACL_INLINE __m256i pack_shorts(vint a, vint b) { return _mm256_packs_epi32((__m256i)a, (__m256i)b); }

ACL_INLINE vint pack_bytes(__m256i first, __m256i second)
{
    return (vint)_mm256_permutevar8x32_epi32(_mm256_packus_epi16(first, second), (__m256i)(vint){0, 4, 1, 5, 2, 6, 3, 7});
}

ACL_INLINE vint saturated_bytes(vint a, vint b, vint c, vint d)
{
    return pack_bytes(pack_shorts(a, b), pack_shorts(c, d));
}

ACL_INLINE vint offset_bytes(vint a, vint b, vint c, vint d, int offset)
{
    const __m256i offsets = _mm256_set1_epi16((int16_t)offset);
    return pack_bytes(_mm256_adds_epi16(pack_shorts(a, b), offsets), _mm256_adds_epi16(pack_shorts(c, d), offsets));
}

ACL_INLINE vint clamp_bytes(vint bytes, int low, int high)
{
    const __m256i raised = _mm256_max_epu8((__m256i)bytes, _mm256_set1_epi8((char)low));
    return (vint)_mm256_min_epu8(raised, _mm256_set1_epi8((char)high));
}

#endif
