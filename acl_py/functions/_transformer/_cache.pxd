cimport cython
from libc.stdint cimport int64_t

from acl_py._engine.attention._call cimport PageCache


@cython.final
cdef class KVCache:
    cdef PageCache pages
    cdef int64_t users
    cdef object __weakref__

    cdef int claim(self) except -1
    cdef void release(self) noexcept
