/* Stands in for x86/cpu.c, and claims the instructions that SIMDe and the trap handler provide. So no test needs a
 * host that can fake CPUID. */
#define acl_cpu_features real_cpu_features
#include "../../acl_py/_ukernels/x86/cpu.c"
#undef acl_cpu_features

unsigned acl_cpu_features(void)
{
    return real_cpu_features() | ACL_X86_AVX_VNNI | ACL_X86_AVX512_VNNI | ACL_MATRIX_UNIT;
}
