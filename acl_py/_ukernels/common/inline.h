/* The templates in this folder are inline functions whose `const` parameters are constants at
 * every call, so each ISA gets its own unrolled copy, built with its own flags. */
#ifndef ACL_INLINE_H
#define ACL_INLINE_H

#include <string.h>

#include "../ukernel.h"

#define ACL_INLINE static inline __attribute__((always_inline))

#ifdef __clang__
#define ACL_UNROLL _Pragma("clang loop unroll(full)")
#else
#define ACL_UNROLL _Pragma("GCC unroll 32")
#endif

ACL_INLINE ptrdiff_t acl_min(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

#endif
