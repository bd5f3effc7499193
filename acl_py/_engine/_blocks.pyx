"""The plan's block sizes, from the cache sizes, and the scratch memory that they need."""

from acl_py._engine._costs cimport READS_B
from acl_py._engine._plan cimport (
    A_BY_BLOCK,
    A_BY_STRIP,
    A_IN_PLACE,
    A_KEPT,
    COLS,
    GRID,
    RING,
    RING_BUFFERS,
    ROWS,
    TALLY_BYTES,
    Scratch,
)
from acl_py._engine._product cimport A, B, FLOAT32, OUT, size_of
from acl_py._ukernels._contract cimport ACL_SLACK, ACL_SMALL_DEPTH, a_bytes, a_lines, b_bytes, depth_unit


cdef enum:
    MAX_BLOCK_DEPTH = 32768  # the raw sums of one block always fit int32
    A_BYTES = 4 << 20        # a thread's packed rows
    ACC_BYTES = 2 << 20      # its sums between blocks of K
    B_BYTES = 1 << 20        # a block of B, however large L2 is
    FEWEST_KEPT_ROWS = 96    # with fewer, reading B again costs more than packing A again
    MOST_ROWS = 2048
    MOST_COLS = 256          # keeps a strip of sums in L1
    FEWEST_COLS = 128        # for rows read in place, which are fetched again for each block of columns
    FEW_ROWS = 32            # up to here, reading B takes about as long as multiplying it
    WIDE_COLS = 1024
    SHALLOW_BYTES = 256      # of K; up to here, writing C takes about as long as multiplying
    STRIP_SUMS = 1536        # enough to outweigh the calls that a strip takes
    TALLEST_STRIP = 96
    STREAMING_STRIP = 24     # rows, where B sweeps L1 clean for each row of tiles anyway
    TRANSPOSED_STRIP = 48    # rows, so that columns are written in whole cache lines
    IN_PLACE_LINES = 4096
    IN_PLACE_DEPTH = 8192
    SMALL_ELEMENTS = 4096    # of each operand, and of the sums, in a block of a small product


cdef inline Py_ssize_t _depth_in(Py_ssize_t size, int group, int group_bytes) noexcept nogil:
    return size * group // group_bytes


cdef void _choose_depth_and_cols(
    Plan* plan, const Product* product, const Wishes* wishes, const Machine* caches
) noexcept nogil:
    """A panel of A is about the size of L1, and a block of B stays in L2."""
    cdef const acl_method* method = plan.method
    cdef Py_ssize_t b_room = min(caches.l2.size // (4 if product.packed else 2), <Py_ssize_t>B_BYTES)
    cdef Py_ssize_t most_depth, most_cols = MOST_COLS, a_room
    cdef bint is_one_pass = product.m <= method.mr + plan.strip_slack
    if method.reads_rows:
        most_depth = _depth_in(b_room // FEWEST_COLS, method.b_group, method.b_group_bytes)
        most_cols = WIDE_COLS if b_bytes(method, product.k) <= SHALLOW_BYTES else MOST_COLS
    else:
        # An 8-bit kernel is slow enough per byte to stream its panel from L2, and gains more from fewer blocks of K.
        a_room = caches.l1.size * 3 // (4 if product.a_element == FLOAT32 else 2)
        most_depth = _depth_in(a_room // method.mr, method.a_group, method.a_group_bytes)
    if product.m <= FEW_ROWS:
        # Shape the block so that B is read in long runs.
        most_cols = WIDE_COLS if is_one_pass else most_cols
        if not product.packed and product.views.of[<int>B].col_stride == size_of(product.b_element):
            most_cols = WIDE_COLS
            most_depth = b_room // 2 // (min(product.n, most_cols) * size_of(product.b_element) + 1)
        elif is_one_pass:
            most_depth = MAX_BLOCK_DEPTH if product.packed else b_room // (method.nr * size_of(product.b_element))
    if wishes.depth:
        plan.depth = round_up(min(wishes.depth, max(product.k, 1), <Py_ssize_t>MAX_BLOCK_DEPTH), depth_unit(method))
    else:
        plan.depth = even_block(product.k, min(most_depth, <Py_ssize_t>MAX_BLOCK_DEPTH), depth_unit(method))
    plan.depth_blocks = 1 if product.k <= plan.depth else ceil_div(product.k, plan.depth)
    if wishes.cols:
        plan.cols = round_up(max(min(wishes.cols, product.n), 1), method.nr)
    else:
        if not product.packed or not is_one_pass:
            most_cols = min(most_cols, b_room // b_bytes(method, plan.depth))
        plan.cols = even_block(product.n, most_cols, col_unit(method, min(product.n, most_cols)))


cdef inline bint _writes_transposed(const Product* product) noexcept nogil:
    if product.sink:
        return product.is_swapped
    return product.is_symmetric or (product.views.of[<int>OUT].col_stride != product.stage.out_size and product.n > 1)


cdef inline bint _has_contiguous_rows(const Product* product) noexcept nogil:
    return product.rows or product.views.of[<int>A].col_stride == size_of(product.a_element)


cdef inline bint _reads_a_in_place(const Plan* plan, const Product* product) noexcept nogil:
    return plan.method.reads_rows and _has_contiguous_rows(product) and not plan.a_shift and not plan.needs_row_sums


cdef void _choose_strip(Plan* plan, const Product* product, const Machine* caches) noexcept nogil:
    cdef const acl_method* method = plan.method
    cdef Py_ssize_t rows = min(STRIP_SUMS // plan.cols, <Py_ssize_t>TALLEST_STRIP)
    cdef Py_ssize_t fewest = 2 * method.mr if plan.cols <= 2 * method.nr else 0
    rows = min(rows, max(caches.l1.size // 2 // a_bytes(method, plan.depth), fewest))
    if plan.kernel_finishes and _reads_a_in_place(plan, product):
        rows = TALLEST_STRIP  # nothing waits in L1
    elif method.reads_rows and method.is_direct and plan.cols * a_bytes(method, plan.depth) > caches.l1.size:
        rows = max(rows, <Py_ssize_t>STREAMING_STRIP)
    plan.strip_rows = max(rows - rows % (2 * method.mr), <Py_ssize_t>method.mr)
    if _writes_transposed(product):
        plan.strip_rows = max(plan.strip_rows, round_up(TRANSPOSED_STRIP, method.mr))
    plan.strip_rows = min(plan.strip_rows, round_up(max(product.m, 1), method.mr))
    plan.row_step = method.mr
    if product.is_symmetric:
        # Each strip then meets the diagonal in a square of whole panels.
        plan.strip_rows, plan.strip_slack = round_up(TRANSPOSED_STRIP, method.mr), 0
        while plan.strip_rows % method.nr:
            plan.strip_rows += method.mr
        plan.row_step = plan.strip_rows


cdef Py_ssize_t _choose_a_source(Plan* plan, const Product* product, const Machine* caches) noexcept nogil:
    """Returns the most rows that a block may then have."""
    cdef const acl_method* method = plan.method
    cdef Py_ssize_t line = a_bytes(method, plan.depth), most_rows = A_BYTES // (plan.depth_blocks * line)
    cdef bint is_reused = product.n > plan.cols
    cdef bint fits = most_rows >= max(min(product.m, <Py_ssize_t>FEWEST_KEPT_ROWS), <Py_ssize_t>method.mr)
    if _reads_a_in_place(plan, product):
        plan.a_source = A_IN_PLACE
    elif fits and (is_reused or (plan.depth_blocks == 1 and product.m <= FEWEST_KEPT_ROWS)):
        plan.a_source = A_KEPT
    else:
        plan.a_source = A_BY_STRIP if _has_contiguous_rows(product) else A_BY_BLOCK
    if not product.rows and (not fits or not is_reused):
        return A_BYTES // line // (8 if plan.a_source == A_BY_BLOCK and not is_reused and plan.depth_blocks == 1 else 1)
    if product.rows:
        most_rows = min(most_rows, A_BYTES // product.rows.row_bytes)
        if not is_reused and plan.depth_blocks == 1:
            return max(plan.strip_rows, caches.l1.size // 2 // product.rows.row_bytes)  # used at once, from L1
    # Another pass over packed B is cheap, so keep A nearer the core.
    cdef Py_ssize_t rows_in_l2 = caches.l2.size // (plan.depth_blocks * line)
    cdef Py_ssize_t near_rows = rows_in_l2 // 2 if method.is_direct else most_rows // 4
    return min(most_rows, max(near_rows, <Py_ssize_t>2 * FEWEST_KEPT_ROWS)) if product.packed else most_rows


cdef Py_ssize_t choose_blocks(
    Plan* plan, const Product* product, const Wishes* wishes, const Machine* machine
) noexcept nogil:
    """The largest blocks for the plan's method. Returns the most rows that one may have."""
    plan.strip_slack = 2 if plan.method.reads_rows and plan.method.is_direct else 0  # so few are a slow tile
    _choose_depth_and_cols(plan, product, wishes, machine)
    plan.kernel_finishes &= plan.method.is_direct and plan.depth_blocks == 1 and product.k > 0
    plan.prefetches_c = not plan.kernel_finishes or 4.0 * product.m * product.n > machine.l3.size // 4
    _choose_strip(plan, product, machine)
    cdef Py_ssize_t most_rows = min(_choose_a_source(plan, product, machine), <Py_ssize_t>MOST_ROWS)
    if product.wide or plan.depth_blocks > 1:
        most_rows = min(most_rows, ACC_BYTES // (8 * plan.cols))
    plan.rows = even_block(product.m, most_rows, plan.row_step)
    return most_rows


cdef inline Py_ssize_t _reserve(Scratch* scratch, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t at = scratch.size
    scratch.size += (size + CACHE_LINE - 1) & -CACHE_LINE
    return at


cdef Py_ssize_t _output_size(const Plan* plan, const Product* product) noexcept nogil:
    """Its vectors, a staged strip, and that strip transposed."""
    cdef Py_ssize_t rows = tallest_strip(plan), size = product.stage.out_size
    cdef Py_ssize_t transposed = size * padded(rows) * plan.cols if product.sink and rows > 1 else 0
    cdef Py_ssize_t vectors = 4 * COLUMN_VECTORS * padded(plan.cols) + 4 * ROW_VECTORS * padded(rows)
    return vectors + size * rows * padded(plan.cols) + transposed + ACL_SLACK


cdef void _lay_out(Scratch* scratch, const Plan* plan, const Product* product, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t strip = round_up(tallest_strip(plan), plan.method.mr), packed_rows = rows
    cdef Py_ssize_t acc_rows = rows if plan.depth_blocks > 1 and not product.wide else strip
    if plan.a_source == A_IN_PLACE or plan.a_source == A_BY_STRIP:
        packed_rows = 0 if plan.a_source == A_IN_PLACE else strip
    elif plan.a_source == A_KEPT:
        packed_rows *= plan.depth_blocks
    scratch.rows, scratch.size = rows, packed_rows // a_lines(plan.method) * plan.a_stride
    scratch.made_at = _reserve(scratch, rows * product.rows.row_bytes + product.rows.spare_bytes if product.rows else 0)
    scratch.b_at = _reserve(scratch, plan.b_size if plan.route == GRID and not product.packed else 0)
    scratch.acc_at = _reserve(scratch, 4 * plan.acc_stride * acc_rows)
    scratch.wide_at = _reserve(scratch, 8 * padded(plan.cols) * rows if product.wide else 0)
    scratch.row_sums_at = _reserve(scratch, 8 * rows)
    scratch.col_sums_at = _reserve(scratch, 8 * plan.cols)
    scratch.new_sums_at = _reserve(scratch, 4 * rows)
    scratch.output_at = _reserve(scratch, _output_size(plan, product))


cdef void lay_out_scratch(Plan* plan, const Product* product) noexcept nogil:
    cdef const acl_method* method = plan.method
    plan.a_stride = spaced(a_lines(method) * a_bytes(method, plan.depth))
    plan.b_stride = spaced(method.nr * b_bytes(method, plan.depth))
    plan.b_size = round_up(plan.cols // method.nr * plan.b_stride + 4 * plan.cols + ACL_SLACK, CACHE_LINE)
    plan.acc_stride = (ceil_div(plan.cols, 16) | 1) * 16
    _lay_out(&plan.scratch, plan, product, plan.rows)
    if plan.route == RING:
        _lay_out(&plan.helping_scratch, plan, product, round_up(tallest_strip(plan), method.mr))
        plan.shared_size = RING_BUFFERS * (plan.b_size + plan.threads * TALLY_BYTES)


cdef void lay_out_in_place(Plan* plan, const Product* product, const Machine* machine) noexcept nogil:
    """A block is `cols` lines of the matrix, whichever operand that is, against one vector."""
    cdef int dimension = COLS if plan.side == READS_B else ROWS
    cdef Py_ssize_t lines = ceil_div(plan.window.spans[dimension].end, plan.split.parts[dimension])
    cdef Py_ssize_t most = IN_PLACE_LINES
    cdef Scratch* scratch = &plan.scratch
    if min(product.m, product.n) > 1:
        most = min(most, max(machine.l2.size // 4 // (product.k * size_of(product.a_element)), 64))  # it is read again
    plan.rows = plan.strip_rows = 1
    plan.cols, plan.depth = even_block(lines, most, 16), min(product.k, <Py_ssize_t>IN_PLACE_DEPTH)
    plan.depth_blocks = ceil_div(product.k, plan.depth)
    scratch.rows, scratch.size = 1, 0
    _reserve(scratch, 4 * plan.depth + ACL_SLACK)
    scratch.acc_at = _reserve(scratch, 4 * padded(plan.cols))
    scratch.wide_at = _reserve(scratch, 8 * padded(plan.cols))
    scratch.output_at = _reserve(scratch, _output_size(plan, product))


cdef void lay_out_small(Plan* plan, const Product* product) noexcept nogil:
    cdef Py_ssize_t depth = min(product.k, <Py_ssize_t>ACL_SMALL_DEPTH), most_rows = SMALL_ELEMENTS // depth
    cdef Py_ssize_t most_cols = min(2 * SMALL_ELEMENTS // depth, <Py_ssize_t>WIDE_COLS)
    cdef Scratch* scratch = &plan.scratch
    if not plan.kernel_finishes:
        most_cols = min(most_cols, max(SMALL_ELEMENTS // min(product.m, <Py_ssize_t>TRANSPOSED_STRIP), 16))
    plan.cols = even_block(product.n, most_cols, 16)
    if not plan.kernel_finishes:
        most_rows = min(most_rows, SMALL_ELEMENTS // plan.cols)
    plan.rows, plan.depth, plan.depth_blocks = even_block(product.m, most_rows, 4), product.k, 1
    plan.strip_rows, plan.acc_stride = 0 if plan.kernel_finishes else plan.rows, plan.cols
    scratch.rows, scratch.size = plan.rows, 0
    _reserve(scratch, (3 * plan.rows + 2 * plan.cols + 32) * (depth + 1) + ACL_SLACK)
    scratch.acc_at = _reserve(scratch, 4 * (plan.strip_rows * plan.acc_stride + padded(0)))
    scratch.output_at = _reserve(scratch, _output_size(plan, product))
