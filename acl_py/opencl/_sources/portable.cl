// Plain OpenCL C for what ptx.cl does with NVIDIA's instructions.

INLINE int add_dot4(int sum, uint a_word, uint b_word)
{
    const int4 x = convert_int4(A_BYTES(a_word)), y = convert_int4(B_BYTES(b_word));
    return sum + x.x * y.x + x.y * y.y + x.z * y.z + x.w * y.w;
}

INLINE uint4 load_once(__global const uint4 *source) { return *source; }
