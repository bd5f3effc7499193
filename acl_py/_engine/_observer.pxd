# How tests and benchmarks see what the engine does. Only _inspect sets the observer.
from libc.stdint cimport int64_t

from acl_py._engine._plan cimport Plan
from acl_py._engine._product cimport Product


cdef enum RingStep:
    BEGINS_RESHAPING, ENDS_RESHAPING, BEGINS_CLAIM, ENDS_CLAIM

cdef struct Observer:
    # Returns whether to go on and compute the product.
    bint (*planned)(const Product* product, const Plan* plan) noexcept nogil
    # It is called on the thread that takes the step.
    void (*ring_step)(RingStep step, int64_t block, Py_ssize_t claim, int thread_id) noexcept nogil

cdef const Observer* observer
