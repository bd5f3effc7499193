/* What the NEON files share, and what later Arm ISAs borrow from them. */
#ifndef ACL_NEON_H
#define ACL_NEON_H

#include "neon_primitives.h"

extern const acl_method acl_neon_widening, acl_neon_float;
extern const acl_loops acl_loops_neon;

ACL_INLINE int8x16_t load_bytes(const char *from) { return vld1q_s8((const int8_t *)from); }

/* The intrinsics want their lane as a literal. */
#define BY_LANE(intrinsic, sum, b, a, lane)  \
    ((lane) == 0   ? intrinsic(sum, b, a, 0) \
     : (lane) == 1 ? intrinsic(sum, b, a, 1) \
     : (lane) == 2 ? intrinsic(sum, b, a, 2) \
                   : intrinsic(sum, b, a, 3))

#endif
