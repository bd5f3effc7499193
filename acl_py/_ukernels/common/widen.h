/* Needs vector.h and its primitives. */
#ifndef ACL_WIDEN_H
#define ACL_WIDEN_H

#include "interleave.h"

/* One of the 16 / LANES vectors that 32 bytes in registers widen to. */
ACL_INLINE vushort widened_part(const bytes16 halves[2], const int index)
{
#ifdef ACL_HAS_MASKS /* one load of both halves would wait for their stores */
    return (vushort)_mm512_cvtepu8_epi16(_mm256_set_m128i((__m128i)halves[1], (__m128i)halves[0]));
#else
    return load_widened((const char *)halves + 2 * LANES * index);
#endif
}

#endif
