/* Vectors of ACL_VECTOR_BYTES, in the compiler's own notation. An ISA's file defines that size,
 * then includes this. */
#ifndef ACL_VECTOR_H
#define ACL_VECTOR_H

#include "inline.h"

#if ACL_VECTOR_BYTES == 64 && defined(__AVX512BW__)
#include <immintrin.h>
#define ACL_HAS_MASKS 1
#endif

typedef int32_t vint __attribute__((vector_size(ACL_VECTOR_BYTES)));
typedef uint32_t vuint __attribute__((vector_size(ACL_VECTOR_BYTES)));
typedef float vfloat __attribute__((vector_size(ACL_VECTOR_BYTES)));
typedef int16_t vshort __attribute__((vector_size(ACL_VECTOR_BYTES)));
typedef uint16_t vushort __attribute__((vector_size(ACL_VECTOR_BYTES)));

enum { LANES = ACL_VECTOR_BYTES / 4 };

ACL_INLINE vuint load_uint(const void *from)
{
    vuint v;
    memcpy(&v, from, sizeof v);
    return v;
}

ACL_INLINE vint load_int(const void *from) { return (vint)load_uint(from); }
ACL_INLINE vfloat load_float(const void *from) { return (vfloat)load_uint(from); }
ACL_INLINE void store_int(void *to, vint v) { memcpy(to, &v, sizeof v); }
ACL_INLINE void store_float(void *to, vfloat v) { memcpy(to, &v, sizeof v); }
ACL_INLINE vint splat_int(int32_t x) { return (vint){0} + x; }

ACL_INLINE vint splat_word(const void *from)
{
    int32_t word;
    memcpy(&word, from, 4);
    return splat_int(word);
}

ACL_INLINE vfloat splat_float(float x) { return x - (vfloat){0}; /* unlike a sum, this keeps -0.0 */ }
ACL_INLINE vfloat to_float(vint v) { return __builtin_convertvector(v, vfloat); }
ACL_INLINE vint choose(vint mask, vint yes, vint no) { return (mask & yes) | (~mask & no); }

ACL_INLINE void assume_part(ptrdiff_t size)
{
    if (size < 1 || size > ACL_VECTOR_BYTES)
        __builtin_unreachable();
}

/* The first `size` bytes of a vector, from 1 to all of them. The rest load as 0. */
ACL_INLINE vint load_part(const void *from, ptrdiff_t size)
{
#ifdef ACL_HAS_MASKS
    return (vint)_mm512_maskz_loadu_epi8(UINT64_MAX >> (64 - size), from);
#else
    vint v = {0};
    assume_part(size);
    copy_short((char *)&v, from, size);
    return v;
#endif
}

ACL_INLINE void store_part(void *to, vint v, ptrdiff_t size)
{
#ifdef ACL_HAS_MASKS
    _mm512_mask_storeu_epi8(to, UINT64_MAX >> (64 - size), (__m512i)v);
#else
    assume_part(size);
    copy_short(to, (const char *)&v, size);
#endif
}

ACL_INLINE uint32_t sum_of_lanes(vuint v)
{
    typedef uint32_t four __attribute__((vector_size(16)));
    union { vuint whole; four parts[LANES / 4]; } split = {v};
    four sum = split.parts[0];
    ACL_UNROLL for (int i = 1; i < LANES / 4; i++) sum += split.parts[i];
    sum += (four){sum[2], sum[3], sum[0], sum[1]};
    return sum[0] + sum[1];
}

ACL_INLINE int none_set(vint mask)
{
    int32_t any = 0;
    for (int i = 0; i < LANES; i++) any |= mask[i];
    return !any;
}

#endif
