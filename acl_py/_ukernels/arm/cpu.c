/* Feature detection. The operating system reports only what both it and every core support. */
#include "cpu.h"

#include "../matrix_unit.h"

#if defined(__linux__)
#include <sys/auxv.h>

/* Spelled out because older C libraries lack the names. */
enum { CAP_ASIMDRDM = 1 << 12, CAP_ASIMDDP = 1 << 20 };
enum { CAP2_I8MM = 1 << 13, CAP2_SME = 1 << 23, CAP2_SME_I8I32 = 1 << 26 };

static int has_dotprod(void)
{
    /* The kernels are built for Armv8.2, which lets the compiler use the RDM instructions too. */
    const unsigned long needed = CAP_ASIMDRDM | CAP_ASIMDDP;
    return (getauxval(AT_HWCAP) & needed) == needed;
}

static int has_i8mm(void) { return (getauxval(AT_HWCAP2) & CAP2_I8MM) != 0; }

static int has_sme(void)
{
    const unsigned long needed = CAP2_SME | CAP2_SME_I8I32;
    return (getauxval(AT_HWCAP2) & needed) == needed;
}

#elif defined(__APPLE__)
#include <sys/sysctl.h>

static int is_set(const char *name)
{
    int value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) == 0 && value;
}

static int has_dotprod(void) { return is_set("hw.optional.arm.FEAT_DotProd"); }
static int has_i8mm(void) { return is_set("hw.optional.arm.FEAT_I8MM"); }
static int has_sme(void) { return is_set("hw.optional.arm.FEAT_SME"); }

#else
static int has_dotprod(void) { return 0; }
static int has_i8mm(void) { return 0; }
static int has_sme(void) { return 0; }
#endif

unsigned acl_cpu_features(void)
{
    if (!has_dotprod())
        return 0;
    return ACL_ARM_DOTPROD | (has_i8mm() ? ACL_ARM_I8MM : 0) | (has_sme() ? ACL_MATRIX_UNIT : 0);
}
