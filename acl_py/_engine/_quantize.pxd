from libc.stdint cimport int32_t

from acl_py._engine._product cimport MAX_AXES
from acl_py._ukernels._contract cimport acl_loops, acl_rows, acl_stretch
from acl_py.runtime._crew cimport Crew, threads_worth
from acl_py.runtime._status cimport Status


cdef enum:
    VALUES_PER_MICROSECOND = 3000

cdef enum Action:
    FIND_RANGE, QUANTIZE, DEQUANTIZE

cdef struct Pass:
    Action action
    Crew crew
    const acl_loops* loops
    acl_stretch whole
    Py_ssize_t parameters
    # Neighbouring axes are merged where the parameters vary along both or neither; the innermost is first.
    int ndim
    Py_ssize_t[<int>MAX_AXES] shape, parameter_strides
    float* ranges  # Each thread has its lows here, and then its highs.

cdef bint scales_for_ranges(
    const float* lows, const float* highs, Py_ssize_t count, bint symmetric, bint is_signed, float* scales,
    int32_t* zeros
) noexcept nogil
cdef Status run_pass(Pass* job, int threads) noexcept nogil
# Each row is rounded by its own range: to symmetric int8, for which `zero_point` may be NULL, or to asymmetric uint8.
cdef Status quantize_each_row(const acl_rows* rows, bint is_signed, int threads) noexcept nogil


cdef inline int threads_for_values(Py_ssize_t count, int threads) noexcept nogil:
    return threads_worth(<double>count / VALUES_PER_MICROSECOND, threads)
