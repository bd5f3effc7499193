/* vpdpbusd on 512 bits. A tile spans four panels of B, so each broadcast serves four instructions.
 *
 *                      b0 to b3: four panels                 (16 columns, 4 of depth each)
 *   broadcast of a    +--------+-------+-------+--------+
 *   (4 of depth)      |  6 rows x 4 accumulators of 16  |    24 + 4 + 1 = 29 registers
 *                     +--------+-------+-------+--------+
 */
#include "avx512vnni.h"

typedef vint vsum;
enum { MR = 6, NR = 16, GROUP = 4, ITEM = 1, HAS_TALL_TILES = 1 };
#include "../common/tile_on_rows.h"

ACL_INLINE vsum multiply_step(vsum sum, const char *a, const int row, const char *b)
{
    return (vsum)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)splat_word(a), _mm512_loadu_si512(b));
}

ACL_INLINE vsum finished_columns(const vsum *sums, const int row, const int index) { return sums[index]; }
ACL_INLINE int panels_per_tile(const int rows) { return rows <= 6 ? 4 : 2; }

ACL_DEFINE_TILE_METHOD(acl_avx512_integer, "avx512vnni", 350)
