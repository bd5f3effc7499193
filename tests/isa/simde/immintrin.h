/* Stands in for the compiler's header, so that the VNNI files run unchanged on a processor without VNNI. */
#ifndef SIMDE_IMMINTRIN_H
#define SIMDE_IMMINTRIN_H

#include_next <immintrin.h>

#ifdef __AVX512BW__
#include <simde/x86/avx512/dpbusd.h>
#else
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#endif

/* One copy each: inlined into every unrolled tile, these take minutes to compile. */
static __attribute__((noinline, unused)) __m256i dpbusd256(__m256i sum, __m256i a, __m256i b)
{
    return simde_mm256_dpbusd_epi32(sum, a, b);
}

static __attribute__((noinline, unused)) __m512i dpbusd512(__m512i sum, __m512i a, __m512i b)
{
    return simde_mm512_dpbusd_epi32(sum, a, b);
}

#undef _mm256_dpbusd_avx_epi32
#undef _mm512_dpbusd_epi32
#define _mm256_dpbusd_avx_epi32 dpbusd256
#define _mm512_dpbusd_epi32 dpbusd512

#undef _mm512_dpwssd_epi32
#define _mm512_dpwssd_epi32(sum, a, b) _mm512_add_epi32(sum, _mm512_madd_epi16(a, b))

#ifndef __AVX512BW__
/* SIMDe 0.7 gives this alias the wrong parameters. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

/* Conversions that SIMDe 0.7 lacks. */
#define VECTOR_OF(type, count) type __attribute__((vector_size(count * sizeof(type))))
#define CONVERT(v, from, to, count) __builtin_convertvector((VECTOR_OF(from, count))(v), VECTOR_OF(to, count))
#ifndef _mm512_cvtps_epi32
#define _mm512_cvtps_epi32(v) CONVERT(simde_mm512_roundscale_ps(v, 0), float, int32_t, 16)
#endif
#ifndef _mm512_cvtepu8_epi16
#define _mm512_cvtepu8_epi16(v) CONVERT(v, uint8_t, uint16_t, 32)
#endif
#ifndef _mm512_cvtepi8_epi16
#define _mm512_cvtepi8_epi16(v) CONVERT(v, int8_t, int16_t, 32)
#endif
#ifndef _mm512_cvtepi8_epi32
#define _mm512_cvtepi8_epi32(v) (__m512i) CONVERT(v, int8_t, int32_t, 16)
#endif
#ifndef _mm512_cvtph_ps
static inline __attribute__((always_inline)) __m512 from_halves(__m256i halves)
{
    const union { __m256 parts[2]; __m512 whole; } floats = {
        {_mm256_cvtph_ps(_mm256_castsi256_si128(halves)), _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1))},
    };
    return floats.whole;
}
#define _mm512_cvtph_ps from_halves
#endif
#ifndef _mm512_cvtepi32_epi16
#define _mm512_cvtepi32_epi16(v) (__m256i) CONVERT(v, int32_t, int16_t, 16)
#endif
#ifndef _mm512_cvtepi32_epi8
#define _mm512_cvtepi32_epi8(v) (__m128i) CONVERT(v, int32_t, int8_t, 16)
#endif
#endif

#endif
