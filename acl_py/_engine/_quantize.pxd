from libc.stdint cimport int32_t

from acl_py._engine._product cimport MAX_AXES
from acl_py._ukernels._contract cimport acl_loops, acl_run
from acl_py.runtime._crew cimport Crew
from acl_py.runtime._status cimport Status


cdef enum:
    VALUES_PER_PART = 16384
    VALUES_PER_MICROSECOND = 3000

cdef enum Action:
    FIND_RANGE, QUANTIZE, DEQUANTIZE, QUANTIZE_ROWS

cdef struct Pass:
    Action action
    Crew crew
    const acl_loops* loops
    acl_run whole
    Py_ssize_t part_size, parameters
    # Neighbouring axes are merged where the parameters vary along both or neither; the innermost is first.
    int ndim
    Py_ssize_t[<int>MAX_AXES] shape, parameter_strides
    float* ranges  # for each thread, the lows and then the highs

cdef bint choose_scale(float low, float high, bint symmetric, bint is_signed, float* scale,
                       int32_t* zero) noexcept nogil
cdef Status run_pass(Pass* job, int threads) noexcept nogil
