/* All that acl_py asks of the operating system. Include Python.h first, which sets the feature macros. */
#ifndef ACL_SYSTEM_H
#define ACL_SYSTEM_H

#include <stddef.h>
#include <stdint.h>

typedef struct acl_thread acl_thread;
typedef struct acl_cpus acl_cpus;

/* `thread` must stay in place until it is joined. A `stack_size` of 0 is the default. Returns 0 on failure. */
static inline int acl_thread_start(acl_thread *thread, void (*run)(void *), void *argument, size_t stack_size);
static inline void acl_thread_join(acl_thread *thread);
static inline void acl_after_fork(void (*in_child)(void));

/* Sleeps if *word is `value`, until it is woken or `seconds` pass (never, if negative). May return early.
 * There is no lock in this, so a forked child can wake and drop a word that its parent's threads slept on. */
static inline void acl_sleep_on(int32_t *word, int32_t value, double seconds);
static inline void acl_wake_all(int32_t *word);
static inline void acl_yield(void);
static inline double acl_now(void); /* monotonic seconds */

static inline void *acl_aligned_alloc(size_t size, size_t alignment);
static inline void acl_aligned_free(void *memory);
static inline void acl_prefer_huge_pages(void *memory, size_t size);

/* The CPUs that the calling thread and its team may use, without a Mac's efficiency cores. */
static inline int acl_cpu_count(void);
/* Each new thread of a team calls this, so that between them they reach all of those CPUs. Only Windows needs it. */
static inline void acl_join_processor_group(int thread_id);

/* The bytes of one data cache of level 1, 2 or 3, and how many logical CPUs share it. Each is 0 if unknown. */
static inline size_t acl_cache_size(int level);
static inline int acl_cache_sharers(int level);

/* Sets of CPUs, for undoing what an OpenMP runtime does to a thread's affinity. Only Linux needs them. */
static inline void acl_cpus_clear(acl_cpus *cpus);
static inline void acl_cpus_add(acl_cpus *cpus, int cpu);
static inline void acl_cpus_of_this_thread(acl_cpus *cpus);
static inline void acl_cpus_add_main_threads(acl_cpus *cpus);
static inline void acl_run_on(const acl_cpus *cpus); /* an empty set changes nothing */

#ifdef _WIN32
#include "system/windows.h"
#else
#include "system/posix.h"
#endif

#ifndef __linux__
struct acl_cpus {
    char unused;
};
static inline void acl_cpus_clear(acl_cpus *cpus) {}
static inline void acl_cpus_add(acl_cpus *cpus, int cpu) {}
static inline void acl_cpus_of_this_thread(acl_cpus *cpus) {}
static inline void acl_cpus_add_main_threads(acl_cpus *cpus) {}
static inline void acl_run_on(const acl_cpus *cpus) {}
static inline void acl_prefer_huge_pages(void *memory, size_t size) {}
#endif

#endif
