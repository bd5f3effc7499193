# Whether a product is better off without the tiles, and whether it is better off transposed.
from libc.math cimport INFINITY

from acl_py._engine._costs cimport Costs, Shape, Work, costs_of, shape_of, swapped_shape, time_of
from acl_py._engine._plan cimport (
    ANY_ROUTE,
    GRID,
    MATRIX_TIMES_VECTORS,
    SMALL,
    VECTORS_TIMES_MATRIX,
    Route,
    is_in_place,
)
from acl_py._engine._product cimport A_ZERO, B_ZERO, FLOAT32, Product, View, size_of, transposed, varies
from acl_py._engine._rules cimport plain_method
from acl_py._ukernels._contract cimport ACL_SMALL_DEPTH
from acl_py._ukernels._isa cimport Machine


cdef enum:
    # The in-place route takes up to this many vectors, one at a time. It takes only the fewer where they are rows of
    # A, or where the tiles could read the matrix in place too.
    MOST_VECTORS = 4
    FEW_VECTORS = 2
    SHORTEST_LINE = 32    # in bytes, for a matrix whose lines are contiguous
    FEWEST_LINES = 64     # With fewer, setting up each vector takes longer than the small route.
    MOST_DOTS = 16        # Up to this many results, the small route takes a product of any depth,
    MOST_DOT_WORK = 4096  # if it has at most this many multiply-adds.
    SWAP_GAIN_PERCENT = 10  # The model is too rough to swap the operands for less.


cdef inline double _time_by(
    const Product* product, const Machine* machine, const Shape* shape, Route route
) noexcept nogil:
    cdef Costs costs = costs_of(product, machine, shape, route)
    cdef Work whole = Work(rows=shape.m, cols=shape.n, depth_share=1, row_blocks=1, col_blocks=1)
    return time_of(&costs, &whole)


cdef inline bint _may_be_small(const Product* product) noexcept nogil:
    """Whether the small route's loop can compute it at all."""
    if product.a_element == FLOAT32 or product.wide or product.sink != NULL:
        return False
    return not varies(product, A_ZERO) and not varies(product, B_ZERO)


cdef inline bint _reads_well_in_place(View matrix, Py_ssize_t k, int size) noexcept nogil:
    """For a matrix whose rows are its lines."""
    if matrix.col_stride == size:
        return k * size >= SHORTEST_LINE
    return matrix.row_stride == size


cdef inline Route _route_for_vectors(const Product* product, const Machine* machine, const Shape* shape) noexcept nogil:
    """Where one operand is only a few vectors, each element of the other is used too seldom to repay packing."""
    cdef int size = size_of(product.a_element)
    cdef bint tiles_read_a = plain_method(product, machine.isa).reads_rows and size == 1 and shape.a.col_stride == 1
    if shape.m <= min(shape.n, <Py_ssize_t>FEW_VECTORS) and _reads_well_in_place(transposed(shape.b), shape.k, size):
        return VECTORS_TIMES_MATRIX
    if shape.n > (<int>FEW_VECTORS if tiles_read_a else <int>MOST_VECTORS) or shape.m <= shape.n:
        return GRID
    return MATRIX_TIMES_VECTORS if _reads_well_in_place(shape.a, shape.k, size) else GRID


cdef inline bint _is_few_dots(const Shape* shape) noexcept nogil:
    if shape.a.col_stride != 1 or shape.b.row_stride != 1:
        return False
    return <double>shape.m * shape.n <= MOST_DOTS and <double>shape.m * shape.n * shape.k <= MOST_DOT_WORK


cdef inline double _least_time(
    const Product* product, const Machine* machine, const Shape* shape, bint* is_small
) noexcept nogil:
    """On the small route or on the tiles, whichever is quicker."""
    cdef double if_small = INFINITY
    if shape.k <= ACL_SMALL_DEPTH and _may_be_small(product):
        if_small = _time_by(product, machine, shape, SMALL)
    # For the smallest products, even working out the tiles' time would show.
    cdef double on_tiles = machine.rates.start_batch
    if if_small >= on_tiles:
        on_tiles = _time_by(product, machine, shape, GRID)
    is_small[0] = if_small < on_tiles
    return min(if_small, on_tiles)


cdef inline Route _obvious_route(const Product* product, const Machine* machine, const Shape* shape) noexcept nogil:
    """The route, if it can be told without comparing times. Otherwise ANY_ROUTE."""
    if product.packed or product.rows or product.k == 0:
        return GRID
    cdef Route otherwise = _route_for_vectors(product, machine, shape)
    if not _may_be_small(product):
        return otherwise
    if shape.k > ACL_SMALL_DEPTH:
        return SMALL if _is_few_dots(shape) else otherwise
    if otherwise != GRID and shape.k >= SHORTEST_LINE and max(shape.m, shape.n) >= FEWEST_LINES:
        return otherwise
    return ANY_ROUTE


cdef inline Route choose_route(const Product* product, const Machine* machine) noexcept nogil:
    """GRID stands for the tiles here. Whether they use the ring depends on the threads."""
    cdef Shape shape = shape_of(product)
    cdef Route route = _obvious_route(product, machine, &shape)
    cdef bint is_small
    if route != ANY_ROUTE:
        return route
    _least_time(product, machine, &shape, &is_small)
    return SMALL if is_small else _route_for_vectors(product, machine, &shape)


cdef inline bint prefers_swap(const Product* product, const Machine* machine) noexcept nogil:
    """Whether the transposed product of plain operands is clearly quicker."""
    cdef Shape shape = shape_of(product)
    cdef Route route = _obvious_route(product, machine, &shape)
    cdef bint is_small
    if route != ANY_ROUTE and route != GRID:
        return False  # Vectors and dot products are read in the same way in either order.
    cdef double time = _least_time(product, machine, &shape, &is_small)
    if product.batches * time < machine.rates.start_batch:
        return False  # It could not repay the swap.
    if not is_small and is_in_place(_route_for_vectors(product, machine, &shape)):
        return False
    shape = swapped_shape(&shape)
    return 100 * _least_time(product, machine, &shape, &is_small) < (100 - SWAP_GAIN_PERCENT) * time
