from libc.stdint cimport int64_t

from acl_py._engine._plan cimport Plan
from acl_py._engine._worker cimport Worker
from acl_py.runtime._atomics cimport Counter
from acl_py.runtime._gate cimport Gate
from acl_py.runtime._integers cimport ceil_div
from acl_py.runtime._queues cimport queues_size
from acl_py.runtime._ring cimport Ring
from acl_py.runtime._window cimport Span


# What the users of one ring share, besides its buffers. It is followed in scratch by
#
#     a Counter for each buffer:   the ring's slots
#     Queues for each buffer:      the claims on its block's rows
#     an int64 for each claim:     its progress, which is the number of blocks that are done for those rows
cdef struct RingState:
    Ring ring
    Gate progress_gate

cdef void ring_state_init(const Plan* plan, char* shared) noexcept nogil
cdef void work_on_ring(Worker* worker, char* shared, Span cols) noexcept nogil


cdef inline Py_ssize_t count_claims(const Plan* plan) noexcept nogil:
    return ceil_div(plan.rows, plan.ring.claim_rows)


cdef inline Py_ssize_t ring_state_size(const Plan* plan) noexcept nogil:
    cdef Py_ssize_t each_buffer = sizeof(Counter) + queues_size(plan.ring.users)
    return sizeof(RingState) + plan.ring.buffers * each_buffer + count_claims(plan) * sizeof(int64_t)
