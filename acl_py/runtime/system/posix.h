/* system.h on every system but Windows. */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

struct acl_thread {
    pthread_t handle;
    void (*run)(void *);
    void *argument;
};

static inline void *acl_thread_main(void *thread)
{
    ((acl_thread *)thread)->run(((acl_thread *)thread)->argument);
    return NULL;
}

static inline int acl_thread_start(acl_thread *thread, void (*run)(void *), void *argument, size_t stack_size)
{
    pthread_attr_t attributes;
    thread->run = run, thread->argument = argument;
    pthread_attr_init(&attributes);
    if (stack_size)
        pthread_attr_setstacksize(&attributes, stack_size);
    const int error = pthread_create(&thread->handle, &attributes, acl_thread_main, thread);
    pthread_attr_destroy(&attributes);
    return !error;
}

static inline void acl_thread_join(acl_thread *thread) { pthread_join(thread->handle, NULL); }
static inline void acl_after_fork(void (*in_child)(void)) { pthread_atfork(NULL, NULL, in_child); }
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
#endif
