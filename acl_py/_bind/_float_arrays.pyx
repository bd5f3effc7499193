"""The arrays of the functions that take floats of any type, and give float32."""

import numbers

import numpy as np

from libc.float cimport FLT_MAX

from acl_py._bind._arrays cimport as_output
from acl_py._engine._floats cimport BFLOAT, DOUBLE, HALF, SINGLE, FloatType

from acl_py._bind import _slabs, _values

cnp.import_array()


cdef int float_type(cnp.ndarray array) except -2:
    cdef int kind = cnp.PyArray_TYPE(array)
    if not cnp.PyArray_ISNOTSWAPPED(array):
        return OTHER_TYPE
    if kind == cnp.NPY_FLOAT32:
        return SINGLE
    if kind == cnp.NPY_FLOAT64:
        return DOUBLE
    if kind == cnp.NPY_FLOAT16:
        return HALF
    return BFLOAT if array.dtype.type.__name__ == "bfloat16" else OTHER_TYPE


cdef cnp.ndarray as_floats(str name, value):
    """An array of one of the engine's float types. Only the rare others are copied."""
    cdef bint is_ready = cnp.PyArray_CheckExact(value) and cnp.PyArray_ISFLOAT(value)
    cdef cnp.ndarray array = value if is_ready else _values.float_array(name, value)
    if float_type(array) != OTHER_TYPE:
        return array
    return np.broadcast_to(_slabs.copied(_slabs.without_repeats(array), np.float32), (<object>array).shape)


cdef tuple shape_tuple(int ndim, const cnp.npy_intp* shape):
    return tuple([shape[axis] for axis in range(ndim)])


cdef bint has_shape(cnp.ndarray array, int ndim, const cnp.npy_intp* shape) noexcept:
    return array.ndim == ndim and cnp.PyArray_CompareLists(array.shape, <cnp.npy_intp*>shape, ndim)


cdef cnp.ndarray as_float32_output(str name, value, int ndim, const cnp.npy_intp* shape):
    cdef cnp.ndarray array = as_output(name, value)
    if float_type(array) != SINGLE:
        raise TypeError(f"{name} must have dtype float32, not {array.dtype}")
    if not has_shape(array, ndim, shape):
        raise ValueError(f"{name} must have shape {shape_tuple(ndim, shape)}, not {(<object>array).shape}")
    return array


cdef cnp.ndarray new_float32(int ndim, const cnp.npy_intp* shape):
    try:
        return cnp.PyArray_EMPTY(ndim, <cnp.npy_intp*>shape, cnp.NPY_FLOAT32, False)
    except ValueError:
        raise MemoryError(f"a result of shape {shape_tuple(ndim, shape)} is too large to hold") from None


cdef Floats rows_of(cnp.ndarray array, int type) noexcept:
    """The rows are along the last axis. They refer to the array's own shape and strides."""
    cdef int last = array.ndim - 1, axis
    cdef Floats x = Floats(array.data, <FloatType>type, 1, 0, array.strides[last], 0, <Py_ssize_t*>array.shape,
                           <Py_ssize_t*>array.strides)
    for axis in range(last - 1, -1, -1):
        if x.rows == 1:
            x.row_stride = array.strides[axis]
        elif array.shape[axis] != 1 and array.strides[axis] != x.rows * x.row_stride:
            x.axes = last
        x.rows *= array.shape[axis]
    return x


cdef object checked_number(str name, value):
    """A single number that is finite in float32, as a Python float."""
    if type(value) is not float:
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a number, not {type(value).__name__}")
        value = int(value) if isinstance(value, numbers.Integral) else float(value)
    if not abs(value) <= <double>FLT_MAX:
        raise ValueError(f"{name} must be finite in float32, not {value}")
    return float(value)


cdef bint are_finite(array) except -1:
    """In float32."""
    array = _slabs.without_repeats(array)
    for slab in _slabs.slabs(array.shape):
        if not np.isfinite(_slabs.contiguous(array[slab], np.float32)).all():
            return False
    return True
