/* The ISAs of this build. The build defines ACL_HAVE_<NAME> for each one that compiled. */
#include "ukernel.h"

extern const acl_isa acl_isa_portable, acl_isa_avx2;

const acl_registry_entry acl_registry[] = {
#if defined(__x86_64__)
#ifdef ACL_HAVE_AVX2
    {"avx2", &acl_isa_avx2},
#else
    {"avx2", NULL},
#endif
#endif
    {"portable", &acl_isa_portable},
    {NULL, NULL},
};

#if !defined(__x86_64__)
unsigned acl_cpu_features(void) { return 0; }
#endif
