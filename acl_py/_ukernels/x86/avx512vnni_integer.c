/* vpdpbusd on 512 bits. A tile spans two panels of B, so each broadcast serves two instructions.
 *
 *                      b0: one panel     b1: the next        (16 columns, 4 of depth each)
 *   broadcast of a    +----------------+----------------+
 *   (4 of depth)      | 12 rows x 2 accumulators of 16  |    24 + 2 + 1 = 27 registers
 *                     +----------------+----------------+
 */
#include "avx512vnni.h"

typedef vint vsum;
enum { MR = 12, NR = 16, GROUP = 4, ITEM = 1, A_IS_SIGNED = 0, TILE_ROWS = 12, ROWS_PER_SUM = 1 };
#include "../common/tile.h"

ACL_INLINE vsum multiply_step(vsum sum, const char *a, const int row, const char *b)
{
    const __m512i factor = _mm512_set1_epi32(*(const int32_t *)(a + row * GROUP_BYTES));
    return (vsum)_mm512_dpbusd_epi32((__m512i)sum, factor, _mm512_loadu_si512(b));
}

ACL_INLINE vsum finished_columns(const vsum *sums, const int row, const int index) { return sums[index]; }
ACL_INLINE int panels_per_tile(const int rows) { return rows <= 2 ? 8 : rows <= 6 ? 4 : 2; }

ACL_DEFINE_TILE_METHOD(acl_avx512_integer, "avx512vnni")
