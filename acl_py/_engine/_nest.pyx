"""The loop nest, for every ISA, element type and method.

    for each block of rows:                          multiply_blocks
        for each block of columns:                   _multiply_block_of_rows
            for each block of K:                     _multiply_through_depth
                find B's block: packed already, reshaped here, or taken from the ring
                for each strip of rows:              _multiply_strips
                    find A's rows: made and packed the first time that they are needed
                    multiply, and after the last block of K, write the strip

On the ring, a thread does only those strips that it claims. The functions return whether the product goes on.
"""

from libc.stdint cimport int64_t

from acl_py._engine._operands cimport Ahead, Block, find_a, find_b, give_next_piece, look_ahead, pack_a
from acl_py._engine._output cimport output_select_columns
from acl_py._engine._plan cimport A_IN_PLACE, A_KEPT, A_SHARED, Plan, kernel_finishes, strip_height
from acl_py._engine._product cimport A, Rows, has_contiguous_a
from acl_py._engine._strips cimport multiply_strip
from acl_py._engine._worker cimport Supply, may_multiply, must_load, succeeds
from acl_py._ukernels._contract cimport acl_strip, acl_unit_state, enter_method, leave_method, strip_depth
from acl_py.runtime._integers cimport ceil_div


cdef bint _place_rows(Worker* worker, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """Point the worker's views at where the source leaves these rows. Returns whether they are new there."""
    cdef const Rows* source = worker.product.rows
    if not must_load(&worker.made_rows, NULL, first, count):
        return False
    worker.made = worker.given
    source.place(source, &worker.made, first, count, worker.memory.made_rows)
    return True


cdef bint _make_rows(Worker* worker, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    cdef const Rows* source = worker.product.rows
    return succeeds(worker, source.make(source, &worker.given, &worker.made, first, count, worker.memory.spare))


cdef inline void _go_to_depth(const Worker* worker, Block* block, Py_ssize_t index) noexcept nogil:
    block.index = index
    block.first_depth = worker.depths.start + index * worker.plan.depth
    block.depth = min(worker.plan.depth, worker.depths.end - block.first_depth)
    block.is_last = block.first_depth + block.depth == worker.depths.end


cdef bint _multiply_strips(Worker* worker, Block* block, Py_ssize_t row, Py_ssize_t end) noexcept nogil:
    """The block's rows from `row` up to `end`."""
    cdef const Plan* plan = worker.plan
    cdef acl_strip* strip = &block.strip
    cdef Py_ssize_t cols = block.cols
    cdef bint packs_each_strip = block.packs_a and has_contiguous_a(worker.product)
    cdef bint goes_on = True
    cdef acl_unit_state saved
    if block.makes_rows and not _make_rows(worker, block.first_row + row, end - row):
        return False
    cdef Py_ssize_t a_step = find_a(worker, block, row)
    cdef Ahead ahead = look_ahead(worker, block, row, end - row)
    if block.packs_a and not packs_each_strip:
        pack_a(worker, block, row, end - row)  # The strips of a transposed A share their cache lines.

    enter_method(plan.method, &saved)
    while goes_on and row < end:
        strip.rows = strip_height(plan, end - row)
        if packs_each_strip:
            pack_a(worker, block, row, strip.rows)
        if worker.product.is_symmetric:
            # Only the lower triangle is computed.
            cols = min(block.cols, block.first_row + row + strip.rows - block.first_col)
            strip.panels = ceil_div(cols, plan.method.nr)
        give_next_piece(&ahead, strip)
        if cols > 0:
            goes_on = multiply_strip(worker, block, row, cols, &saved)
        row += strip.rows
        strip.a += a_step
    leave_method(plan.method, &saved)
    return goes_on


cdef bint _multiply_claims(Worker* worker, Block* block) noexcept nogil:
    cdef Supply* supply = worker.supply
    cdef Py_ssize_t row, end
    while supply.claim(supply, &row):
        end = min(row + worker.plan.ring.claim_rows, block.rows)
        # The last block of rows may be shorter than the others, which leaves its last claims empty.
        if row < end and not _multiply_strips(worker, block, row, end):
            return False
        supply.finish_claim(supply)
    supply.give_back(supply)
    return True


cdef inline bint _multiply_block(Worker* worker, Block* block) noexcept nogil:
    cdef const Plan* plan = worker.plan
    cdef const int64_t* col_sums = find_b(worker, block)
    if not col_sums:
        return False
    if block.is_last and must_load(&worker.selected_cols, NULL, block.first_col, block.cols):
        output_select_columns(&worker.output, block.first_col, block.cols, col_sums)
    block.strip.panels = ceil_div(block.cols, plan.method.nr)
    block.strip.depth = strip_depth(plan.method, block.depth)
    block.strip.start = worker.output.start if kernel_finishes(plan) else NULL
    block.strip.row_start = NULL
    block.strip.out_stride = plan.c_stride if block.is_last else 0
    if worker.supply:
        return _multiply_claims(worker, block)
    return _multiply_strips(worker, block, 0, block.rows)


cdef inline bint _multiply_through_depth(Worker* worker, Block* block) noexcept nogil:
    _go_to_depth(worker, block, 0)
    while may_multiply(worker, block.rows, block.cols, block.depth) and _multiply_block(worker, block):
        block.makes_rows = False
        if block.is_last:
            return True
        _go_to_depth(worker, block, block.index + 1)
    return False


cdef inline void _see_what_a_needs(Worker* worker, Block* block) noexcept nogil:
    """Whether the rows must still be made, and packed."""
    cdef const Plan* plan = worker.plan
    block.makes_rows = False
    if worker.product.rows and plan.shares_rows:
        _place_rows(worker, 0, worker.product.m)
    elif worker.product.rows:
        block.makes_rows = _place_rows(worker, block.first_row, block.rows)
    if plan.a_source == A_KEPT:
        block.packs_a = must_load(&worker.packed_a, worker.given.of[<int>A].data, block.first_row, block.rows)
    else:
        block.packs_a = plan.a_source != A_IN_PLACE and plan.a_source != A_SHARED


cdef bint _multiply_block_of_rows(Worker* worker, Block* block, Span cols) noexcept nogil:
    if worker.product.is_symmetric:
        cols.end = min(cols.end, block.first_row + block.rows)
    if cols.start >= cols.end:
        return True
    _see_what_a_needs(worker, block)
    block.first_col = cols.start
    while block.first_col < cols.end:
        block.cols = min(worker.plan.cols, cols.end - block.first_col)
        if not _multiply_through_depth(worker, block):
            return False
        if worker.plan.a_source == A_KEPT:
            block.packs_a = False
        block.first_col += block.cols
    return True


cdef bint multiply_blocks(Worker* worker, Span cols, Span rows) noexcept nogil:
    """Compute a rectangle of the worker's batch and slice. With a packed B, it must start at a panel."""
    cdef Block block
    block.strip.method = worker.plan.method
    block.first_row = rows.start
    while block.first_row < rows.end:
        block.rows = min(worker.plan.rows, rows.end - block.first_row)
        if not _multiply_block_of_rows(worker, &block, cols):
            return False
        block.first_row += block.rows
    return True


cdef void prepare_shared_rows(Worker* worker, Span rows) noexcept nogil:
    """The first pass of a plan that shares its rows: make these, and pack them, for every thread to use."""
    cdef Block block
    cdef Py_ssize_t index
    block.first_row = rows.start
    block.rows = rows.end - rows.start
    if worker.product.rows:
        _place_rows(worker, 0, worker.product.m)
        if not _make_rows(worker, block.first_row, block.rows):
            return
    if worker.plan.a_source == A_SHARED:
        for index in range(worker.plan.depth_blocks):
            _go_to_depth(worker, &block, index)
            find_a(worker, &block, 0)
            pack_a(worker, &block, 0, block.rows)
