/* What the 256-bit kernels for weights in blocks share. */
#include "avx2.h"
#include "avx2_primitives.h"

enum { VECTORS = 4, HOLDS_WEIGHTS = 0, SIGNS_BYTES = 0 };
#include "../common/block_tile.h"

ACL_INLINE vfloat load_halves(const void *from) { return _mm256_cvtph_ps(_mm_loadu_si128(from)); }
ACL_INLINE vint load_signed_bytes(const void *from) { return (vint)_mm256_cvtepi8_epi32(_mm_loadl_epi64(from)); }
