cimport numpy as cnp
from libc.stdint cimport int64_t

from acl_py._engine._product cimport MAX_AXES, OPERANDS, Product
from acl_py._engine._rules cimport Extremes
from acl_py._engine._run cimport Options
from acl_py._ukernels._contract cimport acl_stage


cdef class Arguments:
    cdef Product product
    cdef list arrays    # by operand; keeps what the product points to alive
    cdef object packed
    cdef int batch_ndim, result_ndim
    cdef cnp.npy_intp[<int>MAX_AXES] result_shape  # starts with the batch axes
    cdef bint has_rows, has_cols                   # False for a 1-D a, or b
    cdef bint copies_overlap                       # otherwise an input that overlaps the result is refused
    cdef bint is_dry                               # only checking: the arrays may be stand-ins
    cdef bint b_skips_last_batch_axis              # as if it had one of length 1 there
    cdef bint has_out
    cdef str out_name
    cdef int64_t[<int>OPERANDS] scalars
    cdef Extremes[<int>OPERANDS] extremes

    cdef int bind_matrices(self, a, b, out, bint integer, bint floating) except -1
    cdef int bind_integers(self, int operand, str name, value, Extremes allowed) except -1
    cdef int bind_floats(self, int operand, str name, value) except -1
    cdef int bind_factors(self, alpha, beta) except -1
    cdef int bind_activation(self, activation) except -1
    cdef int check_result(self, dtype) except -1
    cdef object bind_result(self, dtype)
    cdef int run(self, const Options* options) except -1
    cdef cnp.ndarray _apart(self, str name, cnp.ndarray array)
    cdef int _check_shape(self, int operand, str name, cnp.ndarray array) except -1
    cdef int _bind_parameter(self, int operand, str name, cnp.ndarray array) except -1
    cdef void _set_batch_strides(self, int operand, cnp.ndarray array, int ndim) noexcept

cdef int set_activation(acl_stage* stage, activation) except -1
cdef Arguments new_arguments(str out_name, bint copies_overlap)
cdef object bind_matmul(Arguments arguments, a, b, a_zero_point, b_zero_point, bias, stage, dtype, out, accumulate)
