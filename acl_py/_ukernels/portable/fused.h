/* a * b + c with one rounding, on a CPU without that instruction. libm's fmaf is slow there, and wrong in some
 * C libraries. Needs vector.h. */
#ifndef ACL_FUSED_H
#define ACL_FUSED_H

/* The product is exact in double. The sum is rounded to odd, after which rounding again to float does no harm. */
ACL_INLINE vfloat fused_multiply_add(vfloat a, vfloat b, vfloat c)
{
    typedef double vdouble __attribute__((vector_size(2 * ACL_VECTOR_BYTES)));
    typedef uint64_t vbits __attribute__((vector_size(2 * ACL_VECTOR_BYTES)));
    const vdouble product = __builtin_convertvector(a, vdouble) * __builtin_convertvector(b, vdouble);
    const vdouble addend = __builtin_convertvector(c, vdouble), sum = product + addend, kept = sum - product;
    const vdouble error = (product - (sum - kept)) + (addend - kept); /* NaN if the sum is not finite */
    const vbits size = (vbits)error << 1 >> 1;
    const vbits inexact = (-size & (size - 0x7FF0000000000000)) >> 63;
    const vbits rounded_away = ((vbits)error ^ (vbits)sum) >> 63 & inexact;
    return __builtin_convertvector((vdouble)(((vbits)sum - rounded_away) | inexact), vfloat);
}

#endif
