/* What the AVX-512 files share. */
#ifndef ACL_AVX512VNNI_H
#define ACL_AVX512VNNI_H

#include "avx512vnni_primitives.h"

extern const acl_method acl_avx512_integer, acl_avx512_float;

#endif
