# Leading axes as one batch index, for kernels that work on an array in place whatever its strides.
cimport numpy as cnp

from acl_py._engine._product cimport MAX_AXES


cdef struct Batched:
    char* data
    int axes
    Py_ssize_t row_stride, col_stride
    Py_ssize_t[<int>MAX_AXES] shape, strides


cdef inline void describe_batched(Batched* batched, cnp.ndarray array, int inner_axes) noexcept:
    cdef int axis
    batched.data, batched.axes = array.data, array.ndim - inner_axes
    batched.row_stride, batched.col_stride = array.strides[batched.axes], array.strides[array.ndim - 1]
    for axis in range(batched.axes):
        batched.shape[axis], batched.strides[axis] = array.shape[axis], array.strides[axis]


cdef inline char* batch_data(const Batched* batched, Py_ssize_t batch) noexcept nogil:
    """An array with a single batch gives that one for any index."""
    cdef char* data = batched.data
    cdef int axis
    for axis in range(batched.axes - 1, -1, -1):
        data += batch % batched.shape[axis] * batched.strides[axis]
        batch //= batched.shape[axis]
    return data
