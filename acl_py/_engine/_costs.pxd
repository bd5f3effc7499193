# Rough times on one core, from which the operands' order, the route and the threads are chosen.
from acl_py._engine._product cimport A, B, FLOAT32, OUT, Product, View, size_of
from acl_py._ukernels._contract cimport acl_isa, acl_method, b_bytes, method_for_rows
from acl_py.runtime._integers cimport round_up


cdef enum Side:  # the matrix that the in-place route reads
    NEITHER, READS_A, READS_B

cdef enum:
    MOST_VECTORS = 4      # that the in-place route takes
    SHORTEST_IN_PLACE = 32  # bytes of a contiguous run; a tile does better with less


cdef inline const acl_method* plain_method(const Product* product, const acl_isa* isa) noexcept nogil:
    return isa.floating if product.b_element == FLOAT32 else isa.integer


cdef inline const acl_method* method_of(const Product* product, const acl_isa* isa) noexcept nogil:
    return method_for_rows(product.packed.method if product.packed else plain_method(product, isa), product.m)


cdef inline bint _is_dense(View view, int size) noexcept nogil:
    return view.row_stride == size or view.col_stride == size


cdef inline Side in_place_side(const Product* product, const acl_isa* isa) noexcept nogil:
    """Where one operand is only a few vectors, each element of the other is used too seldom to repay packing."""
    if product.packed or product.rows or product.k == 0:
        return NEITHER
    cdef int size = size_of(product.a_element)
    cdef View a = product.views.of[<int>A]
    cdef bint tile_reads_a = plain_method(product, isa).reads_rows and a.col_stride == size
    if product.m <= min(product.n, 2) and _is_dense(product.views.of[<int>B], size):
        return READS_B
    if product.n > (2 if tile_reads_a and size == 1 else <int>MOST_VECTORS) or product.m <= product.n:
        return NEITHER
    return READS_A if _is_dense(a, size) and not (tile_reads_a and product.k * size < SHORTEST_IN_PLACE) else NEITHER


cdef inline double _arithmetic(const acl_method* method, double m, Py_ssize_t n, double k) noexcept nogil:
    return m * round_up(n, method.nr) * k / (1000.0 * (method.speed or 50))


cdef inline double microseconds_for(const Product* product, const acl_isa* isa) noexcept nogil:
    """Arithmetic, reading A and B, and writing the result."""
    cdef const acl_method* method = method_of(product, isa)
    cdef double m = product.m, n = product.n, k = product.k, size = size_of(product.a_element)
    cdef double time = _arithmetic(method, m, product.n, k) + size * m * k / 30000 + m * n / 8000
    time += n * b_bytes(method, product.k) / (50000.0 if product.packed else 20000.0)
    time += m * k / 4000 if product.rows else 0
    return product.batches * (0.05 + (0.5 * time if product.is_symmetric else time))


cdef inline double _moving(double count, int size, Py_ssize_t along, Py_ssize_t across, double straight) noexcept nogil:
    """Moving elements to where those `along` apart are adjacent. `straight` is the time for a byte if they are."""
    if along == size:
        return count * size * straight
    return count * size / 15000 if across == size else count / 1500


cdef inline double _time_in_order(
    const acl_method* method, int size, int out_size, Py_ssize_t m, Py_ssize_t n, double k, View a, View b, View out
) noexcept nogil:
    cdef double time = _arithmetic(method, m, n, k)
    time += _moving(m * k, size, a.col_stride, a.row_stride, 0 if method.reads_rows else 1 / 30000.0)
    time += _moving(n * k, size, b.col_stride, b.row_stride, 1 / 20000.0)
    return time + 2 * _moving(<double>m * n, out_size, out.col_stride, out.row_stride, 0)


cdef inline View _transposed(View view) noexcept nogil:
    return View(view.data, view.col_stride, view.row_stride)


cdef inline bint prefers_swap(const Product* product, const acl_isa* isa) noexcept nogil:
    """Whether the transposed product of plain operands is clearly quicker."""
    cdef const acl_method* method = plain_method(product, isa)
    cdef int size = size_of(product.a_element), out_size = product.stage.out_size
    cdef View a = product.views.of[<int>A], b = product.views.of[<int>B], out = product.views.of[<int>OUT]
    if product.sink:
        out = View(NULL, 0, out_size)
    return _time_in_order(
        method, size, out_size, product.n, product.m, product.k, _transposed(b), _transposed(a), _transposed(out)
    ) < 0.9 * _time_in_order(method, size, out_size, product.m, product.n, product.k, a, b, out)
