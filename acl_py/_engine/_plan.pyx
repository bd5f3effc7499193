"""A product's route, and how its window is split between threads. Nothing here reads or changes any state."""

from acl_py._engine._blocks cimport (
    choose_blocks,
    col_unit,
    even_block,
    lay_out_in_place,
    lay_out_scratch,
    lay_out_small,
)
from acl_py._engine._costs cimport NEITHER, READS_A, READS_B, READS_BOTH, in_place_side, method_of, microseconds_for
from acl_py._engine._product cimport (
    A,
    A_ZERO,
    ALONG_COLS,
    B,
    B_ZERO,
    COL_SCALE,
    OPERANDS,
    OUT,
    ROW_SCALE,
    TRAITS,
    element_at,
    int_at,
    size_of,
    varies,
    varies_by_batch,
)
from acl_py._engine._rules cimport a_shift_of, b_shift_of, changes_floats, reads_out
from acl_py._ukernels._contract cimport ACL_STAGE_FLOAT, ACL_STAGE_INTEGER, adds_row_terms
from acl_py.runtime._integers cimport ceil_div, round_up
from acl_py.runtime._window cimport Span, iterations


cdef enum:
    PARTS_PER_THREAD = 16      # enough to even out threads of different speeds
    MICROSECONDS_PER_PART = 6
    ROWS_PER_PART = 96         # fewer would read B too often
    RING_ROWS_PER_THREAD = 64  # with fewer, threads do better each on its own columns
    RING_ROWS_IF_CACHED = 256  # the same, where those columns stay in a thread's cache
    CACHED_LEAST_COLS = 256    # for each thread
    CACHED_B_ELEMENTS = 1 << 22
    LINES_STEP = 16


cdef bint _has_zero_point(const Product* product, int operand, int shift) noexcept nogil:
    if product.stage.kind == ACL_STAGE_FLOAT:
        return False
    return varies(product, operand) or int_at(&product.views, operand, 0, 0) + shift != 0


cdef bint _is_one(const Product* product, int scale) noexcept nogil:
    return not varies(product, scale) and (<float*>element_at(&product.views, scale, 0, 0))[0] == 1


cdef bint _stage_only_adds(const Plan* plan, const Product* product) noexcept nogil:
    """Whether all that the stage does is add a term for each column, and one for each row if the kernel can."""
    if reads_out(&product.stage) or product.wide or product.stage.out_size != 4:
        return False
    if product.stage.kind == ACL_STAGE_FLOAT:
        return not changes_floats(&product.stage) and _is_one(product, ROW_SCALE) and _is_one(product, COL_SCALE)
    if plan.needs_row_sums and (varies(product, B_ZERO) or not adds_row_terms(plan.method)):
        return False
    return product.stage.kind == ACL_STAGE_INTEGER and product.stage.alpha == 1 and not varies(product, A_ZERO)


cdef void _choose_method(Plan* plan, const Product* product, const acl_isa* isa) noexcept nogil:
    cdef int operand
    plan.isa, plan.method = product.packed.isa if product.packed else isa, method_of(product, isa)
    plan.a_shift, plan.b_shift = a_shift_of(plan.method, product.a_element), b_shift_of(product.b_element)
    plan.needs_col_sums = _has_zero_point(product, A_ZERO, plan.a_shift)
    plan.needs_row_sums = _has_zero_point(product, B_ZERO, plan.b_shift)
    if plan.side == READS_BOTH:  # its loop takes the zero points off
        plan.a_shift, plan.b_shift, plan.needs_col_sums, plan.needs_row_sums = 0, 0, False, False
    plan.columns_vary = plan.needs_col_sums and (varies_by_batch(product, B) or varies_by_batch(product, A_ZERO))
    for operand in range(<int>B_ZERO, <int>OPERANDS if product.batch_axes else 0):
        plan.columns_vary |= TRAITS[operand].along == ALONG_COLS and varies_by_batch(product, operand)


cdef void _split_in_place(Plan* plan, const Product* product, Py_ssize_t parts) noexcept nogil:
    cdef int dimension = COLS if plan.side == READS_B or (plan.side == READS_BOTH and product.m < product.n) else ROWS
    cdef Py_ssize_t depth_stride = product.views.of[<int>B].row_stride
    if plan.side == READS_A:
        depth_stride = product.views.of[<int>A].col_stride
    if depth_stride != size_of(product.a_element):
        parts = min(parts, <Py_ssize_t>plan.threads)  # narrow strips of memory read slowly
    plan.window.spans[dimension].step = LINES_STEP
    plan.split.parts[dimension] = parts


cdef void _split_grid(Plan* plan, const Product* product, Py_ssize_t parts) noexcept nogil:
    cdef Py_ssize_t panels = ceil_div(product.n, plan.method.nr), col_blocks = ceil_div(product.n, plan.cols)
    cdef Py_ssize_t tiles = ceil_div(product.n, col_unit(plan.method, product.n))
    cdef bint reuses_b = product.packed or (plan.depth_blocks == 1 and col_blocks == 1)
    cdef Py_ssize_t row_parts = min(parts, product.m // ROWS_PER_PART) if reuses_b else 1, col_parts
    # Rows that are made should be made only once, and a narrow B has too few tiles to share out evenly.
    cdef bint prefers_rows = product.rows != NULL or (product.packed != NULL and tiles < 4 * plan.threads)
    if panels < 2 * plan.threads or (prefers_rows and product.m >= plan.threads * ROWS_PER_PART // 2):
        row_parts = max(row_parts, <Py_ssize_t>plan.threads)
    if row_parts > 1:
        plan.rows = min(plan.rows, round_up(ceil_div(product.m, round_up(row_parts, plan.threads)), plan.row_step))
    row_parts = ceil_div(product.m, plan.rows)
    # A part narrower than a tile is slow, so it is made only where a few parts would be shared unevenly.
    if row_parts % plan.threads and row_parts < 2 * plan.threads:
        tiles = round_up(tiles, plan.threads)
    col_parts = min(ceil_div(parts, row_parts), panels, tiles)
    if not product.packed and not product.is_symmetric:
        col_parts = min(col_parts, round_up(col_blocks, plan.threads))  # reshaping wants whole blocks
    if plan.a_source in (A_BY_STRIP, A_BY_BLOCK) or (reuses_b and not product.packed and row_parts > 1):
        # A is packed again for each part.
        col_parts = min(col_parts, col_blocks if row_parts > 1 else max(col_blocks, <Py_ssize_t>plan.threads))
    plan.window.spans[<int>COLS].step = col_unit(plan.method, product.n // col_parts)
    plan.split.parts[<int>COLS], plan.split.parts[<int>ROWS] = col_parts, row_parts


cdef void _split_dynamically(Plan* plan, const Product* product) noexcept nogil:
    cdef double worth = max(microseconds_for(product, plan.isa) / MICROSECONDS_PER_PART, 1)
    cdef Py_ssize_t parts = round_up(<Py_ssize_t>min(worth, <double>plan.threads * PARTS_PER_THREAD), plan.threads)
    cdef int dimension
    plan.split.parts[<int>BATCHES] = parts
    if parts > product.batches and plan.route == IN_PLACE:
        _split_in_place(plan, product, ceil_div(parts, product.batches))
    elif parts > product.batches:
        _split_grid(plan, product, ceil_div(parts, product.batches))
    for dimension in range(3):
        plan.split.parts[dimension] = min(plan.split.parts[dimension], iterations(plan.window.spans[dimension]))


cdef bint _suits_ring(const Plan* plan, const Product* product) noexcept nogil:
    """Whether every thread needs all of a plain B that is too large for each to reshape for itself."""
    if plan.threads == 1 or product.batches >= 2 * plan.threads or product.is_symmetric or product.sink:
        return False
    cdef bint is_cached = (product.n >= CACHED_LEAST_COLS * plan.threads
                           and <double>product.n * product.k < <double>CACHED_B_ELEMENTS)
    return (product.m >= (RING_ROWS_IF_CACHED if is_cached else RING_ROWS_PER_THREAD) * plan.threads
            and plan.depth_blocks * ceil_div(product.n, plan.cols) >= RING_BUFFERS - 1)


cdef void _split_for_ring(Plan* plan, const Product* product, Py_ssize_t most_rows) noexcept nogil:
    """Each thread gets its own rows of every batch, and they all run at once."""
    cdef Py_ssize_t steps = iterations(plan.window.spans[<int>ROWS])
    plan.threads = <int>min(<Py_ssize_t>plan.threads, steps)
    plan.split.parts[<int>ROWS], plan.split.is_static = plan.threads, True
    plan.rows = even_block(ceil_div(steps, plan.threads) * plan.row_step, most_rows, plan.row_step)


cdef void make_plan(
    Plan* plan, const Product* product, const Wishes* wishes, const Machine* machine, int threads
) noexcept nogil:
    """For up to `threads` threads."""
    cdef Py_ssize_t most_rows
    plan.side = in_place_side(product, machine.isa) if wishes.route == ANY_ROUTE else NEITHER
    _choose_method(plan, product, machine.isa)
    plan.threads, plan.shared_size, plan.helping_scratch.size, plan.window.ndim = threads, 0, 0, 3
    plan.window.spans[<int>COLS], plan.window.spans[<int>ROWS] = Span(0, product.n, 1), Span(0, product.m, 1)
    plan.window.spans[<int>BATCHES] = Span(0, product.batches, 1)
    plan.split.parts[<int>COLS] = plan.split.parts[<int>ROWS] = plan.split.parts[<int>BATCHES] = 1
    plan.split.is_static, plan.kernel_finishes = False, _stage_only_adds(plan, product)
    if plan.side != NEITHER:
        plan.route = IN_PLACE
        if threads > 1:
            _split_dynamically(plan, product)
        plan.a_source, plan.strip_slack = A_IN_PLACE, 0
        plan.kernel_finishes &= plan.side == READS_BOTH and (
            product.n == 1 or product.views.of[<int>OUT].col_stride == 4)
        if plan.side == READS_BOTH:
            lay_out_small(plan, product)
        else:
            lay_out_in_place(plan, product, machine)
        return

    most_rows = choose_blocks(plan, product, wishes, machine)
    plan.window.spans[<int>ROWS].step = plan.row_step
    plan.route = GRID
    if not product.packed and (wishes.route == RING or (wishes.route == ANY_ROUTE and _suits_ring(plan, product))):
        plan.route = RING
        _split_for_ring(plan, product, most_rows)
    elif threads > 1:
        _split_dynamically(plan, product)
    lay_out_scratch(plan, product)
