/* AVX-VNNI: vpdpbusd on 256 bits, which sums in 32 bits and so is exact. The rest is AVX2's.
 *
 *                      b0: columns 0-7   b1: columns 8-15    (4 of depth each)
 *   broadcast of a    +----------------+----------------+
 *   (4 of depth)      |  6 rows x 2 accumulators of 8   |
 *                     +----------------+----------------+
 */
#include "../blocks.h"
#include "avx2.h"
#include "avx2_primitives.h"
#include "cpu.h"

typedef vint vsum;
enum { MR = 6, NR = 16, GROUP = 4, ITEM = 1, HAS_TALL_TILES = 0 };
#include "../common/tile_on_rows.h"

ACL_INLINE vsum multiply_step(vsum sum, const char *a, const int row, const char *b)
{
    return (vsum)_mm256_dpbusd_avx_epi32((__m256i)sum, broadcast32(a), load256(b));
}

ACL_INLINE vsum finished_columns(const vsum *sums, const int row, const int index) { return sums[index]; }
ACL_INLINE int panels_per_tile(const int rows) { return rows == 1 ? 4 : rows == 2 ? 2 : 1; }

ACL_DEFINE_TILE_METHOD(acl_avxvnni, "avxvnni", 170)

extern const acl_block_method acl_avxvnni_blocks;

const acl_isa acl_isa_avxvnni = {
    .name = "avxvnni", .features = ACL_X86_AVX2_FMA | ACL_X86_AVX_VNNI, .integer = &acl_avxvnni,
    .floating = &acl_avx2_float, .loops = &acl_loops_avx2, .blocks = &acl_avxvnni_blocks.method,
};
