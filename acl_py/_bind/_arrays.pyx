"""From Python objects to arrays, without copies or casts."""

import numpy as np

from cpython.buffer cimport PyObject_CheckBuffer
from libc.string cimport memset

from acl_py._engine._product cimport FLOAT32, INT8, MAX_BATCH_AXES, UINT8
from acl_py._engine._rules cimport Addresses, addresses_of, meet
from acl_py.runtime._integers cimport checked_integer

from acl_py._bind import _advice, _slabs

cnp.import_array()

cdef tuple _DTYPES = (np.dtype(np.int8), np.dtype(np.uint8), np.dtype(np.float32))


cdef cnp.ndarray as_array(str name, value):
    if cnp.PyArray_CheckExact(value):
        return <cnp.ndarray>value
    if cnp.PyArray_Check(value):
        if hasattr(value, "mask"):
            raise TypeError(f"{name} must not be a masked array: fill it first")
        return np.asarray(value)
    if hasattr(value, "toarray") and hasattr(value, "nnz"):
        raise TypeError(f"{name} must be dense, not a sparse {type(value).__name__}: call its toarray() first")
    if type(value) is tuple and _advice.is_result_of_quantize(value):
        raise _advice.quantize_tuple_error(name)
    if hasattr(value, "__dask_graph__"):
        value = _advice.computed_with_warning(name, value)
    try:
        # NumPy before 2.1 makes DLPack arrays read-only, so __array__ is better where both exist.
        if hasattr(value, "__array__"):
            return np.asarray(value)
        if PyObject_CheckBuffer(value):
            return np.asarray(memoryview(value))
        return np.from_dlpack(value) if hasattr(value, "__dlpack__") else np.asarray(value)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise _advice.unreadable_error(name, value, error) from error


def read_array(str name, value):
    return as_array(name, value)


cdef cnp.ndarray as_operand(str name, value):
    """`as_array`, with booleans as uint8."""
    cdef cnp.ndarray array = as_array(name, value)
    if cnp.PyArray_TYPE(array) != cnp.NPY_BOOL:
        return array
    numbers = array.view(np.uint8)
    if _slabs.extremes(numbers)[1] <= 1:
        return numbers
    # Any byte but 0 is true, and Pillow's masks hold 255.
    return np.broadcast_to(_slabs.copied(_slabs.without_repeats(array), np.uint8), numbers.shape)


def read_integer(str name, value, low, high):
    return checked_integer(name, value, low, high)


def read_operand(str name, value):
    return as_operand(name, value)


cdef bint _same_elements(cnp.ndarray one, cnp.ndarray other) except -1:
    if one.dtype != other.dtype or (<object>one).shape != (<object>other).shape:
        return False
    return one.size == 0 or (one.data == other.data and all([
        one.shape[axis] == 1 or one.strides[axis] == other.strides[axis] for axis in range(one.ndim)
    ]))


cdef object _own_memory(value, cnp.ndarray array):
    """A view of the memory of `value`, or None. `array` came from its `__array__`, which is free to copy."""
    if cnp.PyArray_Check(value):
        return array
    try:
        if PyObject_CheckBuffer(value):
            return np.asarray(memoryview(value))
        exported = np.from_dlpack(value)
        if _same_elements(exported, array):
            return exported if cnp.PyArray_ISWRITEABLE(exported) else array
        # Two copies that are alive at once cannot share an address.
        return exported if _same_elements(exported, np.from_dlpack(value)) else None
    except (AttributeError, TypeError, ValueError, BufferError, RuntimeError):
        return None


cdef bint _axes_nest(cnp.ndarray array) noexcept:
    """Whether each step clears all that the shorter steps span, as it does in any slice or transpose."""
    cdef Py_ssize_t span
    cdef int axis, other
    for axis in range(array.ndim):
        span = cnp.PyArray_ITEMSIZE(array)
        for other in range(array.ndim):
            if other != axis and abs(array.strides[other]) <= abs(array.strides[axis]):
                span += (array.shape[other] - 1) * abs(array.strides[other])
        if array.shape[axis] > 1 and abs(array.strides[axis]) < span:
            return False
    return True


cdef cnp.ndarray as_output(str name, value):
    cdef cnp.ndarray array = _own_memory(value, as_array(name, value))
    if array is None:
        raise TypeError(f"{name} must be an array to write into, but {type(value).__name__} does not lend its memory")
    if not cnp.PyArray_ISWRITEABLE(array):
        raise ValueError(f"{name} is read-only")
    if not cnp.PyArray_IS_C_CONTIGUOUS(array) and not _axes_nest(array):
        raise ValueError(f"{name} has elements that may share memory (its strides are {(<object>array).strides})")
    return array


def write_array(str name, value):
    return as_output(name, value)


cdef cnp.ndarray as_bytes(str name, value, bint to_write):
    cdef cnp.ndarray array = as_output(name, value) if to_write else as_array(name, value)
    if not cnp.PyArray_IS_C_CONTIGUOUS(array) or array.dtype.hasobject:
        raise ValueError(f"{name} must be contiguous, plain memory")
    return array.reshape(-1).view(np.uint8)


cdef int element_of(str name, cnp.ndarray array, bint integer, bint floating) except -1:
    cdef int kind = cnp.PyArray_TYPE(array)
    if integer and (kind == cnp.NPY_INT8 or kind == cnp.NPY_UINT8):
        return INT8 if kind == cnp.NPY_INT8 else UINT8
    if floating and kind == cnp.NPY_FLOAT32 and cnp.PyArray_ISNOTSWAPPED(array):
        return FLOAT32
    raise _advice.operand_error(name, array.dtype, integer, floating)


cdef object dtype_of(Element element):
    return _DTYPES[<int>element]


cdef inline Addresses _addresses(cnp.ndarray array) noexcept:
    return addresses_of(array.data, cnp.PyArray_ITEMSIZE(array), array.ndim, <Py_ssize_t*>array.shape,
                        <Py_ssize_t*>array.strides)


cdef bint overlap(cnp.ndarray first, cnp.ndarray second) noexcept:
    """Whether the address ranges meet."""
    return meet(_addresses(first), _addresses(second))


cdef int check_apart(str name, cnp.ndarray written, str other_name, cnp.ndarray other) except -1:
    if overlap(written, other) and np.may_share_memory(written, other, max_work=10000):
        raise ValueError(f"{name} must not share memory with {other_name}")
    return 0


cdef int set_batch_shape(Product* product, int ndim, const cnp.npy_intp* shape) except -1:
    """Axes of length 1 are left out."""
    cdef int axis
    for axis in range(ndim):
        if shape[axis] != 1:
            if product.batch_axes == MAX_BATCH_AXES:
                raise ValueError(f"more than {<int>MAX_BATCH_AXES} batch axes are longer than 1")
            product.batch_shape[product.batch_axes] = shape[axis]
            memset(product.batch_strides[product.batch_axes], 0, sizeof(product.batch_strides[0]))
            product.batch_axes += 1
            product.batches *= shape[axis]
    return 0


cdef void set_batch_strides(
    Product* product, int operand, int ndim, const cnp.npy_intp* batch_shape,
    int own_ndim, const cnp.npy_intp* own_shape, const cnp.npy_intp* own_strides
) noexcept:
    """Broadcast an operand's `own_ndim` leading axes against the shape given to set_batch_shape."""
    cdef int kept = 0, axis, own
    for axis in range(ndim):
        if batch_shape[axis] != 1:
            own = axis - ndim + own_ndim
            product.batch_strides[kept][operand] = own_strides[own] if own >= 0 and own_shape[own] != 1 else 0
            kept += 1
