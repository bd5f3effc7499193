from libc.stdint cimport int32_t

from acl_py._engine._floats cimport Floats
from acl_py._engine._product cimport Packed, View
from acl_py._engine._run cimport Options
from acl_py._ukernels._contract cimport acl_stage
from acl_py.runtime._status cimport Status


# All of a Linear. It owns nothing, and no call changes it.
cdef struct Layer:
    const Packed* packed
    const float* scale          # Each of these three is NULL, or has a value for each output.
    const int32_t* zero_point
    const float* bias
    acl_stage stage             # Its terms are the float columns, and then the offset if there is one.
    const float* col_factors    # of those terms
    Py_ssize_t col_factor_stride
    const int32_t* float_columns
    Py_ssize_t float_count
    const float* input_factors  # NULL, or those of the rotation
    int rotation_size
    bint wide

# `out` is float32, and apart from `x`. NOT_FINITE means NaN or infinity in `x`, or in what was made of it.
cdef Status run_layer(const Layer* layer, const Floats* x, View out, const Options* options) noexcept nogil
cdef Status run_layer_releasing_gil(const Layer* layer, const Floats* x, View out, const Options* options) noexcept
