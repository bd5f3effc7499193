cimport numpy as cnp

from acl_py._engine._floats cimport Floats


cdef enum:
    OTHER_TYPE = -1  # beside the members of FloatType

cdef int float_type(cnp.ndarray array) except -2
cdef cnp.ndarray as_floats(str name, value)
cdef cnp.ndarray as_float32_output(str name, value, int ndim, const cnp.npy_intp* shape)
cdef cnp.ndarray new_float32(int ndim, const cnp.npy_intp* shape)
cdef bint has_shape(cnp.ndarray array, int ndim, const cnp.npy_intp* shape) noexcept
cdef tuple shape_tuple(int ndim, const cnp.npy_intp* shape)
cdef Floats rows_of(cnp.ndarray array, int type) noexcept
cdef object checked_number(str name, value)
cdef bint are_finite(array) except -1
