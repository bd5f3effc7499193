// OpenCL C for what ptx.cl does with NVIDIA's instructions.
// Build options: DOT (1 to use cl_khr_integer_dot_product).

INLINE int add_dot4(int sum, uint a_word, uint b_word)
{
#if !DOT
    const int4 x = convert_int4(A_BYTES(a_word)), y = convert_int4(B_BYTES(b_word));
    return sum + x.x * y.x + x.y * y.y + x.z * y.z + x.w * y.w;
#elif A_SIGNED && B_SIGNED
    return sum + dot_4x8packed_ss_int(a_word, b_word);
#elif A_SIGNED
    return sum + dot_4x8packed_su_int(a_word, b_word);
#elif B_SIGNED
    return sum + dot_4x8packed_us_int(a_word, b_word);
#else
    return sum + (int)dot_4x8packed_uu_uint(a_word, b_word);
#endif
}

INLINE uint4 load_once(__global const uint4 *source) { return *source; }
