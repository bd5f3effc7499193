# Sequentially consistent atomics and the few POSIX thread calls that the runtime needs.
from libc.stdint cimport int64_t
from posix.time cimport timespec


cdef extern from *:
    """
    #define acl_load(p) __atomic_load_n(p, __ATOMIC_SEQ_CST)
    #define acl_store(p, v) __atomic_store_n(p, v, __ATOMIC_SEQ_CST)
    #define acl_exchange(p, v) __atomic_exchange_n(p, v, __ATOMIC_SEQ_CST)
    #define acl_fetch_add(p, v) __atomic_fetch_add(p, v, __ATOMIC_SEQ_CST)
    #define acl_replace(p, old, new) __sync_bool_compare_and_swap(p, old, new)
    #if defined(__x86_64__)
    #define acl_relax() __builtin_ia32_pause()
    #elif defined(__aarch64__)
    #define acl_relax() __asm__ volatile("isb")
    #else
    #define acl_relax() ((void)0)
    #endif
    """
    int64_t load "acl_load"(const int64_t*) noexcept nogil
    void store "acl_store"(int64_t*, int64_t) noexcept nogil
    int64_t exchange "acl_exchange"(int64_t*, int64_t) noexcept nogil
    int64_t fetch_add "acl_fetch_add"(int64_t*, int64_t) noexcept nogil
    bint replace "acl_replace"(int64_t*, int64_t old, int64_t new) noexcept nogil
    void relax "acl_relax"() noexcept nogil


cdef extern from "<sched.h>" nogil:
    int sched_yield()


cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    ctypedef struct pthread_attr_t:
        pass
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass

    int pthread_create(pthread_t*, const pthread_attr_t*, void* (*)(void*) noexcept nogil, void*)
    int pthread_join(pthread_t, void**)
    pthread_t pthread_self()
    bint pthread_equal(pthread_t, pthread_t)
    int pthread_atfork(void (*)() noexcept nogil, void (*)() noexcept nogil, void (*)() noexcept nogil)
    int pthread_attr_init(pthread_attr_t*)
    int pthread_attr_destroy(pthread_attr_t*)
    int pthread_attr_setstacksize(pthread_attr_t*, size_t)
    int pthread_mutex_init(pthread_mutex_t*, const void*)
    int pthread_mutex_destroy(pthread_mutex_t*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)
    int pthread_cond_init(pthread_cond_t*, const void*)
    int pthread_cond_destroy(pthread_cond_t*)
    int pthread_cond_wait(pthread_cond_t*, pthread_mutex_t*)
    int pthread_cond_timedwait(pthread_cond_t*, pthread_mutex_t*, const timespec*)
    int pthread_cond_broadcast(pthread_cond_t*)
