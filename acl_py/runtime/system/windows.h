/* system.h on Windows 8 and later. */
#define WIN32_LEAN_AND_MEAN
#define NOGDI
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <malloc.h>
#include <stdlib.h>
#include <windows.h>

#include "windows_cpus.h"

#if defined(_OPENMP) && !defined(__clang__)
/* libgomp cleans up after a thread that led a region. Unless winpthreads started it, its locals are freed by then. */
#include "pthreads.h"
#else
struct acl_thread {
    HANDLE handle;
    void (*run)(void *);
    void *argument;
};

static inline DWORD WINAPI acl_thread_main(void *thread)
{
    ((acl_thread *)thread)->run(((acl_thread *)thread)->argument);
    return 0;
}

static inline int acl_thread_start(acl_thread *thread, void (*run)(void *), void *argument, size_t stack_size)
{
    thread->run = run, thread->argument = argument;
    thread->handle = CreateThread(NULL, stack_size, acl_thread_main, thread, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread->handle != NULL;
}

static inline void acl_thread_join(acl_thread *thread)
{
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}
#endif

static inline void acl_after_fork(void (*in_child)(void)) {}

static inline void acl_sleep_on(int32_t *word, int32_t value, double seconds)
{
    const DWORD milliseconds = seconds < 0 ? INFINITE : 1 + (DWORD)(1e3 * (seconds < 1000 ? seconds : 1000));
    WaitOnAddress(word, &value, sizeof value, milliseconds);
}

static inline void acl_wake_all(int32_t *word) { WakeByAddressAll(word); }
static inline void acl_yield(void) { SwitchToThread(); }

static inline double acl_now(void)
{
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);
    return (double)ticks.QuadPart / (double)per_second.QuadPart;
}

/* The padding counts as committed memory, and the larger alignments serve only huge pages. */
static inline void *acl_aligned_alloc(size_t size, size_t alignment)
{
    return _aligned_malloc(size, alignment < 4096 ? alignment : 4096);
}

static inline void acl_aligned_free(void *memory) { _aligned_free(memory); }
