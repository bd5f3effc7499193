# The time model. Every choice of route, order of operands, threads and split compares times from this file.
#
# Each route describes a product as the same few Costs, from the rates in the Machine and the Method. `time_of` then
# adds them up for any rectangle of the result. Times are nanoseconds on one core.
from acl_py._engine._matrix_unit cimport method_on_tiles
from acl_py._engine._plan cimport MATRIX_TIMES_VECTORS, SMALL, Route, is_in_place
from acl_py._engine._product cimport A, B, OUT, Product, View, size_of, transposed
from acl_py._engine._rules cimport reads_out
from acl_py._ukernels._contract cimport ACL_STAGE_FLOAT, ACL_STAGE_INTEGER, acl_method, b_bytes
from acl_py._ukernels._isa cimport Machine
from acl_py._ukernels._rates cimport Rates
from acl_py.runtime._integers cimport ceil_div, round_up


cdef enum:
    VECTOR_BYTES = 16  # The copying loops move this much at once, so a shorter line costs as much.
    WHOLE_ROWS = 128   # Rows of B with up to this many columns are read as if they followed on from each other.
    SMALL_LANES = 8    # Wider vectors than this come at half the rate, and so gain nothing.
    SMALL_CHUNK = 16   # The small route works on this many columns at a time.

# A product's sizes and matrices, in one order or the other.
cdef struct Shape:
    Py_ssize_t m, n, k
    View a, b, out
    bint packs_a  # Whether A is known to need packing, even for a kernel that reads rows.

cdef struct Costs:
    Py_ssize_t col_multiple  # The columns are padded to a multiple of this.
    # A slice of K pays its share of these.
    double cell          # The arithmetic for one element of the padded result.
    double a_row         # Bringing in a row of A, and packing it.
    double a_row_again   # Reading that row again, for each further block of columns.
    double b_col         # Bringing in a column of B, and packing it, for each block of rows.
    double b_block       # Starting on each row of a plain B, for each block.
    # It pays these in full.
    double batch
    double made_row      # The source making a row.
    double row_visit     # Starting on a row, in each block of columns.
    double output        # Finishing and storing one element.

# A piece of work in one batch, and how many blocks it is cut into.
cdef struct Work:
    double rows, cols
    double depth_share   # of K
    double row_blocks, col_blocks


cdef inline double time_on_a(const Costs* costs, const Work* work) noexcept nogil:
    return work.rows * (costs.made_row + work.depth_share * costs.a_row)


cdef inline double time_on_b(const Costs* costs, const Work* work) noexcept nogil:
    return work.row_blocks * work.depth_share * (work.cols * costs.b_col + work.col_blocks * costs.b_block)


cdef inline double time_multiplying(const Costs* costs, const Work* work) noexcept nogil:
    """All that is left once A and B are ready."""
    cdef double padded_cols = round_up(<Py_ssize_t>work.cols, costs.col_multiple)
    cdef double deep = padded_cols * costs.cell + (work.col_blocks - 1) * costs.a_row_again
    cdef double per_row = work.depth_share * deep + work.col_blocks * costs.row_visit + work.cols * costs.output
    return costs.batch + work.rows * per_row


cdef inline double time_of(const Costs* costs, const Work* work) noexcept nogil:
    return time_on_a(costs, work) + time_on_b(costs, work) + time_multiplying(costs, work)


cdef inline Shape shape_of(const Product* product) noexcept nogil:
    cdef View out = View(NULL, 0, product.stage.out_size) if product.sink else product.views.of[<int>OUT]
    return Shape(product.m, product.n, product.k, product.views.of[<int>A], product.views.of[<int>B], out, False)


cdef inline Shape swapped_shape(const Shape* shape) noexcept nogil:
    """That of the transposed product."""
    return Shape(shape.n, shape.m, shape.k, transposed(shape.b), transposed(shape.a), transposed(shape.out), False)


cdef inline double _moving(
    const Rates* rates, Py_ssize_t rows, Py_ssize_t cols, int size, View view, double contiguous_byte
) noexcept nogil:
    """The time for each element, to copy a matrix to or from contiguous rows."""
    if view.col_stride == size or cols == 1:
        return size * contiguous_byte
    if view.row_stride == size and min(rows, cols) * size >= VECTOR_BYTES:
        return size * rates.transpose_byte
    return rates.gather_element


cdef inline bint _is_plain(const Product* product) noexcept nogil:
    """Whether the stage probably only adds, so that a kernel which can store its results needs no merge."""
    if reads_out(&product.stage):
        return False
    return product.stage.kind == ACL_STAGE_INTEGER or product.stage.kind == ACL_STAGE_FLOAT


cdef inline double _output(
    const Product* product, const Rates* rates, const Shape* shape, bint kernel_stores
) noexcept nogil:
    cdef double finishing = rates.store_output if kernel_stores and _is_plain(product) else rates.merge_output
    # Scattered stores take about twice as long as scattered loads.
    return finishing + 2 * _moving(rates, shape.m, shape.n, product.stage.out_size, shape.out, 0)


cdef inline double _packing_a_row(const Rates* rates, const Shape* shape, int size, bint reads_rows) noexcept nogil:
    cdef double contiguous_byte = rates.reread_a_byte if reads_rows else rates.pack_a_byte
    cdef Py_ssize_t padded_depth = max(shape.k, <Py_ssize_t>VECTOR_BYTES)
    # A short row costs as much as its padding, or more where it is gathered an element at a time.
    return max(padded_depth * _moving(rates, shape.m, padded_depth, size, shape.a, contiguous_byte),
               shape.k * _moving(rates, shape.m, shape.k, size, shape.a, contiguous_byte))


cdef inline double _packing_b_col(const Rates* rates, const Shape* shape, int size) noexcept nogil:
    cdef Py_ssize_t padded_depth = max(shape.k, <Py_ssize_t>VECTOR_BYTES)
    cdef Py_ssize_t padded_cols = max(shape.n, <Py_ssize_t>VECTOR_BYTES)
    cdef double padded = padded_depth * _moving(rates, padded_depth, padded_cols, size, shape.b, rates.pack_b_byte)
    if shape.n < padded_cols:
        padded *= <double>padded_cols / max(shape.n, 1)
    return max(padded, shape.k * _moving(rates, shape.k, shape.n, size, shape.b, rates.pack_b_byte))


cdef inline Costs _costs_on_tiles(const Product* product, const Machine* machine, const Shape* shape) noexcept nogil:
    cdef const Rates* rates = &machine.rates
    cdef const acl_method* method = method_on_tiles(product, machine.isa, shape.m, 1)
    cdef int size = size_of(product.a_element)
    cdef bint reads_rows = method.reads_rows and not shape.packs_a
    cdef Costs costs
    costs.col_multiple = method.nr
    costs.cell = <double>shape.k / method.multiply_adds_per_ns
    costs.a_row_again = shape.k * size * rates.reread_a_byte
    if product.rows:
        costs.made_row = product.rows.row_nanoseconds
        costs.a_row = costs.a_row_again if reads_rows else shape.k * size * rates.pack_a_byte
    else:
        costs.made_row = 0
        costs.a_row = _packing_a_row(rates, shape, size, reads_rows)
    if product.packed:
        costs.b_col = b_bytes(method, shape.k) * rates.read_b_byte
    else:
        costs.b_col = _packing_b_col(rates, shape, size)
    # A block of a wide B whose rows are contiguous is read as a stretch of each.
    cdef bint reads_stretches = not product.packed and shape.b.col_stride == size and shape.n > WHOLE_ROWS
    costs.b_block = shape.k * rates.in_place_line if reads_stretches else 0
    costs.batch = rates.start_batch
    if not method.is_direct:
        costs.row_visit = rates.panel_row
    else:
        costs.row_visit = rates.ragged_row if shape.n % method.nr else rates.direct_row
    costs.output = _output(product, rates, shape, method.is_direct)
    return costs


cdef inline Costs _costs_if_small(const Product* product, const Machine* machine, const Shape* shape) noexcept nogil:
    cdef const Rates* rates = &machine.rates
    cdef int lanes = machine.isa.loops.lanes
    # Columns that are contiguous are transposed in whole squares.
    cdef Py_ssize_t b_depth = round_up(shape.k, VECTOR_BYTES) if shape.b.row_stride == 1 else shape.k
    cdef Costs costs
    costs.col_multiple = lanes
    costs.cell = shape.k * rates.small_step / min(lanes, <int>SMALL_LANES)
    costs.made_row = 0
    costs.a_row = costs.a_row_again = shape.k * _moving(rates, shape.m, shape.k, 1, shape.a, rates.small_a_byte)
    costs.b_col = b_depth * _moving(rates, b_depth, shape.n, 1, shape.b, rates.small_b_byte)
    costs.b_block = 0
    costs.batch = rates.small_batch
    costs.row_visit = 0 if shape.a.row_stride == shape.k else rates.small_spaced_row
    costs.output = _output(product, rates, shape, True)
    costs.output += rates.small_chunk * ceil_div(shape.n, SMALL_CHUNK) / max(shape.n, 1)
    if not _is_plain(product):
        # The merge follows the loop's own stores, and starts on each row as it does after a panel.
        costs.output += rates.store_output
        costs.row_visit += rates.panel_row
    return costs


cdef inline Costs _costs_in_place(
    const Product* product, const Machine* machine, const Shape* shape, bint matrix_is_a
) noexcept nogil:
    cdef const Rates* rates = &machine.rates
    cdef int size = size_of(product.a_element)
    cdef bint has_contiguous_lines = (shape.a.col_stride if matrix_is_a else shape.b.row_stride) == size
    # A contiguous stretch of the matrix is a whole line, or else what a block's lines have at one depth.
    cdef double line = rates.in_place_line if has_contiguous_lines else 0
    cdef double vector = shape.k * (rates.in_place_vector_element + rates.in_place_line - line)
    cdef Costs costs
    costs.col_multiple = 1
    costs.cell = shape.k * size * rates.in_place_byte
    costs.made_row = 0
    costs.a_row = costs.a_row_again = line if matrix_is_a else vector
    costs.b_col = vector if matrix_is_a else line
    costs.b_block = 0
    costs.batch = rates.start_batch
    costs.row_visit = 0
    costs.output = rates.merge_output
    return costs


cdef inline Costs costs_of(
    const Product* product, const Machine* machine, const Shape* shape, Route route
) noexcept nogil:
    if route == SMALL:
        return _costs_if_small(product, machine, shape)
    if is_in_place(route):
        return _costs_in_place(product, machine, shape, route == MATRIX_TIMES_VECTORS)
    return _costs_on_tiles(product, machine, shape)
