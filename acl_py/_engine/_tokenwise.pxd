from acl_py._engine._floats cimport Floats
from acl_py._ukernels._contract cimport acl_curve
from acl_py._ukernels._transformer cimport acl_norm, acl_turn
from acl_py.runtime._status cimport Status


cdef enum Operator:
    NORM, GATE, TURN

# An operator that takes each row of its arrays alone. The rows are adjacent float32 values.
cdef struct Tokenwise:
    Operator kind
    Py_ssize_t width  # the values in a row of `out`
    Floats x, out     # TURN works on `out` in place.
    Floats other      # The residual, with NULL data if there is none; or `up`; or each row's cosines.
    acl_norm norm     # Of these three only the kind's own counts, and not its pointers to rows.
    const acl_curve* curve
    acl_turn turn
    Py_ssize_t sines_at  # bytes after the cosines

cdef double tokenwise_microseconds(const Tokenwise* job) noexcept nogil
cdef Status run_tokenwise(const Tokenwise* job, int threads, bint polls_signals) noexcept nogil
