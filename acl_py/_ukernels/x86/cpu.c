/* Feature detection. Built without ISA flags, since it runs before anything is known. */
#include "cpu.h"

#include <cpuid.h>

#include "../ukernel.h"

enum { XCR0_XMM_YMM = 0x6 };

static unsigned registers_saved_by_os(void)
{
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

unsigned acl_cpu_features(void)
{
    const unsigned basics = bit_OSXSAVE | bit_AVX | bit_FMA;
    unsigned eax, ebx, ecx, edx;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || (ecx & basics) != basics)
        return 0;
    if ((registers_saved_by_os() & XCR0_XMM_YMM) != XCR0_XMM_YMM)
        return 0;
    if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) || !(ebx & bit_AVX2))
        return 0;
    return ACL_X86_AVX2_FMA;
}
