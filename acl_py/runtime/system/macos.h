/* What posix.h leaves to macOS. */
#include <sys/sysctl.h>

/* The calls under libc++'s std::atomic::wait. No header declares them, and the public ones need macOS 14.4. */
extern int __ulock_wait(uint32_t operation, void *address, uint64_t value, uint32_t microseconds);
extern int __ulock_wake(uint32_t operation, void *address, uint64_t value);
enum { ACL_ULOCK_COMPARE_AND_WAIT = 1, ACL_ULOCK_WAKE_ALL = 0x100 };

static inline void acl_sleep_on(int32_t *word, int32_t value, double seconds)
{
    const uint32_t microseconds = seconds < 0 ? 0 : 1 + (uint32_t)(1e6 * (seconds < 1000 ? seconds : 1000));
    __ulock_wait(ACL_ULOCK_COMPARE_AND_WAIT, word, (uint32_t)value, microseconds);
}

static inline void acl_wake_all(int32_t *word)
{
    __ulock_wake(ACL_ULOCK_COMPARE_AND_WAIT | ACL_ULOCK_WAKE_ALL, word, 0);
}

/* The figure of the performance cores, or else of all cores, or else 0. */
static inline size_t acl_sysctl(const char *of_performance_cores, const char *of_all)
{
    uint64_t value = 0; /* a 32-bit answer fills its low half */
    size_t size = sizeof value;
    if (sysctlbyname(of_performance_cores, &value, &size, NULL, 0) && of_all) {
        size = sizeof value;
        sysctlbyname(of_all, &value, &size, NULL, 0);
    }
    return value;
}

static inline int acl_cpu_count(void)
{
    static int known; /* asking takes microseconds, and a Mac has no affinity that could change the answer */
    int count = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (!count) {
        count = (int)acl_sysctl("hw.perflevel0.logicalcpu", "hw.logicalcpu");
        __atomic_store_n(&known, count, __ATOMIC_RELAXED);
    }
    return count;
}

static inline size_t acl_cache_size(int level)
{
    if (level == 1)
        return acl_sysctl("hw.perflevel0.l1dcachesize", "hw.l1dcachesize");
    if (level == 3)
        return acl_sysctl("hw.perflevel0.l3cachesize", "hw.l3cachesize");
    /* A cluster of Apple's cores shares one L2, and blocks are sized for each core's part. */
    const size_t sharers = acl_sysctl("hw.perflevel0.cpusperl2", NULL);
    return acl_sysctl("hw.perflevel0.l2cachesize", "hw.l2cachesize") / (sharers ? sharers : 1);
}
