/* What the Arm kernels for weights in blocks share: 16 registers of weights, for 8 columns. */
#include "neon.h"

enum { VECTORS = 2, HOLDS_WEIGHTS = 1, SIGNS_BYTES = 1, WIDENS_BYTES = 0 };
#include "../common/block_tile.h"

ACL_INLINE vfloat load_halves(const void *from) { return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from))); }

ACL_INLINE vint load_signed_bytes(const void *from)
{
    uint32_t bytes;
    memcpy(&bytes, from, 4);
    return vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(bytes))));
}
