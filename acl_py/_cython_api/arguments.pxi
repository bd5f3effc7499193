# The checks of matrices, options and threads that all functions share.

cdef enum:
    LENGTH_BITS = 40   # of an axis: int64 sums cannot overflow
    ADDRESS_BITS = 60  # of a matrix's extent or a window's bounds: arithmetic on them cannot overflow

cdef struct Right:  # B in one of its forms
    const Matrix* plain
    const _product.Packed* packed


cdef inline Right _plain(const Matrix* b) noexcept nogil:
    return Right(b, NULL)


cdef inline Right _packed(const Packed* b) noexcept nogil:
    return Right(NULL, <const _product.Packed*>b)


cdef inline bint _is_byte(int dtype) noexcept nogil:
    return dtype == INT8 or dtype == UINT8


cdef inline Element _element(int dtype) noexcept nogil:
    return _product.INT8 if dtype == INT8 else _product.UINT8 if dtype == UINT8 else _product.FLOAT32


cdef inline View _view(const Matrix* matrix) noexcept nogil:
    return View(<char*>matrix.data, matrix.row_stride, matrix.col_stride)


cdef bint _is_sound(const Matrix* matrix) noexcept nogil:
    if min(matrix.rows, matrix.cols) < 0 or max(matrix.rows, matrix.cols) > <int64_t>1 << LENGTH_BITS:
        return False
    cdef double rows = matrix.rows, cols = matrix.cols
    cdef double extent = max(rows * fabs(matrix.row_stride) + cols * fabs(matrix.col_stride), rows * cols)
    return rows * cols == 0 or (matrix.data != NULL and extent <= <int64_t>1 << ADDRESS_BITS)


cdef bint _has_distinct_elements(const Matrix* matrix) noexcept nogil:
    """Whether each row clears the one before, or each column does."""
    cdef double size = itemsize(matrix.dtype), down = fabs(matrix.row_stride), across = fabs(matrix.col_stride)
    if matrix.rows == 0 or matrix.cols == 0:
        return True
    if (matrix.rows > 1 and down < size) or (matrix.cols > 1 and across < size):
        return False
    return down >= (matrix.cols - 1) * across + size or across >= (matrix.rows - 1) * down + size or (
        matrix.rows == 1 or matrix.cols == 1
    )


cdef Addresses _addresses(const Matrix* matrix) noexcept nogil:
    if not matrix:
        return Addresses(0, 0)
    cdef Py_ssize_t[2] shape = [matrix.rows, matrix.cols]
    cdef Py_ssize_t[2] strides = [matrix.row_stride, matrix.col_stride]
    return _rules.addresses_of(matrix.data, itemsize(matrix.dtype), 2, shape, strides)


cdef inline Addresses _run_of(const void* data, Py_ssize_t size) noexcept nogil:
    return Addresses(<size_t>data, <size_t>data + size) if data and size else Addresses(0, 0)


cdef bint _outputs_overlap(const Addresses* used, int outputs, int count) noexcept nogil:
    """The outputs come first."""
    cdef int output, other
    for output in range(outputs):
        for other in range(output + 1, count):
            if _rules.meet(used[output], used[other]):
                return True
    return False


cdef inline bint _is_operand(const Matrix* matrix, bint floating) noexcept nogil:
    return (matrix.dtype == FLOAT32 if floating else _is_byte(matrix.dtype)) and _is_sound(matrix)


cdef inline bint _is_writable(const Matrix* matrix) noexcept nogil:
    return _is_sound(matrix) and _has_distinct_elements(matrix)


cdef int _check_operands(bint floating, const Matrix* a, Right b) noexcept nogil:
    if not a or (not b.plain and not b.packed):
        return NULL_ARGUMENT
    if not _is_operand(a, floating):
        return BAD_A
    if b.plain:
        return OK if _is_operand(b.plain, floating) else BAD_B
    return OK if (b.packed.element == _product.FLOAT32) == floating else BAD_B


cdef inline int _check_threads(int threads) noexcept nogil:
    return OK if 0 <= threads <= MAX_THREADS else BAD_THREADS


cdef int _read_options(void* options, const void* given, size_t size) noexcept nogil:
    """Copy over the defaults the fields that the caller's struct, which may be an older and shorter one, has."""
    if not given:
        return OK
    cdef size_t own_size = (<const size_t*>given)[0]
    if not 0 < own_size <= size or own_size % sizeof(size_t):
        return BAD_OPTIONS
    memcpy(options, given, own_size)
    return OK
