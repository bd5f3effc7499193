"""The in-place route: a plain matrix times a few vectors. Each element is used too seldom to repay packing it.

The matrix is always taken as B, and the vector as a row of A. Where it is the other way round, the views are swapped.
"""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from acl_py._engine._arrange cimport swap_views
from acl_py._engine._output cimport Output, output_select_columns, output_write
from acl_py._engine._plan cimport MERGED, VECTORS_TIMES_MATRIX, Plan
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
    SquaresWanted,
    Tile,
    View,
    Views,
    constant_view,
    element_at,
    int_at,
    lowest_of,
    neutral_view,
)
from acl_py._engine._rules cimport flip_of
from acl_py._engine._worker cimport may_multiply, succeeds
from acl_py._ukernels._contract cimport acl_source


# One block of K of a vector.
cdef struct Vector:
    const char* values
    Py_ssize_t stride
    Element element
    int zero_point


cdef inline int32_t _centre(const Vector* vector, Py_ssize_t stride, Py_ssize_t count, int16_t* to) noexcept nogil:
    """Subtract the zero point from an 8-bit vector, and return the sum of what is left."""
    cdef const char* values = vector.values
    cdef uint8_t flip = flip_of(lowest_of(vector.element))
    cdef int16_t offset = lowest_of(vector.element) - vector.zero_point
    cdef int32_t total = 0
    cdef Py_ssize_t i
    for i in range(count):
        to[i] = (<uint8_t>values[i * stride] ^ flip) + offset
        total += to[i]
    return total


cdef void _multiply_floats(Worker* worker, const Vector* vector, const acl_source* matrix) noexcept nogil:
    cdef const char* values = vector.values
    cdef float* copy = <float*>worker.memory.packed_a
    cdef Py_ssize_t stride = vector.stride
    cdef Py_ssize_t i
    for i in range(matrix.depth):
        memcpy(copy + i, values + i * stride, 4)
    worker.output.loops.float_gemv(matrix, copy, <float*>worker.memory.strip_sums)


cdef int32_t _multiply_bytes(
    Worker* worker, const Vector* vector, const acl_source* matrix, Py_ssize_t first_line
) noexcept nogil:
    """Returns the sum of the vector, less its zero point."""
    cdef SquaresWanted wanted = worker.product.squares_wanted
    cdef int16_t* centred = <int16_t*>worker.memory.packed_a
    cdef int32_t* sums = <int32_t*>worker.memory.strip_sums
    cdef int32_t* squares = NULL
    cdef int32_t vector_sum
    if vector.stride == 1:  # A constant stride lets the loop be vectorised.
        vector_sum = _centre(vector, 1, matrix.depth, centred)
    else:
        vector_sum = _centre(vector, vector.stride, matrix.depth, centred)
    if wanted.room and matrix.depth == worker.product.k and matrix.depth_stride == 1:
        squares = wanted.room(wanted.context, first_line, matrix.lines, worker.thread_id)
    if squares:
        worker.output.loops.sum_squares(matrix, squares, centred, sums)
    else:
        worker.output.loops.integer_gemv(matrix, centred, sums)
    return vector_sum


cdef void _carry_sums(Worker* worker, Py_ssize_t lines) noexcept nogil:
    """Add one block of K's sums to the totals."""
    cdef const char* sums = worker.memory.strip_sums
    cdef char* totals = worker.memory.carried_sums
    cdef Py_ssize_t i
    if worker.product.wide:
        for i in range(lines):
            (<int64_t*>totals)[i] += (<const int32_t*>sums)[i]
    elif worker.product.a_element == FLOAT32:
        for i in range(lines):
            (<float*>totals)[i] += (<const float*>sums)[i]
    else:
        for i in range(lines):
            (<uint32_t*>totals)[i] += (<const uint32_t*>sums)[i]


cdef bint _write(Worker* worker, Views* views, const Tile* tile, int64_t vector_sum) noexcept nogil:
    """The vector's zero point is off already, so the output must not see it."""
    cdef View zero_points = views.of[<int>A_ZERO]
    views.of[<int>A_ZERO] = neutral_view(A_ZERO)
    output_select_columns(&worker.output, tile.first_col, tile.cols, NULL)
    cdef bint goes_on = succeeds(worker, output_write(&worker.output, tile, &vector_sum))
    views.of[<int>A_ZERO] = zero_points
    return goes_on


cdef bint _multiply_lines(Worker* worker, Views* views, Element element, Tile tile) noexcept nogil:
    """One row of A, which has that element type, against the tile's columns of B."""
    cdef const Plan* plan = worker.plan
    cdef View b = views.of[<int>B]
    cdef Vector vector = Vector(NULL, views.of[<int>A].col_stride, element, int_at(views, A_ZERO, tile.first_row, 0))
    cdef acl_source matrix = acl_source(NULL, tile.cols, 0, b.col_stride, b.row_stride, flip_of(worker.output.b_shift))
    cdef bint carries_sums = plan.destination != MERGED
    cdef Py_ssize_t depth = worker.depths.start
    cdef int64_t vector_sum = 0
    tile.data = worker.memory.carried_sums if carries_sums else worker.memory.strip_sums
    if carries_sums:
        memset(<char*>tile.data, 0, (8 if worker.product.wide else 4) * tile.cols)
    while depth < worker.depths.end:
        vector.values = element_at(views, A, tile.first_row, depth)
        matrix.data = element_at(views, B, depth, tile.first_col)
        matrix.depth = min(worker.depths.end - depth, plan.depth)
        if not may_multiply(worker, 1, tile.cols, matrix.depth):
            return False
        if element == FLOAT32:
            _multiply_floats(worker, &vector, &matrix)
        else:
            vector_sum += _multiply_bytes(worker, &vector, &matrix, tile.first_col)
        if carries_sums:
            _carry_sums(worker, tile.cols)
        depth += matrix.depth
    return _write(worker, views, &tile, vector_sum)


cdef void _view_column_as_row(const Worker* worker, Py_ssize_t col, Views* views) noexcept nogil:
    """The views of the transposed product, in which only that row may be used."""
    cdef int operand
    views[0] = worker.given
    for operand in range(<int>OUT + 1, <int>OPERANDS):
        if TRAITS[operand].along == ALONG_COLS:
            views.of[operand] = constant_view(element_at(views, operand, 0, col))
    swap_views(worker.product, views)


cdef bint multiply_in_place(Worker* worker, Span cols, Span rows) noexcept nogil:
    """Compute a rectangle of the worker's batch and slice, and return whether the product goes on."""
    cdef const Product* product = worker.product
    cdef bint matrix_is_b = worker.plan.route == VECTORS_TIMES_MATRIX
    cdef Span lines = cols if matrix_is_b else rows
    cdef Span vectors = rows if matrix_is_b else cols
    cdef Element vector_element = product.a_element if matrix_is_b else product.b_element
    # This route has no source of rows, so the views that one would make are free to hold the swapped ones.
    cdef Views* views = &worker.given if matrix_is_b else &worker.made
    cdef Output* output = &worker.output
    cdef Tile tile = Tile(NULL, 0, 0, 1, lines.start, 0)
    output.views = views
    output.is_swapped = product.is_swapped == matrix_is_b
    # The loops read the matrix as unsigned, and the vector as it is.
    output.a_shift = 0
    output.b_shift = -lowest_of(product.b_element if matrix_is_b else product.a_element)
    while tile.first_col < lines.end:
        tile.cols = min(worker.plan.cols, lines.end - tile.first_col)
        for tile.first_row in range(vectors.start, vectors.end):
            if not matrix_is_b:
                _view_column_as_row(worker, tile.first_row, views)
            if not _multiply_lines(worker, views, vector_element, tile):
                return False
        tile.first_col += tile.cols
    return True
