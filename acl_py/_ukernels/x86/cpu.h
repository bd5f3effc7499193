#ifndef ACL_X86_CPU_H
#define ACL_X86_CPU_H

/* ACL_MATRIX_UNIT stands for AMX. */
enum { ACL_X86_AVX2_FMA = 1, ACL_X86_AVX_VNNI = 2, ACL_X86_AVX512_VNNI = 4 };

/* What cpuid and xgetbv answered; 0 where they could not be asked. */
typedef struct {
    unsigned leaf1_ecx, leaf7_ebx, leaf7_ecx, leaf7_edx, leaf7_1_eax, xcr0;
} acl_x86_report;

unsigned acl_x86_features(acl_x86_report report);

/* Asks the operating system to let this process use AMX's tiles. Returns NULL, or why it may not. */
const char *acl_x86_request_tiles(void);

#endif
