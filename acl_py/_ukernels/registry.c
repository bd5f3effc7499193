/* The ISAs of this architecture. The build defines ACL_ISA_<NAME> as the address of each one's table,
 * or as NULL if the compiler could not build it. */
#include "matrix_unit.h"

extern const acl_isa acl_isa_portable;
extern const acl_isa acl_isa_avx512vnni, acl_isa_avxvnni, acl_isa_avx2;
extern const acl_isa acl_isa_i8mm, acl_isa_dotprod, acl_isa_neon;
extern const acl_matrix_isa acl_isa_amx, acl_isa_sme;

const acl_registry_entry acl_registry[] = {
#if defined(__x86_64__)
    {"amx", (const acl_isa *)ACL_ISA_AMX},
    {"avx512vnni", ACL_ISA_AVX512VNNI},
    {"avxvnni", ACL_ISA_AVXVNNI},
    {"avx2", ACL_ISA_AVX2},
#elif defined(__aarch64__)
    {"sme", (const acl_isa *)ACL_ISA_SME},
    {"i8mm", ACL_ISA_I8MM},
    {"dotprod", ACL_ISA_DOTPROD},
    {"neon", ACL_ISA_NEON},
#endif
    {"portable", &acl_isa_portable},
    {NULL, NULL},
};

#if !defined(__x86_64__) && !defined(__aarch64__)
unsigned acl_cpu_features(void) { return 0; }
#endif
