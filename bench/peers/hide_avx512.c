/* Makes every library in a process see a CPU that has AVX2 and nothing newer, on Linux with CPUID faulting:
 *
 *     cc -O2 -shared -fPIC bench/peers/hide_avx512.c -o hide_avx512.so && LD_PRELOAD=./hide_avx512.so python bench/...
 *
 * ONNX Runtime and XNNPACK have no setting for that. */
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static long allow_cpuid(long allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed); }

static void answer_cpuid(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const unsigned leaf = registers[REG_RAX], part = registers[REG_RCX];
    unsigned a, b, c, d;
    if (info->si_code != SI_KERNEL || memcmp((void *)registers[REG_RIP], "\x0F\xA2", 2)) {
        signal(number, SIG_DFL); /* a real fault */
        return;
    }
    allow_cpuid(1);
    __cpuid_count(leaf, part, a, b, c, d);
    allow_cpuid(0);
    if (leaf == 7 && part == 0)
        b &= ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL | bit_AVX512IFMA), c = d = 0;
    else if (leaf == 7)
        a = d = 0;
    registers[REG_RAX] = a, registers[REG_RBX] = b, registers[REG_RCX] = c, registers[REG_RDX] = d;
    registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void start(void)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = answer_cpuid, .sa_flags = SA_SIGINFO}, NULL);
    if (allow_cpuid(0)) {
        perror("hide_avx512: CPUID faulting");
        _exit(1);
    }
}
