from libc.stdint cimport int64_t

from acl_py._engine._product cimport Product
from acl_py.runtime._memory cimport Pool
from acl_py.runtime._status cimport Status


cdef struct Options:
    int threads                    # or DEFAULT_THREADS
    bint polls_signals
    Pool* pool                     # NULL: the shared one
    Py_ssize_t depth, cols         # block sizes; 0: from the caches
    bint insists_on_ring           # for any plain B, and with all the threads asked for
    # For tests: a log of (block, thread) for each block that the ring reshapes, after its length and capacity.
    int64_t* trace

cdef Status run_product(Product* product, const Options* options) noexcept nogil
cdef int run_from_python(Product* product, const Options* options) except -1


cdef inline Options plain_options(int threads, bint polls_signals) noexcept nogil:
    return Options(threads, polls_signals, NULL, 0, 0, False, NULL)
