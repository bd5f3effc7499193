from acl_py._engine._plan cimport RING_BUFFERS, Plan
from acl_py._engine._product cimport Product
from acl_py._engine._worker cimport Worker
from acl_py.runtime._atomics cimport Counter
from acl_py.runtime._ring cimport Ring
from acl_py.runtime._window cimport Extent


cdef struct RingRun:
    const Product* product
    const Plan* plan
    Ring ring
    Counter[RING_BUFFERS] slots
    Py_ssize_t sweeps, col_blocks, blocks
    char* buffers
    char* tallies  # NULL: every user does just its own rows

cdef void ring_run_init(RingRun* run, const Product* product, const Plan* plan, char* shared) noexcept nogil
cdef void work_on_ring(RingRun* run, Worker* worker, const Extent* window) noexcept nogil
