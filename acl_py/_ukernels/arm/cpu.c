/* Feature detection. The operating system reports only what both it and every core support. */
#include "cpu.h"

#include "../ukernel.h"

#if defined(__linux__)
#include <sys/auxv.h>

/* Spelled out because older C libraries lack the names. */
enum { CAP_ASIMDRDM = 1 << 12, CAP_ASIMDDP = 1 << 20, CAP2_I8MM = 1 << 13 };

static int has_dotprod(void)
{
    /* The kernels are built for Armv8.2, which lets the compiler use the RDM instructions too. */
    const unsigned long needed = CAP_ASIMDRDM | CAP_ASIMDDP;
    return (getauxval(AT_HWCAP) & needed) == needed;
}

static int has_i8mm(void) { return (getauxval(AT_HWCAP2) & CAP2_I8MM) != 0; }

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

#else
static int has_dotprod(void) { return 0; }
static int has_i8mm(void) { return 0; }
#endif

unsigned acl_cpu_features(void) { return has_dotprod() ? ACL_ARM_DOTPROD | (has_i8mm() ? ACL_ARM_I8MM : 0) : 0; }
