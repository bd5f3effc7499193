"""Block sizes from the cache sizes, and the scratch memory that they need."""

from acl_py._ukernels._contract cimport ACL_DEPTH_ALIGN, ACL_SLACK
from acl_py._ukernels._isa cimport Machine, machine
from acl_py._engine._output cimport output_scratch_size
from acl_py._engine._product cimport A_ZERO, B, B_ZERO, FLOAT32, UINT8, int_at, lowest_of
from acl_py.runtime._integers cimport ceil_div, round_up


cdef enum:
    CACHE_LINE = 64
    A_BYTES = 4 << 20        # a thread's packed rows
    ACC_BYTES = 2 << 20      # its sums between blocks of K
    B_BYTES = 1 << 20        # a block of B, however large L2 is
    FEWEST_KEPT_ROWS = 96    # with fewer, reading B again costs more than packing A again
    MOST_ROWS = 2048
    MOST_COLS = 256          # keeps a strip of sums in L1
    FEW_ROWS = 32            # up to here, reading B takes about as long as multiplying it
    FEW_ROWS_COLS = 1024


cdef Py_ssize_t panel_size(Py_ssize_t depth, int width, int size) noexcept nogil:
    """Never a multiple of 16 cache lines, so that consecutive panels fall in different cache sets."""
    cdef Py_ssize_t lines = ceil_div(depth * width * size, CACHE_LINE)
    return (lines + (lines % 16 == 0)) * CACHE_LINE


cdef Py_ssize_t even_block(Py_ssize_t count, Py_ssize_t most, Py_ssize_t multiple) noexcept nogil:
    """A block size near `most` that cuts `count` into about equal blocks."""
    if count > most:
        count = ceil_div(count, ceil_div(count, max(most - most % multiple, multiple)))
    return round_up(max(count, 1), multiple)


cdef Py_ssize_t col_unit(const acl_method* method, Py_ssize_t cols) noexcept nogil:
    """What to round a share of about `cols` columns to. Kernels take up to four panels at once."""
    return method.nr * (4 if cols >= 4 * method.nr else 2 if cols >= 2 * method.nr else 1)


cdef bint _has_zero_point(const Product* product, int operand, int shift) noexcept nogil:
    cdef int axis
    for axis in range(product.batch_axes):
        if product.batch_strides[axis][operand]:
            return True
    if product.views.of[operand].row_stride or product.views.of[operand].col_stride:
        return True
    return int_at(&product.views, operand, 0, 0) + shift != 0


cdef void _choose_method(Plan* plan, const Product* product) noexcept nogil:
    cdef bint is_integer = product.a_element != FLOAT32
    if product.packed:
        plan.isa, plan.method = product.packed.isa, product.packed.method
    else:
        plan.isa = machine().isa
        plan.method = plan.isa.integer if is_integer else plan.isa.floating
    if plan.method.thin and product.m <= plan.method.thin.mr:
        plan.method = plan.method.thin
    plan.a_shift = (-128 if plan.method.a_is_signed else 0) - lowest_of(product.a_element) if is_integer else 0
    plan.b_shift = -128 if product.b_element == UINT8 else 0
    plan.needs_col_sums = is_integer and _has_zero_point(product, A_ZERO, plan.a_shift)
    plan.needs_row_sums = is_integer and _has_zero_point(product, B_ZERO, plan.b_shift)


cdef void plan_blocks(Plan* plan, const Product* product, Py_ssize_t depth, Py_ssize_t cols) noexcept nogil:
    """Choose the method and the largest blocks: a panel of A is about the size of L1, and a block of B stays in L2.
    `depth` and `cols` override the choice unless 0. The caller may then lower `rows` and `cols`."""
    _choose_method(plan, product)
    cdef const acl_method* method = plan.method
    cdef const Machine* caches = machine()
    cdef Py_ssize_t b_bytes = min(caches.l2_size // (4 if product.packed else 2), <Py_ssize_t>B_BYTES)
    # An 8-bit kernel is slow enough per byte to stream its panel from L2, and gains more from fewer blocks of K.
    cdef Py_ssize_t a_bytes = caches.l1_size * 3 // (4 if product.a_element == FLOAT32 else 2)
    cdef Py_ssize_t most_depth = a_bytes // (method.mr * method.a_size), most_cols = MOST_COLS
    if product.m <= FEW_ROWS:
        # Shape the block so that B is read in long runs.
        most_cols = FEW_ROWS_COLS if product.m <= method.mr else MOST_COLS
        if not product.packed and product.views.of[<int>B].col_stride == method.b_size:
            most_cols = FEW_ROWS_COLS
            most_depth = b_bytes // 2 // (min(product.n, most_cols) * method.b_size + 1)
        elif product.m <= method.mr:
            most_depth = MAX_BLOCK_DEPTH if product.packed else b_bytes // (method.nr * method.b_size)
    if depth:
        plan.depth = round_up(min(depth, max(product.k, 1), <Py_ssize_t>MAX_BLOCK_DEPTH), ACL_DEPTH_ALIGN)
    else:
        plan.depth = even_block(product.k, min(most_depth, <Py_ssize_t>MAX_BLOCK_DEPTH), ACL_DEPTH_ALIGN)
    plan.depth_blocks = 1 if product.k <= plan.depth else ceil_div(product.k, plan.depth)
    if cols:
        plan.cols = round_up(max(min(cols, product.n), 1), method.nr)
    else:
        if not product.packed or product.m > method.mr:
            most_cols = min(most_cols, b_bytes // (plan.depth * method.b_size))
        plan.cols = even_block(product.n, most_cols, col_unit(method, min(product.n, most_cols)))

    cdef Py_ssize_t most_rows = A_BYTES // (plan.depth_blocks * plan.depth * method.a_size)
    plan.keeps_a = plan.depth_blocks == 1 or (most_rows >= min(product.m, <Py_ssize_t>FEWEST_KEPT_ROWS)
                                              and most_rows >= method.mr and product.n > plan.cols)
    if not plan.keeps_a:
        most_rows = A_BYTES // (plan.depth * method.a_size)
    elif product.packed:
        # Another pass over packed B is cheap, so keep A nearer the core.
        most_rows = min(most_rows, max(most_rows // 4, <Py_ssize_t>2 * FEWEST_KEPT_ROWS))
    if product.wide or plan.depth_blocks > 1:
        most_rows = min(most_rows, ACC_BYTES // (8 * plan.cols))
    plan.most_rows = min(most_rows, <Py_ssize_t>MOST_ROWS)
    plan.rows = even_block(product.m, plan.most_rows, method.mr)


cdef inline Py_ssize_t _reserve(Plan* plan, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t at = plan.scratch_size
    plan.scratch_size += round_up(size, CACHE_LINE)
    return at


cdef void plan_scratch(Plan* plan, const Product* product, bint reshapes_privately) noexcept nogil:
    cdef const acl_method* method = plan.method
    cdef bint keeps_acc = plan.depth_blocks > 1 and not product.wide
    plan.a_stride = panel_size(plan.depth, method.mr, method.a_size)
    plan.b_stride = panel_size(plan.depth, method.nr, method.b_size)
    plan.b_size = round_up(plan.cols // method.nr * plan.b_stride + 4 * plan.cols + ACL_SLACK, CACHE_LINE)
    plan.acc_stride = (ceil_div(plan.cols, 16) | 1) * 16
    plan.scratch_size = plan.rows // method.mr * plan.a_stride * (plan.depth_blocks if plan.keeps_a else 1)
    plan.b_at = _reserve(plan, plan.b_size if reshapes_privately else 0)
    plan.acc_at = _reserve(plan, 4 * plan.acc_stride * (plan.rows if keeps_acc else method.mr))
    plan.wide_at = _reserve(plan, 8 * plan.cols * plan.rows if product.wide else 0)
    plan.row_sums_at = _reserve(plan, 8 * plan.rows)
    plan.col_sums_at = _reserve(plan, 8 * plan.cols)
    plan.new_sums_at = _reserve(plan, 4 * plan.rows)
    plan.output_at = _reserve(plan, output_scratch_size(plan.cols) + ACL_SLACK)
