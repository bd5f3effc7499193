// The CPU's cosine, which it computes in float64. Many devices have no float64, so this does the same three
// operations in integers, each rounded to nearest as IEEE 754 says.

#define DOUBLE_BITS 53
#define FLOAT_BITS 24
// A root or a quotient is found to this many bits. With whether anything remains, they settle how it rounds.
#define FOUND_BITS 56

// A positive number: digits * 2^exponent.
typedef struct {
    ulong digits;
    int exponent;
} Real;

// The same number, with `bits` digits. It must not have more.
INLINE Real widened(Real x, int bits)
{
    const int shift = (int)clz(x.digits) - (64 - bits);
    return (Real){x.digits << shift, x.exponent - shift};
}

// Rounds a number of more than `bits` digits, or a little more than it if `has_remainder`. Ties go to even.
INLINE Real rounded(Real x, bool has_remainder, int bits)
{
    const int shift = 64 - (int)clz(x.digits) - bits;
    const ulong kept = x.digits >> shift, dropped = x.digits - (kept << shift), midpoint = 1UL << (shift - 1);
    const bool goes_up = dropped > midpoint || (dropped == midpoint && (has_remainder || kept % 2 == 1));
    return (Real){kept + goes_up, x.exponent + shift};
}

INLINE Real double_product(Real x, Real y)
{
    x = widened(x, 64);
    y = widened(y, 64);
    const Real high_half = {mul_hi(x.digits, y.digits), x.exponent + y.exponent + 64};
    return rounded(high_half, x.digits * y.digits != 0, DOUBLE_BITS);
}

// Each step brings down two digits of x, and finds one of the root.
INLINE Real double_root(Real x)
{
    x = widened(x, 64);
    if (x.exponent % 2 != 0) x = (Real){x.digits / 2, x.exponent + 1};
    ulong root = 0, remainder = 0;
    for (int step = 0; step < FOUND_BITS; step++) {
        remainder = 4 * remainder + (step < 32 ? x.digits >> (62 - 2 * step) & 3 : 0);
        const ulong next_square = 4 * root + 1;
        const bool fits = remainder >= next_square;
        remainder -= fits ? next_square : 0;
        root = 2 * root + fits;
    }
    return rounded((Real){root, x.exponent / 2 + 32 - FOUND_BITS}, remainder != 0, DOUBLE_BITS);
}

INLINE Real double_quotient(Real x, Real y)
{
    x = widened(x, 62);
    y = widened(y, 62);
    ulong quotient = 0, remainder = x.digits;
    for (int step = 0; step < FOUND_BITS; step++) {
        const bool fits = remainder >= y.digits;
        remainder = 2 * (remainder - (fits ? y.digits : 0));
        quotient = 2 * quotient + fits;
    }
    return rounded((Real){quotient, x.exponent - y.exponent + 1 - FOUND_BITS}, remainder != 0, DOUBLE_BITS);
}

// The three integers are below 2^53, where float64 holds them exactly.
INLINE float cosine(long dot, long query_square, long square)
{
    if (dot == 0) return 0;
    const Real norms = double_root(double_product((Real){query_square, 0}, (Real){square, 0}));
    const Real size = rounded(double_quotient((Real){abs(dot), 0}, norms), false, FLOAT_BITS);
    return ldexp((float)(dot < 0 ? -(int)size.digits : (int)size.digits), size.exponent);
}
