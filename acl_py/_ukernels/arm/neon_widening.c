/* 8-bit products on any AArch64 core: smull to 16 bits, then sadalp into 32.
 *
 *                      b0     b1     b2     b3      (one column each, 16 of depth)
 *   a0 to a3          +------+------+------+------+
 *   (one row each)    |  4 x 4 accumulators       |   each holds four parts of one sum
 *                     +------+------+------+------+
 *
 * Two products never share a 16-bit lane, since twice -128 * -128 would not fit.
 */
#include "neon.h"

typedef int32x4_t vsum;
enum { MR = 4, NR = 4, GROUP = 16, ITEM = 1, A_IS_SIGNED = 1, ROWS_PER_SUM = 1 };
#include "../common/tile_on_panels.h"

ACL_INLINE vsum multiply_step(vsum sum, const char *a, const int row, const char *b)
{
    const int8x16_t x = load_bytes(a + row * GROUP_BYTES), y = load_bytes(b);
    sum = vpadalq_s16(sum, vmull_s8(vget_low_s8(x), vget_low_s8(y)));
    return vpadalq_s16(sum, vmull_high_s8(x, y));
}

ACL_INLINE vsum finished_columns(const vsum *sums, const int row, const int index)
{
    sums += LANES * index;
    return vpaddq_s32(vpaddq_s32(sums[0], sums[1]), vpaddq_s32(sums[2], sums[3]));
}

ACL_INLINE int panels_per_tile(const int rows) { return rows == 1 ? 2 : 1; }

ACL_DEFINE_TILE_METHOD(acl_neon_widening, "neon-widening", 22)
