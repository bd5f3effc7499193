from libc.stdint cimport int64_t

from acl_py._engine._plan cimport Plan
from acl_py._engine._product cimport Product
from acl_py.runtime._crew cimport Crew
from acl_py.runtime._memory cimport Pool


cdef enum:
    RING_BUFFERS = 3

cdef void run_on_ring(const Product* product, Plan* plan, Crew* crew, Pool* pool, int64_t* trace) noexcept nogil
