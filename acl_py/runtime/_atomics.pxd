# Sequentially consistent atomics. `replace` is compare-and-swap, and `relax` is a pause for spinning loops.
from libc.stdint cimport int32_t, int64_t


# A counter with cache lines to itself, so that changing it slows no thread that watches a neighbour. Some CPUs fetch
# lines in pairs, which is why it takes 128 bytes.
cdef struct Counter:
    int64_t value
    char[120] padding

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
    int32_t load32 "acl_load"(const int32_t*) noexcept nogil
    int32_t fetch_add32 "acl_fetch_add"(int32_t*, int32_t) noexcept nogil
    void relax "acl_relax"() noexcept nogil
