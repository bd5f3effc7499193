from libc.stdint cimport int64_t


cdef enum:
    POOL_SLOTS = 8

cdef struct Pool:
    int64_t[POOL_SLOTS] idle  # the addresses of idle allocations, or 0
    int64_t nbytes

cdef class MemoryManager:
    cdef Pool pool

cdef char* allocate(Py_ssize_t size) noexcept nogil
cdef void deallocate(void* memory) noexcept nogil
cdef char* pool_take(Pool* pool, Py_ssize_t size) noexcept nogil
cdef void pool_return(Pool* pool, char* memory) noexcept nogil
