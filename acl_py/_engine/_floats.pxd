# Rows of floats of any width and layout, and how they become adjacent float32 values.
from libc.stdint cimport uint16_t, uint32_t
from libc.string cimport memcpy


cdef enum FloatType:
    SINGLE, DOUBLE, HALF, BFLOAT

# Strides are in bytes, and nothing need be aligned.
cdef struct Floats:
    const char* data
    FloatType type
    Py_ssize_t rows, row_stride, col_stride
    int axes  # It is 0 if the rows are evenly spaced. Otherwise they lie along this many axes.
    const Py_ssize_t* shape
    const Py_ssize_t* strides


cdef inline Floats float32_rows(
    const void* data, Py_ssize_t rows, Py_ssize_t row_stride, Py_ssize_t col_stride
) noexcept nogil:
    return Floats(<const char*>data, SINGLE, rows, row_stride, col_stride, 0, NULL, NULL)


cdef inline bint are_plain(const Floats* x) noexcept nogil:
    """Whether the micro-kernels can read them where they lie."""
    return x.type == SINGLE and x.col_stride == 4 and not x.axes


cdef inline const char* start_of_row(const Floats* x, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t offset = 0 if x.axes else row * x.row_stride
    cdef int axis
    for axis in range(x.axes - 1, -1, -1):
        offset += row % x.shape[axis] * x.strides[axis]
        row //= x.shape[axis]
    return x.data + offset


cdef inline float _widened(const char* value, FloatType type) noexcept nogil:
    cdef double wide
    cdef float real
    cdef uint16_t narrow
    cdef uint32_t bits
    if type == DOUBLE:
        memcpy(&wide, value, 8)
        return <float>wide
    if type == SINGLE:
        memcpy(&real, value, 4)
        return real
    memcpy(&narrow, value, 2)
    bits = <uint32_t>narrow << 16
    if type == HALF:
        # The sign, exponent and fraction move to their places; an exponent of all ones stays so.
        bits = (bits & <uint32_t>1 << 31) | (bits << 1 >> 4) | (0x70000000 if narrow & 0x7C00 == 0x7C00 else 0)
    memcpy(&real, &bits, 4)
    # A half's exponent has a bias that is 112 less than a single's.
    return real * <float>5192296858534827628530496329220096.0 if type == HALF else real


cdef inline void _widen(
    const char* values, Py_ssize_t stride, Py_ssize_t count, float* to, FloatType type, int size
) noexcept nogil:
    cdef Py_ssize_t i
    if stride == size:  # A constant stride lets the loop be vectorised.
        for i in range(count):
            to[i] = _widened(values + i * size, type)
    else:
        for i in range(count):
            to[i] = _widened(values + i * stride, type)


cdef inline void widen_row(const Floats* x, Py_ssize_t row, Py_ssize_t count, float* to) noexcept nogil:
    cdef const char* values = start_of_row(x, row)
    if x.type == SINGLE:
        _widen(values, x.col_stride, count, to, SINGLE, 4)
    elif x.type == DOUBLE:
        _widen(values, x.col_stride, count, to, DOUBLE, 8)
    elif x.type == HALF:
        _widen(values, x.col_stride, count, to, HALF, 2)
    else:
        _widen(values, x.col_stride, count, to, BFLOAT, 2)
