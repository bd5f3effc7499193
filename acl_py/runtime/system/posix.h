/* system.h on every system but Windows. */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "pthreads.h"

static inline void acl_after_fork(void (*in_child)(void)) { pthread_atfork(NULL, NULL, in_child); }
static inline void acl_join_processor_group(int thread_id) {}
static inline void acl_yield(void) { sched_yield(); }

static inline double acl_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static inline void *acl_aligned_alloc(size_t size, size_t alignment)
{
    void *memory;
    return posix_memalign(&memory, alignment, size) ? NULL : memory;
}

static inline void acl_aligned_free(void *memory) { free(memory); }

#if defined(__linux__)
#include "linux.h"
#elif defined(__APPLE__)
#include "macos.h"
#else
static inline void acl_sleep_on(int32_t *word, int32_t value, double seconds) { usleep(1000); }
static inline void acl_wake_all(int32_t *word) {}
static inline int acl_cpu_count(void) { return (int)sysconf(_SC_NPROCESSORS_ONLN); }
static inline size_t acl_cache_size(int level) { return 0; }
static inline int acl_cache_sharers(int level) { return 0; }
#endif
