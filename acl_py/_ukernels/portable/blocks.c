/* Weights in blocks, in plain C. */
#define ACL_VECTOR_BYTES 16
#include "../common/vector.h"
#include "fused.h"

enum { ROWS = 1, VECTORS = 1, HOLDS_WEIGHTS = 1, SIGNS_BYTES = 1, WIDENS_BYTES = 0 };
#include "../common/block_tile.h"

#include "../common/block_pairs.h"

/* No step makes a subnormal float, which is slow, or is flushed to 0 where the program asked for that. */
ACL_INLINE vfloat load_halves(const void *from)
{
    uint16_t __attribute__((vector_size(2 * LANES))) halves;
    memcpy(&halves, from, sizeof halves);
    const vuint bits = __builtin_convertvector(halves, vuint);
    const vint size = (vint)bits & 0x7FFF;
    const vint widened = choose(size < 0x400, (vint)(to_float(size) * 0x1p-24f), (size << 13) + ((127 - 15) << 23));
    return (vfloat)((vuint)widened | (bits & 0x8000) << 16);
}

ACL_INLINE vint load_signed_bytes(const void *from)
{
    int8_t __attribute__((vector_size(LANES))) bytes;
    memcpy(&bytes, from, sizeof bytes);
    return __builtin_convertvector(bytes, vint);
}

ACL_INLINE vshort low_bytes(vint bytes) { return (vshort)((vushort)bytes << 8) >> 8; }

ACL_INLINE vushort dot_bytes(vint weights, vint a)
{
    return (vushort)(low_bytes(weights) * low_bytes(a) + ((vshort)weights >> 8) * ((vshort)a >> 8));
}

ACL_INLINE vint add_halves(vushort sums) { return ((vint)((vuint)sums << 16) >> 16) + ((vint)sums >> 16); }

ACL_DEFINE_SUMS_FROM_PAIRS
ACL_DEFINE_BLOCK_METHOD(acl_portable_blocks, "portable-blocks", 4)
