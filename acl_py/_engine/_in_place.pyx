"""A plain matrix times a vector. Each element is used once, so packing the matrix would not pay."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from acl_py._ukernels._contract cimport ACL_SLACK, acl_source
from acl_py._ukernels._isa cimport machine
from acl_py._engine._output cimport (
    MAX_STRIP_ROWS,
    Output,
    output_scratch_size,
    output_select_columns,
    output_write,
    output_write_wide,
)
from acl_py._engine._product cimport (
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
from acl_py.runtime._crew cimport crew_fail, crew_stopped
from acl_py.runtime._integers cimport round_up
from acl_py.runtime._status cimport OVERFLOW


cdef enum:
    DEPTH = 8192  # of a block, whose sums fit int32


cdef inline bint _is_dense(const Product* product, int operand) noexcept nogil:
    cdef int size = size_of(product.a_element)
    return product.views.of[operand].row_stride == size or product.views.of[operand].col_stride == size


cdef Side in_place_side(const Product* product) noexcept nogil:
    if product.packed or product.k == 0:
        return NEITHER
    if product.m == 1 and _is_dense(product, B):
        return READS_B
    return READS_A if product.n == 1 and _is_dense(product, A) else NEITHER


cdef inline Py_ssize_t _size(Py_ssize_t count) noexcept nogil:
    return round_up(4 * count + ACL_SLACK, 64)


cdef Py_ssize_t in_place_scratch_size(Py_ssize_t lines) noexcept nogil:
    """A block of the vector, its sums, the running sums (of up to 64 bits) and the output's vectors."""
    return _size(DEPTH) + 3 * _size(lines) + output_scratch_size(lines)


cdef inline int32_t _centre(int16_t* to, const char* values, Py_ssize_t stride, Py_ssize_t count, Element element,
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


cdef void _add_block(const Product* product, void* totals, const void* sums, Py_ssize_t lines) noexcept nogil:
    cdef Py_ssize_t i
    if product.wide:
        for i in range(lines):
            (<int64_t*>totals)[i] += (<int32_t*>sums)[i]
    elif product.a_element == FLOAT32:
        for i in range(lines):
            (<float*>totals)[i] += (<float*>sums)[i]
    else:
        for i in range(lines):
            (<uint32_t*>totals)[i] += (<uint32_t*>sums)[i]


cdef bint _write(Output* output, char* totals, int64_t vector_sum, bint reads_b, Py_ssize_t first,
                 Py_ssize_t lines) noexcept nogil:
    """Returns whether every value fitted."""
    cdef Py_ssize_t line = 0
    if reads_b:
        output_select_columns(output, first, lines, NULL)
        if output.product.wide:
            return output_write_wide(output, <int64_t*>totals, 0, vector_sum)
        output_write(output, totals, 0, 0, 1, &vector_sum)
        return True
    output_select_columns(output, 0, 1, &vector_sum)
    if output.product.wide:
        while line < lines and output_write_wide(output, <int64_t*>totals + line, first + line, 0):
            line += 1
        return line == lines
    while line < lines:
        output_write(output, totals + 4 * line, 1, first + line, min(lines - line, <Py_ssize_t>MAX_STRIP_ROWS), NULL)
        line += MAX_STRIP_ROWS
    return True


cdef void multiply_in_place(
    const Product* product, const Views* given, Side side, Py_ssize_t first, Py_ssize_t lines, char* scratch,
    Crew* crew, int thread_id
) noexcept nogil:
    """Compute the results of `lines` columns of B (READS_B) or rows of A (READS_A)."""
    cdef Views views = given[0]
    cdef bint reads_b = side == READS_B
    cdef Element element = product.a_element if reads_b else product.b_element
    cdef int zero_operand = A_ZERO if reads_b else B_ZERO, zero = int_at(&views, zero_operand, 0, 0)
    cdef int shift = -lowest_of(product.b_element if reads_b else product.a_element)
    cdef const char* vector = views.of[<int>A if reads_b else <int>B].data
    cdef Py_ssize_t stride = views.of[<int>A].col_stride if reads_b else views.of[<int>B].row_stride
    cdef Py_ssize_t left = product.k, i
    cdef char* sums = scratch + _size(DEPTH)
    cdef char* totals = sums + _size(lines)
    cdef int64_t vector_sum = 0
    cdef acl_source matrix
    cdef Output output
    if reads_b:
        matrix = acl_source(element_at(&views, B, 0, first), lines, 0,
                            views.of[<int>B].col_stride, views.of[<int>B].row_stride, shift)
    else:
        matrix = acl_source(element_at(&views, A, first, 0), lines, 0,
                            views.of[<int>A].row_stride, views.of[<int>A].col_stride, shift)
    views.of[zero_operand] = constant_view(&acl_neutral_zero)  # it is taken off the vector instead
    output.product, output.views, output.loops = product, &views, machine().isa.loops
    output.a_shift, output.b_shift = 0 if reads_b else shift, shift if reads_b else 0
    output.vectors, output.capacity = <int32_t*>(totals + 2 * _size(lines)), lines

    memset(totals, 0, (8 if product.wide else 4) * lines)
    while left:
        if crew_stopped(crew, thread_id):
            return
        matrix.depth = min(left, <Py_ssize_t>DEPTH)
        if element == FLOAT32:
            for i in range(matrix.depth):
                memcpy(scratch + 4 * i, vector + i * stride, 4)
            output.loops.float_gemv(&matrix, <float*>scratch, <float*>sums)
        else:
            if stride == 1:  # a constant stride lets the loop be vectorised
                vector_sum += _centre(<int16_t*>scratch, vector, 1, matrix.depth, element, zero)
            else:
                vector_sum += _centre(<int16_t*>scratch, vector, stride, matrix.depth, element, zero)
            output.loops.integer_gemv(&matrix, <int16_t*>scratch, <int32_t*>sums)
        _add_block(product, totals, sums, lines)
        left -= matrix.depth
        vector += matrix.depth * stride
        matrix.data += matrix.depth * matrix.depth_stride
    if not _write(&output, totals, vector_sum, reads_b, first, lines):
        crew_fail(crew, OVERFLOW)
