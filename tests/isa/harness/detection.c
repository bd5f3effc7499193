/* x86 detection for processors and operating systems that no emulator here can imitate. The bit
 * positions are those of Intel's manual. */
#include "harness.h"

#ifdef __x86_64__
#include "x86/cpu.h"

enum { AVX2 = ACL_X86_AVX2_FMA, VEX = ACL_X86_AVX_VNNI, EVEX = ACL_X86_AVX512_VNNI, AMX = ACL_MATRIX_UNIT };
enum { ALL = AVX2 | VEX | EVEX | AMX };

static const struct {
    const char *missing;
    acl_x86_report cleared;
    unsigned features;
} CASES[] = {
    {"nothing", {0}, ALL},
    {"FMA", {.leaf1_ecx = 1u << 12}, 0},
    {"F16C", {.leaf1_ecx = 1u << 29}, 0},
    {"AVX", {.leaf1_ecx = 1u << 28}, 0},
    {"AVX2", {.leaf7_ebx = 1u << 5}, 0},
    {"saved YMM registers", {.xcr0 = 1u << 2}, 0},
    {"AVX-VNNI", {.leaf7_1_eax = 1u << 4}, ALL - VEX},
    {"AVX512F", {.leaf7_ebx = 1u << 16}, ALL - EVEX},
    {"AVX512DQ", {.leaf7_ebx = 1u << 17}, ALL - EVEX},
    {"AVX512BW", {.leaf7_ebx = 1u << 30}, ALL - EVEX},
    {"AVX512VL", {.leaf7_ebx = 1u << 31}, ALL - EVEX},
    {"AVX512_VNNI", {.leaf7_ecx = 1u << 11}, ALL - EVEX},
    {"saved mask registers", {.xcr0 = 1u << 5}, ALL - EVEX},
    {"saved upper halves of ZMM0-15", {.xcr0 = 1u << 6}, ALL - EVEX},
    {"saved ZMM16-31", {.xcr0 = 1u << 7}, ALL - EVEX},
    {"AMX-TILE", {.leaf7_edx = 1u << 24}, ALL - AMX},
    {"AMX-INT8", {.leaf7_edx = 1u << 25}, ALL - AMX},
    {"a saved tile configuration", {.xcr0 = 1u << 17}, ALL - AMX},
    {"saved tiles", {.xcr0 = 1u << 18}, ALL - AMX},
};

void check_detection(void)
{
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        const acl_x86_report c = CASES[i].cleared;
        const acl_x86_report report = {~c.leaf1_ecx, ~c.leaf7_ebx, ~c.leaf7_ecx, ~c.leaf7_edx, ~c.leaf7_1_eax, ~c.xcr0};
        REQUIRE(acl_x86_features(report) == CASES[i].features, "without %s", CASES[i].missing);
    }
}
#endif
