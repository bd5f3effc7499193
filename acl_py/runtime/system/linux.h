/* What posix.h leaves to Linux. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>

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

static inline int acl_scan_cache_file(int index, const char *name, const char *format, void *value)
{
    char path[64];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/%s", index, name);
    FILE *file = fopen(path, "r");
    if (!file)
        return 0;
    const int found = fscanf(file, format, value) == 1;
    fclose(file);
    return found;
}

static inline size_t acl_cache_size(int level)
{
    int its_level, kibibytes;
    char type;
    for (int index = 0; acl_scan_cache_file(index, "level", "%d", &its_level); index++)
        if (its_level == level && acl_scan_cache_file(index, "type", "%c", &type) && type != 'I' /* Instruction */ &&
            acl_scan_cache_file(index, "size", "%dK", &kibibytes))
            return (size_t)kibibytes << 10;
    return 0;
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
