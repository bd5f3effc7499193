/* Feature detection. Built without ISA flags, since it runs before anything is known. */
#include "cpu.h"

#include <cpuid.h>

#include "../matrix_unit.h"

#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>

enum { KNOWS_HOW_TO_ASK = 1, REQUEST_PERMISSION = 0x1023, FOR_TILE_DATA = 18 };

const char *acl_x86_request_tiles(void)
{
    const int is_refused = syscall(SYS_arch_prctl, REQUEST_PERMISSION, FOR_TILE_DATA) != 0;
    return is_refused ? "Linux refused its permission, as it does if a thread has a small signal stack" : NULL;
}

#else
/* Wine reports the tiles as Windows does, but a process that used them there would die. */
enum { KNOWS_HOW_TO_ASK = 0 };

const char *acl_x86_request_tiles(void) { return "acl_py uses it only on Linux"; }
#endif

/* Older compilers lack names for these. */
enum { LEAF7_ECX_AVX512_VNNI = 1 << 11, LEAF7_1_EAX_AVX_VNNI = 1 << 4, LEAF7_EDX_AMX_TILE_INT8 = 3 << 24 };
/* The registers that the operating system saves. */
enum { XCR0_XMM_YMM = 0x06, XCR0_MASKS_ZMM = 0xE0, XCR0_TILES = 3 << 17 };

static int has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

unsigned acl_x86_features(acl_x86_report r)
{
    if (!has_all(r.leaf1_ecx, bit_AVX | bit_FMA | bit_F16C) || !has_all(r.leaf7_ebx, bit_AVX2) ||
        !has_all(r.xcr0, XCR0_XMM_YMM))
        return 0;
    unsigned features = ACL_X86_AVX2_FMA;
    if (has_all(r.leaf7_1_eax, LEAF7_1_EAX_AVX_VNNI))
        features |= ACL_X86_AVX_VNNI;
    if (has_all(r.leaf7_ebx, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL) &&
        has_all(r.leaf7_ecx, LEAF7_ECX_AVX512_VNNI) && has_all(r.xcr0, XCR0_MASKS_ZMM))
        features |= ACL_X86_AVX512_VNNI;
    if (KNOWS_HOW_TO_ASK && has_all(r.leaf7_edx, LEAF7_EDX_AMX_TILE_INT8) && has_all(r.xcr0, XCR0_TILES))
        features |= ACL_MATRIX_UNIT;
    return features;
}

unsigned acl_cpu_features(void)
{
    acl_x86_report r = {0};
    unsigned last_subleaf = 0, eax, ebx, ecx, edx;
    if (__get_cpuid(1, &eax, &ebx, &r.leaf1_ecx, &edx) && has_all(r.leaf1_ecx, bit_OSXSAVE))
        __asm__ volatile("xgetbv" : "=a"(r.xcr0), "=d"(edx) : "c"(0));
    if (__get_cpuid_count(7, 0, &last_subleaf, &r.leaf7_ebx, &r.leaf7_ecx, &r.leaf7_edx) && last_subleaf >= 1)
        __get_cpuid_count(7, 1, &r.leaf7_1_eax, &ebx, &ecx, &edx);
    return acl_x86_features(r);
}
