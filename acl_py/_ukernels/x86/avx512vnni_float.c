/* float32 with FMA on 512 bits.
 *
 *                      b0 to b3: four panels                 (16 columns each)
 *   broadcast of a    +--------+-------+-------+--------+
 *                     |  6 rows x 4 accumulators of 16  |    24 + 4 + 1 = 29 registers
 *                     +--------+-------+-------+--------+
 */
#include "avx512vnni.h"

typedef vfloat vsum;
enum { MR = 6, NR = 16, GROUP = 1, ITEM = 4, HAS_TALL_TILES = 1 };
#include "../common/tile_on_rows.h"

ACL_INLINE vsum multiply_step(vsum sum, const char *a, const int row, const char *b)
{
    return _mm512_fmadd_ps((vfloat)splat_word(a), _mm512_loadu_ps(b), sum);
}

ACL_INLINE vsum finished_columns(const vsum *sums, const int row, const int index) { return sums[index]; }
ACL_INLINE int panels_per_tile(const int rows) { return rows <= 2 ? 8 : rows <= 6 ? 4 : 2; }

ACL_DEFINE_TILE_METHOD(acl_avx512_float, "avx512-float", 80)
