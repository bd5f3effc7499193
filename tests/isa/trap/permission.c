/* Answers for Linux when the process asks to use the tiles. REFUSE_TILES in the environment makes it say no. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "trap.h"

enum { ARCH_REQ_XCOMP_PERM = 0x1023, XFEATURE_XTILEDATA = 18 };

_Atomic int permission_requests; /* Tests read this. */
static _Atomic int is_granted;

int may_use_tiles(void) { return is_granted; }

static int host_has_tiles(void)
{
    unsigned low, high;
    __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low >> XFEATURE_XTILEDATA & 1;
}

long syscall(long number, ...)
{
    long words[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++) words[i] = va_arg(arguments, long);
    va_end(arguments);
    if (number == SYS_arch_prctl && (int)words[0] == ARCH_REQ_XCOMP_PERM && (int)words[1] == XFEATURE_XTILEDATA) {
        permission_requests++;
        if (getenv("REFUSE_TILES")) {
            errno = ENOSPC;
            return -1;
        }
        /* A host with real tiles runs the instructions itself, and so needs the real permission. */
        if (!host_has_tiles()) {
            is_granted = 1;
            return 0;
        }
    }
    static long (*_Atomic real_syscall)(long, ...);
    if (!real_syscall)
        real_syscall = dlsym(RTLD_NEXT, "syscall");
    return real_syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
