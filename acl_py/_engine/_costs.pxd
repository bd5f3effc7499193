# Rough times on one core, from which the operands' order, the route and the threads are chosen.
from acl_py._engine._product cimport A, A_ZERO, B, B_ZERO, FLOAT32, OUT, Product, View, size_of, varies
from acl_py._ukernels._contract cimport ACL_SMALL_DEPTH, acl_isa, acl_method, b_bytes, method_for_rows
from acl_py.runtime._integers cimport ceil_div, round_up


cdef enum Side:  # what the in-place route reads
    NEITHER, READS_A, READS_B, READS_BOTH

cdef enum:
    MOST_VECTORS = 4        # that are taken one at a time against a matrix
    SHORTEST_IN_PLACE = 32  # bytes of a contiguous run of that matrix
    FEWEST_LINES = 64       # that outweigh setting up each vector
    MOST_DOTS = 16          # in a small product of any depth
    MOST_DOT_WORK = 4096

# A product's sizes and matrices, in one order or the other.
cdef struct Shape:
    Py_ssize_t m, n, k
    View a, b, out


cdef inline const acl_method* plain_method(const Product* product, const acl_isa* isa) noexcept nogil:
    return isa.floating if product.b_element == FLOAT32 else isa.integer


cdef inline const acl_method* method_of(const Product* product, const acl_isa* isa) noexcept nogil:
    return method_for_rows(product.packed.method if product.packed else plain_method(product, isa), product.m)


cdef inline double _arithmetic(const acl_method* method, double m, Py_ssize_t n, double k) noexcept nogil:
    return m * round_up(n, method.nr) * k / (1000.0 * method.multiply_adds_per_ns)


cdef inline double microseconds_for(const Product* product, const acl_isa* isa) noexcept nogil:
    """Arithmetic, reading A and B, and writing the result."""
    cdef const acl_method* method = method_of(product, isa)
    cdef double m = product.m, n = product.n, k = product.k, size = size_of(product.a_element)
    cdef double time = _arithmetic(method, m, product.n, k) + size * m * k / 30000 + m * n / 8000
    time += n * b_bytes(method, product.k) / (50000.0 if product.packed else 20000.0)
    time += m * k / 4000 if product.rows else 0
    return product.batches * (0.05 + (0.5 * time if product.is_symmetric else time))


cdef inline View _transposed(View view) noexcept nogil:
    return View(view.data, view.col_stride, view.row_stride)


cdef inline Shape _shape_of(const Product* product) noexcept nogil:
    cdef View out = View(NULL, 0, product.stage.out_size) if product.sink else product.views.of[<int>OUT]
    return Shape(product.m, product.n, product.k, product.views.of[<int>A], product.views.of[<int>B], out)


cdef inline double _moving(Py_ssize_t rows, Py_ssize_t cols, int size, View view, double straight) noexcept nogil:
    """To or from contiguous rows. `straight` is the time for a byte if the view has them."""
    cdef double count = <double>rows * cols
    if view.col_stride == size or cols == 1:
        return count * size * straight
    return count * size / 15000 if view.row_stride == size and min(rows, cols) * size >= 16 else count / 1500


cdef inline double _time_on_tiles(const Product* product, const acl_isa* isa, const Shape* shape) noexcept nogil:
    cdef const acl_method* method = plain_method(product, isa)
    cdef int size = size_of(product.a_element)
    cdef double time = 0.25 + _arithmetic(method, shape.m, shape.n, shape.k)
    cdef double straight = 0 if method.reads_rows else 1 / 30000.0
    if not method.is_direct:
        time += shape.m * (0.008 + shape.n / 8000.0)
    else:
        time += shape.m * (0.005 if shape.n % method.nr else 0.002)
    # Short lines cost as much as their padding, or more where they are gathered an element at a time.
    time += max(_moving(shape.m, max(shape.k, 16), size, shape.a, straight),
                _moving(shape.m, shape.k, size, shape.a, straight))
    time += max(_moving(max(shape.k, 16), max(shape.n, 16), size, shape.b, 1 / 20000.0),
                _moving(shape.k, shape.n, size, shape.b, 1 / 20000.0))
    return time + 2 * _moving(shape.m, shape.n, product.stage.out_size, shape.out, 0)


cdef inline double _time_if_small(const Product* product, const acl_isa* isa, const Shape* shape) noexcept nogil:
    cdef double time = <double>shape.m * round_up(shape.n, isa.loops.lanes) * shape.k / (5000.0 * isa.loops.lanes)
    time += shape.m * (0.0007 * ceil_div(shape.n, 16) + (0 if shape.a.row_stride == shape.k else 0.001))
    time += _moving(shape.m, shape.k, 1, shape.a, 1 / 20000.0)
    time += _moving(round_up(shape.k, 16) if shape.b.row_stride == 1 else shape.k, shape.n, 1, shape.b, 1 / 12000.0)
    return time + 2 * _moving(shape.m, shape.n, product.stage.out_size, shape.out, 0)


cdef inline bint _may_read_both(const Product* product) noexcept nogil:
    if product.a_element == FLOAT32 or product.wide or product.sink != NULL:
        return False
    return not varies(product, A_ZERO) and not varies(product, B_ZERO)


cdef inline bint _has_long_runs(View matrix, Py_ssize_t k, int size) noexcept nogil:
    """Of a matrix whose rows are its lines."""
    return k * size >= SHORTEST_IN_PLACE if matrix.col_stride == size else matrix.row_stride == size


cdef inline Side _matrix_side(const Product* product, const acl_isa* isa, const Shape* shape) noexcept nogil:
    """Where one operand is only a few vectors, each element of the other is used too seldom to repay packing."""
    cdef int size = size_of(product.a_element)
    cdef bint tile_reads_a = plain_method(product, isa).reads_rows and shape.a.col_stride == size
    if shape.m <= min(shape.n, 2) and _has_long_runs(_transposed(shape.b), shape.k, size):
        return READS_B
    if shape.n > (2 if tile_reads_a and size == 1 else <int>MOST_VECTORS) or shape.m <= shape.n:
        return NEITHER
    return READS_A if _has_long_runs(shape.a, shape.k, size) else NEITHER


cdef inline Side in_place_side(const Product* product, const acl_isa* isa) noexcept nogil:
    if product.packed or product.rows or product.k == 0:
        return NEITHER
    cdef Shape shape = _shape_of(product)
    cdef Side side = _matrix_side(product, isa, &shape)
    if not _may_read_both(product):
        return side
    if shape.k <= ACL_SMALL_DEPTH:
        if side != NEITHER and shape.k >= SHORTEST_IN_PLACE and max(shape.m, shape.n) >= FEWEST_LINES:
            return side
        return READS_BOTH if _time_if_small(product, isa, &shape) < _time_on_tiles(product, isa, &shape) else side
    if shape.a.col_stride != 1 or shape.b.row_stride != 1 or shape.m * shape.n > MOST_DOTS:
        return side
    return READS_BOTH if shape.m * shape.n * shape.k <= MOST_DOT_WORK else side


cdef inline double _least_time(const Product* product, const acl_isa* isa, const Shape* shape) noexcept nogil:
    cdef double time = _time_on_tiles(product, isa, shape)
    if shape.k <= ACL_SMALL_DEPTH and _may_read_both(product):
        return min(time, _time_if_small(product, isa, shape))
    return time


cdef inline bint prefers_swap(const Product* product, const acl_isa* isa) noexcept nogil:
    """Whether the transposed product of plain operands is clearly quicker."""
    cdef Side side = in_place_side(product, isa)
    if side == READS_A or side == READS_B or (side == READS_BOTH and product.k > ACL_SMALL_DEPTH):
        return False
    cdef Shape shape = _shape_of(product)
    cdef Shape swapped = Shape(shape.n, shape.m, shape.k, _transposed(shape.b), _transposed(shape.a),
                               _transposed(shape.out))
    return _least_time(product, isa, &swapped) < 0.9 * _least_time(product, isa, &shape)
