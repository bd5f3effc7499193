/* What makes the vpmaddubsw loops exact.
 *
 * A 16-bit lane sums two products of uint8 and int8 ("pairs"), or four ("quads"). It cannot
 * overflow if the positive values of B in that lane add up to at most 128, and the negative ones
 * too: 255 * 128 < 2^15. Packing takes the largest values out of each lane that breaks this bound,
 * and the remedy multiplies those few separately, across the rows of A.
 */
#ifndef ACL_AVX2_OUTLIERS_H
#define ACL_AVX2_OUTLIERS_H

#include "avx2.h"

/* Both panels are [depth / 4][16][4]; a single row of A is stored plain. */
enum { MR = 16, NR = 16, QUAD_BYTES = 64, B_GROUP = 4, DEPTH_STEP = 8, SAFE_SUM = 128 };

acl_split_fn acl_avx2_split_pairs, acl_avx2_split_quads;

#endif
