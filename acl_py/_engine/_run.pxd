from acl_py._engine._plan cimport ANY_ROUTE, Wishes
from acl_py._engine._product cimport Product
from acl_py._engine._worker cimport Worker
from acl_py.runtime._memory cimport Pool
from acl_py.runtime._status cimport Status
from acl_py.runtime._window cimport Extent


cdef enum:
    APART = 128  # Each thread's memory is a multiple of this, so that threads never share a pair of cache lines.

cdef struct Options:
    int threads  # or DEFAULT_THREADS
    bint polls_signals
    Pool* pool   # NULL stands for the process's own.
    Wishes wishes

cdef void multiply_window(Worker* worker, const Extent* window) noexcept nogil
cdef Status run_product(Product* product, const Options* options) noexcept nogil
cdef Status run_releasing_gil(Product* product, const Options* options) noexcept


cdef inline Options plain_options(int threads, bint polls_signals) noexcept nogil:
    return Options(threads, polls_signals, NULL, Wishes(ANY_ROUTE, 0, 0))
