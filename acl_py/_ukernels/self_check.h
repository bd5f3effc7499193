#ifndef ACL_SELF_CHECK_H
#define ACL_SELF_CHECK_H

#include "ukernel.h"

/* Runs an ISA's kernels and loops on a small problem. Returns NULL if they all agree with the portable ISA, and
 * otherwise the name of the first part that does not. */
const char *acl_self_check(const acl_isa *isa);
/* The parts that even an ISA which ran on hardware needs, as most of their code has run only under emulation. */
const char *acl_self_check_blocks(const acl_isa *isa);
const char *acl_self_check_transformer(const acl_isa *isa);

#endif
