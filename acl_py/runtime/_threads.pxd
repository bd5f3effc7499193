cdef enum:
    MAX_THREADS = 4096
    DEFAULT_THREADS = 0  # stands for default_threads(), which is looked up only if a job is worth splitting

cdef int default_threads() noexcept nogil
cdef int* this_threads_limit() noexcept nogil
cdef int checked_threads(str name, threads) except -1
