/* What posix.h leaves to Linux. */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "linux_caches.h"

/* Spelled out because musl systems often lack the kernel's headers. */
enum { ACL_FUTEX_WAIT_PRIVATE = 128, ACL_FUTEX_WAKE_PRIVATE = 129 };

static inline void acl_sleep_on(int32_t *word, int32_t value, double seconds)
{
    const long span[2] = {(long)seconds, (long)(1e9 * (seconds - (long)seconds))};
    syscall(SYS_futex, word, ACL_FUTEX_WAIT_PRIVATE, value, seconds < 0 ? NULL : span);
}

static inline void acl_wake_all(int32_t *word) { syscall(SYS_futex, word, ACL_FUTEX_WAKE_PRIVATE, INT32_MAX); }
static inline void acl_prefer_huge_pages(void *memory, size_t size) { madvise(memory, size, MADV_HUGEPAGE); }

static inline int acl_cpu_count(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) ? (int)sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&cpus);
}

struct acl_cpus {
    cpu_set_t set;
};

static inline void acl_cpus_clear(acl_cpus *cpus) { CPU_ZERO(&cpus->set); }
static inline void acl_cpus_add(acl_cpus *cpus, int cpu) { CPU_SET(cpu, &cpus->set); }

static inline void acl_cpus_of_this_thread(acl_cpus *cpus)
{
    if (sched_getaffinity(0, sizeof cpus->set, &cpus->set))
        acl_cpus_clear(cpus);
}

static inline void acl_cpus_add_main_threads(acl_cpus *cpus)
{
    cpu_set_t others;
    if (sched_getaffinity(getpid(), sizeof others, &others) == 0)
        CPU_OR(&cpus->set, &cpus->set, &others);
}

static inline void acl_run_on(const acl_cpus *cpus) { sched_setaffinity(0, sizeof cpus->set, &cpus->set); }
