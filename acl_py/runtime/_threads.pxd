from acl_py.runtime._team cimport MAX_SEATS


cdef enum:
    MAX_THREADS = MAX_SEATS
    DEFAULT_THREADS = 0  # This stands for default_threads(), which is looked up only if a job is worth splitting.

cdef int default_threads() noexcept nogil
cdef int* this_threads_limit() noexcept nogil
cdef int checked_threads(str name, threads) except -1
