/* Weights in blocks, with widening multiplies. */
enum { ROWS = 1 };
#include "neon_blocks.h"

#include "../common/block_pairs.h"

ACL_INLINE vushort dot_bytes(vint weights, vint a)
{
    const int8x16_t w = (int8x16_t)weights, x = (int8x16_t)a;
    return (vushort)vpaddq_s16(vmull_s8(vget_low_s8(w), vget_low_s8(x)), vmull_high_s8(w, x));
}

ACL_INLINE vint add_halves(vushort sums) { return vpaddlq_s16((int16x8_t)sums); }

ACL_DEFINE_SUMS_FROM_PAIRS
ACL_DEFINE_BLOCK_METHOD(acl_neon_blocks, "neon-blocks", 18)
