/* The 8-bit matrix instruction: smmla multiplies 2 rows by 2 columns, 8 of depth at a time.
 *
 *                       b0: columns 0-1   ...   b5: columns 10-11
 *   a0: rows 0-1       +----------------+-----+-----------------+
 *   ...                |   4 x 6 accumulators, each a 2 x 2     |    24 + 6 + 2 = 32 registers
 *   a3: rows 6-7       +----------------+-----+-----------------+
 */
#include "../blocks.h"
#include "cpu.h"
#include "neon.h"

typedef int32x4_t vsum;
enum { MR = 8, NR = 12, GROUP = 8, ITEM = 1, A_IS_SIGNED = 1, ROWS_PER_SUM = 2 };
#include "../common/tile_on_panels.h"

ACL_INLINE vsum multiply_step(vsum sum, const char *a, const int row, const char *b)
{
    return vmmlaq_s32(sum, load_bytes(a + row * GROUP_BYTES), load_bytes(b));
}

/* The even row is in the low half of each register, the odd row in the high half. */
ACL_INLINE vsum finished_columns(const vsum *sums, const int row, const int index)
{
    const int64x2_t left = vreinterpretq_s64_s32(sums[2 * index]), right = vreinterpretq_s64_s32(sums[2 * index + 1]);
    vsum columns = vreinterpretq_s32_s64(row % 2 ? vzip2q_s64(left, right) : vzip1q_s64(left, right));
    /* Without this barrier, gcc mixes the shuffles with the stage's steps and runs out of registers. */
    __asm__ volatile("" : "+w"(columns));
    return columns;
}

ACL_INLINE int panels_per_tile(const int rows) { return rows == 2 ? 2 : 1; }

ACL_DEFINE_TILE_METHOD(acl_i8mm, "i8mm", 120)

extern const acl_block_method acl_i8mm_blocks;

const acl_isa acl_isa_i8mm = {
    .name = "i8mm", .features = ACL_ARM_I8MM, .integer = &acl_i8mm, .floating = &acl_neon_float,
    .loops = &acl_loops_neon, .blocks = &acl_i8mm_blocks.method,
};
