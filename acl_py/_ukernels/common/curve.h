/* The smooth activations, from an acl_curve. Needs vector.h and its primitives. */
#ifndef ACL_CURVE_H
#define ACL_CURVE_H

ACL_INLINE vfloat apply_curve(const acl_curve *curve, vfloat x)
{
    const vfloat t = at_most((vfloat)((vint)x & INT32_MAX), splat_float(curve->limit));
    const vfloat rate = fused_multiply_add(t, splat_float(curve->bend), splat_float(curve->slope));
    const vint piece = (vint)fused_multiply_add(t, rate, splat_float(12582912.0f)); /* rounded, in the low bits */
    vfloat tail = look_up(curve->coefficients[0], piece);
    ACL_UNROLL for (int i = 1; i < ACL_CURVE_TERMS; i++)
        tail = fused_multiply_add(tail, t, look_up(curve->coefficients[i], piece));
    return fused_multiply_add(-t, tail, at_least(x, splat_float(0)));
}

#endif
