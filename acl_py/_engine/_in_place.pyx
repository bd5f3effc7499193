"""A plain matrix times a vector or two. Each element is used so seldom that packing the matrix would not pay.

The matrix is always taken as B, and the vector as a row of A: where it is the other way round, the views are swapped.
"""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from acl_py._engine._arrange cimport swap_views
from acl_py._engine._costs cimport READS_B
from acl_py._engine._output cimport Output, output_select_columns, output_write
from acl_py._engine._plan cimport Plan
from acl_py._engine._product cimport (
    A,
    A_ZERO,
    ALONG_COLS,
    B,
    FLOAT32,
    OPERANDS,
    OUT,
    TRAITS,
    Element,
    Product,
    Sink,
    Tile,
    View,
    Views,
    constant_view,
    element_at,
    int_at,
    lowest_of,
)
from acl_py._engine._rules cimport flip_of
from acl_py._engine._worker cimport may_do, succeeds
from acl_py._ukernels._contract cimport acl_source


cdef inline int32_t _centre(int16_t* to, const char* values, Py_ssize_t stride, Py_ssize_t count, Element element,
                            int zero) noexcept nogil:
    """Subtract the zero point from a vector, and return its sum."""
    cdef uint8_t flip = flip_of(lowest_of(element))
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


cdef inline void _multiply_bytes(
    Worker* worker, const acl_source* matrix, Py_ssize_t first, int32_t* sums
) noexcept nogil:
    cdef Sink* sink = worker.product.sink
    cdef int32_t* squares = NULL
    if sink and sink.room_for_squares and matrix.depth == worker.product.k and matrix.depth_stride == 1:
        squares = sink.room_for_squares(sink, first, matrix.lines, worker.thread_id)
    if squares:
        worker.output.loops.sum_squares(matrix, squares, <int16_t*>worker.scratch, sums)
    else:
        worker.output.loops.integer_gemv(matrix, <int16_t*>worker.scratch, sums)


cdef bint _multiply_lines(Worker* worker, Views* views, Element element, Tile tile) noexcept nogil:
    """One row of A, of that element type, against the tile's columns of B."""
    cdef const Product* product = worker.product
    cdef const Plan* plan = worker.plan
    cdef Output* output = &worker.output
    cdef View a = views.of[<int>A], b = views.of[<int>B], zeros = views.of[<int>A_ZERO]
    cdef const char* vector = element_at(views, A, tile.first_row, 0)
    cdef int zero = int_at(views, A_ZERO, tile.first_row, 0)
    cdef acl_source matrix = acl_source(element_at(views, B, 0, tile.first_col), tile.cols, 0, b.col_stride,
                                        b.row_stride, flip_of(output.b_shift))
    cdef char* sums = worker.scratch + worker.layout.acc_at
    cdef Py_ssize_t left = product.k, i
    cdef int64_t vector_sum = 0
    tile.data = worker.scratch + worker.layout.wide_at if product.wide or plan.depth_blocks > 1 else sums
    if tile.data != sums:
        memset(<char*>tile.data, 0, (8 if product.wide else 4) * tile.cols)
    while left:
        matrix.depth = min(left, plan.depth)
        if not may_do(worker, 8 * matrix.depth * (tile.cols + 8)):
            return False
        if element == FLOAT32:
            for i in range(matrix.depth):
                memcpy(worker.scratch + 4 * i, vector + i * a.col_stride, 4)
            output.loops.float_gemv(&matrix, <float*>worker.scratch, <float*>sums)
        else:
            if a.col_stride == 1:  # a constant stride lets the loop be vectorised
                vector_sum += _centre(<int16_t*>worker.scratch, vector, 1, matrix.depth, element, zero)
            else:
                vector_sum += _centre(<int16_t*>worker.scratch, vector, a.col_stride, matrix.depth, element, zero)
            _multiply_bytes(worker, &matrix, tile.first_col, <int32_t*>sums)
        if tile.data != sums:
            _add_block(product, <char*>tile.data, sums, tile.cols)
        left -= matrix.depth
        vector += matrix.depth * a.col_stride
        matrix.data += matrix.depth * matrix.depth_stride
    views.of[<int>A_ZERO] = constant_view(TRAITS[<int>A_ZERO].neutral)  # it has been taken off the vector
    output_select_columns(output, tile.first_col, tile.cols, NULL)
    cdef bint goes_on = succeeds(worker, output_write(output, &tile, &vector_sum))
    views.of[<int>A_ZERO] = zeros
    return goes_on


cdef void _view_column_as_row(const Worker* worker, Py_ssize_t col, Views* views) noexcept nogil:
    """The views of the transposed product, in which only that row may be used."""
    cdef int operand
    views[0] = worker.given
    for operand in range(<int>OUT + 1, <int>OPERANDS):
        if TRAITS[operand].along == ALONG_COLS:
            views.of[operand] = constant_view(element_at(views, operand, 0, col))
    swap_views(worker.product, views)


cdef bint multiply_in_place(Worker* worker, Span cols, Span rows) noexcept nogil:
    """Compute a rectangle of the worker's batch, and return whether the run goes on."""
    cdef const Product* product = worker.product
    cdef bint reads_b = worker.plan.side == READS_B
    cdef Span lines = cols if reads_b else rows, vectors = rows if reads_b else cols
    cdef Views* views = &worker.given if reads_b else &worker.made
    cdef Output* output = &worker.output
    cdef Py_ssize_t vector
    output.views, output.is_swapped = views, product.is_swapped == reads_b
    output.a_shift, output.b_shift = 0, -lowest_of(product.b_element if reads_b else product.a_element)
    while lines.start < lines.end:
        for vector in range(vectors.start, vectors.end):
            if not reads_b:
                _view_column_as_row(worker, vector, views)
            if not _multiply_lines(worker, views, product.a_element if reads_b else product.b_element,
                                   Tile(NULL, 0, vector, 1, lines.start,
                                        min(worker.plan.cols, lines.end - lines.start))):
                return False
        lines.start += worker.plan.cols
    return True
