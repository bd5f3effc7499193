"""A plain matrix times a vector. Each element is used once, so packing the matrix would not pay."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from acl_py._ukernels._contract cimport ACL_SLACK, acl_source
from acl_py._ukernels._isa cimport machine
from acl_py.kernels._output cimport MAX_STRIP_ROWS, Output, output_scratch_size, output_select_columns, output_write
from acl_py.kernels._product cimport (
    A,
    A_ZERO,
    B,
    B_ZERO,
    FLOAT32,
    Element,
    acl_neutral_zero,
    constant_view,
    element_at,
    int_at,
    lowest_of,
    size_of,
)
from acl_py.runtime._integers cimport round_up


cdef enum:
    MOST_DEPTH = 1 << 18  # bounds the copy of the vector


cdef inline bint _is_dense(const Product* product, int operand) noexcept nogil:
    cdef int size = size_of(product.a_element)
    return product.views.of[operand].row_stride == size or product.views.of[operand].col_stride == size


cdef Side in_place_side(const Product* product) noexcept nogil:
    if product.packed or product.wide or not 0 < product.k <= MOST_DEPTH:
        return NEITHER
    if product.m == 1 and _is_dense(product, B):
        return READS_B
    return READS_A if product.n == 1 and _is_dense(product, A) else NEITHER


cdef inline Py_ssize_t _size(Py_ssize_t count) noexcept nogil:
    return round_up(4 * count + ACL_SLACK, 64)


cdef Py_ssize_t in_place_scratch_size(const Product* product, Py_ssize_t lines) noexcept nogil:
    return _size(product.k) + _size(lines) + output_scratch_size(lines)


cdef int64_t _centre(int16_t* to, const char* values, Py_ssize_t stride, Py_ssize_t count, Element element,
                     int zero) noexcept nogil:
    """Subtract the zero point from a vector, and return its sum."""
    cdef uint8_t flip = lowest_of(element) & 0x80
    cdef int16_t offset = lowest_of(element) - zero
    cdef int32_t total = 0
    cdef Py_ssize_t i
    for i in range(count):
        to[i] = (<uint8_t>values[i * stride] ^ flip) + offset
        total += to[i]
    return total


cdef void multiply_in_place(
    const Product* product, const Views* given, Side side, Py_ssize_t first, Py_ssize_t lines, char* scratch
) noexcept nogil:
    """Compute the results of `lines` columns of B (READS_B) or rows of A (READS_A)."""
    cdef Views views = given[0]
    cdef bint reads_b = side == READS_B
    cdef int vector_zero = A_ZERO if reads_b else B_ZERO
    cdef int shift = -lowest_of(product.b_element if reads_b else product.a_element)
    cdef const char* vector = views.of[<int>A if reads_b else <int>B].data
    cdef Py_ssize_t stride = views.of[<int>A].col_stride if reads_b else views.of[<int>B].row_stride, i
    cdef int32_t* acc = <int32_t*>(scratch + _size(product.k))
    cdef int64_t total = 0
    cdef acl_source matrix
    cdef Output output
    if reads_b:
        matrix = acl_source(element_at(&views, B, 0, first), lines, product.k,
                            views.of[<int>B].col_stride, views.of[<int>B].row_stride, shift)
    else:
        matrix = acl_source(element_at(&views, A, first, 0), lines, product.k,
                            views.of[<int>A].row_stride, views.of[<int>A].col_stride, shift)
    output.product, output.views, output.loops = product, &views, machine().isa.loops
    output.a_shift, output.b_shift = 0 if reads_b else shift, shift if reads_b else 0
    output.vectors, output.capacity = <int32_t*>(<char*>acc + _size(lines)), lines

    if product.a_element == FLOAT32:
        for i in range(product.k):
            memcpy(scratch + 4 * i, vector + i * stride, 4)
        output.loops.float_gemv(&matrix, <float*>scratch, <float*>acc)
    else:
        total = _centre(<int16_t*>scratch, vector, stride, product.k,
                        product.a_element if reads_b else product.b_element, int_at(&views, vector_zero, 0, 0))
        views.of[vector_zero] = constant_view(&acl_neutral_zero)
        output.loops.integer_gemv(&matrix, <int16_t*>scratch, acc)

    if reads_b:
        output_select_columns(&output, first, lines, NULL)
        output_write(&output, acc, 0, 0, 1, &total)
    else:
        output_select_columns(&output, 0, 1, &total)
        i = 0
        while i < lines:
            output_write(&output, acc + i, 1, first + i, min(lines - i, <Py_ssize_t>MAX_STRIP_ROWS), NULL)
            i += MAX_STRIP_ROWS
