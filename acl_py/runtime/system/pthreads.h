/* The threads of system.h, on POSIX's. */
#include <pthread.h>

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
