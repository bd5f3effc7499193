"""Aligned memory, and pools that keep scratch between calls so that it is not faulted in anew."""

cimport cython
from libc.stdint cimport intptr_t

cimport acl_py.runtime._atomics as atomics
cimport acl_py.runtime._system as system


cdef extern from * nogil:
    """
    /* Without this, AddressSanitizer would miss an overrun into the spare end of a reused allocation. */
    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #define acl_lend(p, n, all) (__asan_poison_memory_region(p, all), __asan_unpoison_memory_region(p, n))
    #else
    #define acl_lend(p, n, all) ((void)0)
    #endif
    """
    void acl_lend(void*, size_t, size_t)


cdef enum:
    CACHE_LINE = 64
    HUGE_PAGE = 2 << 20
    HEADER = CACHE_LINE  # Each of a pool's allocations starts with its size.

cdef Pool _shared_pool


cdef char* allocate(Py_ssize_t size) noexcept nogil:
    """Return memory for deallocate(), or NULL."""
    if size < 0:
        return NULL
    cdef void* memory = system.aligned_alloc(max(size, 1), HUGE_PAGE if size >= HUGE_PAGE else CACHE_LINE)
    if memory and size >= HUGE_PAGE:
        system.prefer_huge_pages(memory, size)
    return <char*>memory


cdef void deallocate(void* memory) noexcept nogil:
    """On Windows, free() cannot take aligned memory."""
    system.aligned_free(memory)


cdef void _discard(Pool* pool, int64_t* allocation) noexcept nogil:
    if allocation:
        atomics.fetch_add(&pool.nbytes, -allocation[0])
        deallocate(allocation)


cdef void _empty(Pool* pool) noexcept nogil:
    cdef int slot
    for slot in range(POOL_SLOTS):
        _discard(pool, <int64_t*><intptr_t>atomics.exchange(&pool.idle[slot], 0))


cdef char* pool_take(Pool* pool, Py_ssize_t size) noexcept nogil:
    """Lend `size` bytes from `pool`, or from the process's shared pool if it is NULL. NULL on failure."""
    cdef int64_t* allocation = NULL
    cdef int slot = 0
    pool = pool if pool else &_shared_pool
    while slot < POOL_SLOTS and not allocation:
        allocation = <int64_t*><intptr_t>atomics.exchange(&pool.idle[slot], 0)
        slot += 1
    if not allocation or allocation[0] < size:
        _discard(pool, allocation)
        allocation = <int64_t*>allocate(HEADER + size)
        if not allocation:
            return NULL
        allocation[0] = size
        atomics.fetch_add(&pool.nbytes, size)
    acl_lend(<char*>allocation + HEADER, size, allocation[0])
    return <char*>allocation + HEADER


cdef void pool_return(Pool* pool, char* memory) noexcept nogil:
    cdef int slot
    pool = pool if pool else &_shared_pool
    for slot in range(POOL_SLOTS):
        if atomics.replace(&pool.idle[slot], 0, <intptr_t>(memory - HEADER)):
            return
    _discard(pool, <int64_t*>(memory - HEADER))


@cython.auto_pickle(False)
cdef class MemoryManager:
    """MemoryManager()

    Scratch memory for the functions that share it. Functions that run one after another use one
    block, as large as the largest needs; functions that run at once get a block each.
    """

    def __init__(self):
        pass

    def __dealloc__(self):
        _empty(&self.pool)

    @property
    def nbytes(self):
        """The bytes held, idle or in use."""
        return atomics.load(&self.pool.nbytes)

    def release(self):
        """Free the blocks that no function is using."""
        _empty(&self.pool)
