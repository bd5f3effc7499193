from libc.stdint cimport int64_t

from acl_py._engine._plan cimport Plan
from acl_py._engine._product cimport Product


cdef struct Observer:
    bint (*planned)(const Product* product, const Plan* plan) noexcept nogil  # returns whether to run it
    void (*reshaped)(int64_t block, int thread_id) noexcept nogil            # by the ring, on that thread

cdef const Observer* observer
