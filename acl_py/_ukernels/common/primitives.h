/* What each ISA defines beyond vector.h, for the loops and the stages. */
#ifndef ACL_PRIMITIVES_H
#define ACL_PRIMITIVES_H

#include "vector.h"

/* x < low ? low : x, and its twin: NaN and the sign of zero pass through. */
ACL_INLINE vfloat at_least(vfloat x, vfloat low);
ACL_INLINE vfloat at_most(vfloat x, vfloat high);
ACL_INLINE vint clamp_int(vint x, vint low, vint high);
ACL_INLINE vint larger_int(vint a, vint b);
ACL_INLINE vuint larger_uint(vuint a, vuint b);
/* Ties to even; |x| < 2^22. With an ISA that uses tile.h, any x that fits int32 will do. */
ACL_INLINE vint round_to_int(vfloat x);
/* The same for any x but NaN. From 2^21 on, the result is only sure to be that far out on the same side. */
ACL_INLINE vint round_far_to_int(vfloat x);
/* floor((x * m + nudge) / 2^31), for m above INT32_MIN and nudge not negative. */
ACL_INLINE vint multiply_high(vint x, vint m, vint nudge);
/* a * b + c, fused or not. */
ACL_INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c);
/* The same with one rounding. HAS_FUSED_INSTRUCTION says whether that is quick. */
ACL_INLINE vfloat fused_multiply_add(vfloat a, vfloat b, vfloat c);
/* table[index % 16] in each lane. */
ACL_INLINE vfloat look_up(const float *table, vint index);
/* The lanes of all four in turn, saturated to unsigned bytes. */
ACL_INLINE vint saturated_bytes(vint a, vint b, vint c, vint d);
/* The same after adding `offset`, from 0 to 255, which does not wrap. */
ACL_INLINE vint offset_bytes(vint a, vint b, vint c, vint d, int offset);
/* Clamps each unsigned byte. */
ACL_INLINE vint clamp_bytes(vint bytes, int low, int high);
/* Adds to each 32-bit lane the products of its two signed 16-bit halves in `a` and `b`. */
ACL_INLINE void add_products(vuint *sum, vint a, vint b);
/* 2 * LANES unsigned bytes, or signed ones, as 16-bit values. */
ACL_INLINE vushort load_widened(const void *from);
ACL_INLINE vushort load_sign_extended(const void *from);
/* The sums of neighbouring lanes of `first`, then of `second`. */
ACL_INLINE vuint add_pairs(vuint first, vuint second);
/* Bit i says whether x[i] >= bar[i], which is false for NaN. */
ACL_INLINE unsigned lanes_at_least(vfloat x, vfloat bar);
/* The low `size` bytes (1 or 2) of each lane of `first`, then of `second`. */
ACL_INLINE void store_narrowed(void *to, vint first, vint second, const int size);

#endif
