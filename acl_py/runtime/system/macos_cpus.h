/* The CPUs and caches of a Mac. Apple's cores come in "performance levels", of which level 0 is the fastest.
 * An Intel Mac, or macOS 11, may have no levels. */
#include <stdio.h>
#include <string.h>
#include <sys/sysctl.h>

/* Gives 0 if there is no such figure. */
static inline size_t acl_sysctl(const char *name)
{
    uint64_t value = 0; /* A 32-bit answer fills its low half. */
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) ? 0 : value;
}

static inline size_t acl_figure_of_level(int level, const char *figure)
{
    char name[64];
    snprintf(name, sizeof name, "hw.perflevel%d.%s", level, figure);
    return acl_sysctl(name);
}

/* Systems too old to name their levels have only two, and the second is the efficiency cores. */
static inline int acl_is_efficiency_level(int level)
{
    char name[64], kind[64] = "";
    size_t size = sizeof kind - 1;
    snprintf(name, sizeof name, "hw.perflevel%d.name", level);
    return sysctlbyname(name, kind, &size, NULL, 0) ? level > 0 : strcmp(kind, "Efficiency") == 0;
}

static inline int acl_cpu_count(void)
{
    static int known; /* Asking takes microseconds, and a Mac has no affinity that could change the answer. */
    int count = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (count)
        return count;
    const int levels = (int)acl_sysctl("hw.nperflevels");
    for (int level = 0; level < levels; level++)
        if (!acl_is_efficiency_level(level))
            count += (int)acl_figure_of_level(level, "logicalcpu");
    if (!count)
        count = (int)acl_sysctl("hw.logicalcpu");
    __atomic_store_n(&known, count, __ATOMIC_RELAXED);
    return count;
}

static inline size_t acl_cache_size(int level)
{
    const char *const figure = level == 1 ? "l1dcachesize" : level == 2 ? "l2cachesize" : "l3cachesize";
    const size_t of_fastest_cores = acl_figure_of_level(0, figure);
    char name[64];
    snprintf(name, sizeof name, "hw.%s", figure);
    return of_fastest_cores ? of_fastest_cores : acl_sysctl(name);
}

static inline int acl_cache_sharers(int level)
{
    const size_t of_fastest_cores = level == 1 ? 0 : acl_figure_of_level(0, level == 2 ? "cpusperl2" : "cpusperl3");
    uint64_t sharers[16] = {0}; /* of the memory, and then of each level of cache */
    size_t size = sizeof sharers;
    if (of_fastest_cores)
        return (int)of_fastest_cores;
    return sysctlbyname("hw.cacheconfig", sharers, &size, NULL, 0) ? 0 : (int)sharers[level];
}
