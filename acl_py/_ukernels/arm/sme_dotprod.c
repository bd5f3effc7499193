/* The NEON kernel beside SME, for small products. It is dotprod.c's step on SME's panels of B, which are wider.
 *
 *                       b0: columns 0-3   ...   b3: columns 12-15    (4 of depth each)
 *   a0: rows 0-3       +----------------+-----+-----------------+
 *   (a lane each)      |       4 rows x 4 accumulators of 4     |    16 + 4 + 1 = 21 registers
 *                      +----------------+-----+-----------------+
 */
enum { MR = 4, NR = 16 };
#include "dotprod_tile.h"

ACL_DEFINE_TILE_METHOD(acl_sme_dotprod, "sme-dotprod", 200)
