/* What posix.h leaves to macOS. */
#include "macos_cpus.h"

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
