/* Moving lanes about, by patterns known at compile time. Needs vector.h. */
#ifndef ACL_SHUFFLE_H
#define ACL_SHUFFLE_H

/* A literal, because gcc does not see that 64 bytes loaded from a table are constant. */
ACL_INLINE vint lane_numbers(void)
{
#if ACL_VECTOR_BYTES == 64
    return (vint){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#elif ACL_VECTOR_BYTES == 32
    return (vint){0, 1, 2, 3, 4, 5, 6, 7};
#else
    return (vint){0, 1, 2, 3};
#endif
}

/* Lanes from LANES on are those of `second`. */
ACL_INLINE vint shuffle(vint first, vint second, vint lanes)
{
#ifdef __clang__
    vint result = first;
    ACL_UNROLL for (int i = 0; i < LANES; i++) result[i] = (lanes[i] < LANES ? first : second)[lanes[i] % LANES];
    return result;
#else
    return __builtin_shuffle(first, second, lanes);
#endif
}

#endif
