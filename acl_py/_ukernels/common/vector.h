/* Vectors of ACL_VECTOR_BYTES, in the compiler's own notation. An ISA's file defines that size,
 * includes this, and then defines the primitives declared at the end. */
#ifndef ACL_VECTOR_H
#define ACL_VECTOR_H

#include "inline.h"

typedef int32_t vint __attribute__((vector_size(ACL_VECTOR_BYTES)));
typedef uint32_t vuint __attribute__((vector_size(ACL_VECTOR_BYTES)));
typedef float vfloat __attribute__((vector_size(ACL_VECTOR_BYTES)));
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
ACL_INLINE vfloat splat_float(float x) { return x - (vfloat){0}; /* unlike a sum, this keeps -0.0 */ }
ACL_INLINE vfloat to_float(vint v) { return __builtin_convertvector(v, vfloat); }
ACL_INLINE vint choose(vint mask, vint yes, vint no) { return (mask & yes) | (~mask & no); }

/* x < low ? low : x, and its twin: NaN and the sign of zero pass through. */
ACL_INLINE vfloat at_least(vfloat x, vfloat low);
ACL_INLINE vfloat at_most(vfloat x, vfloat high);
ACL_INLINE vint clamp_int(vint x, vint low, vint high);
/* Ties to even; |x| < 2^22. */
ACL_INLINE vint round_to_int(vfloat x);
/* floor((x * m + nudge) / 2^31), for m and nudge not negative. */
ACL_INLINE vint multiply_high(vint x, vint m, vint nudge);
/* a * b + c, fused or not. */
ACL_INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c);
/* In each 32-bit lane, the sum of the products of its two signed 16-bit halves. */
ACL_INLINE vint dot_pairs(vint a, vint b);
/* 2 * LANES unsigned bytes, as 16-bit values. */
ACL_INLINE vushort load_widened(const void *from);
/* The low `size` bytes (1 or 2) of each lane of `first`, then of `second`. */
ACL_INLINE void store_narrowed(void *to, vint first, vint second, const int size);

#endif
