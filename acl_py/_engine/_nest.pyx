"""The loop nest, for every ISA, element type and method.

    for each block of rows:              made first, if A has a source
        for each block of columns:
            for each block of K:         B's block is packed already, reshaped here, or taken from the ring
                for each strip of rows:  read in place, or packed unless it is still there
                    multiply; after the last block of K, write the strip
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from acl_py._engine._blocks cimport padded
from acl_py._engine._output cimport output_row_start, output_select_columns, output_write, output_write_finished
from acl_py._engine._plan cimport A_BY_STRIP, A_IN_PLACE, A_KEPT, strip_height, strips_in
from acl_py._engine._product cimport A, B, OUT, Packed, Tile, View, element_at, size_of
from acl_py._engine._rules cimport flip_of
from acl_py._engine._worker cimport may_do, must_load, succeeds
from acl_py._ukernels._contract cimport a_bytes, a_lines, acl_method, acl_source, acl_strip, b_bytes, strip_depth
from acl_py.runtime._integers cimport ceil_div


# Memory that is needed next, as runs that the strips of a block share out to prefetch.
cdef struct Ahead:
    const char* first
    Py_ssize_t runs, run_stride, pieces, piece_size

# One block of K of one block of the result.
cdef struct Block:
    Py_ssize_t first_row, rows, first_col, cols, index, first_depth, depth
    bint is_last, packs_a
    const int64_t* outlier_starts
    acl_strip strip


cdef inline int32_t* _sums_of_block(const Plan* plan, const char* block) noexcept nogil:
    return <int32_t*>(block + plan.cols // plan.method.nr * plan.b_stride)


cdef inline void _add_sums(int64_t* totals, const int32_t* sums, Py_ssize_t count, bint first) noexcept nogil:
    cdef Py_ssize_t i
    if first:
        for i in range(count):
            totals[i] = sums[i]
    else:
        for i in range(count):
            totals[i] += sums[i]


cdef void reshape_block(
    const Product* product, const Plan* plan, const Views* views, Py_ssize_t col, Py_ssize_t cols, Py_ssize_t depth,
    char* block
) noexcept nogil:
    cdef acl_source source = acl_source(
        element_at(views, B, depth, col), cols, min(plan.depth, product.k - depth),
        views.of[<int>B].col_stride, views.of[<int>B].row_stride, flip_of(plan.b_shift),
    )
    plan.method.pack_b(&source, block, plan.b_stride, _sums_of_block(plan, block) if plan.needs_col_sums else NULL)


cdef const int64_t* _find_b(Worker* worker, Block* block) noexcept nogil:
    """Point the strip at B's block. Returns the column sums so far, or NULL if the run has stopped."""
    cdef const Plan* plan = worker.plan
    cdef const Packed* packed = worker.product.packed
    cdef const char* origin = worker.given.of[<int>B].data
    cdef int64_t* totals = <int64_t*>(worker.scratch + worker.layout.col_sums_at)
    cdef Py_ssize_t panel
    if packed:
        panel = block.first_col // plan.method.nr
        panel += (origin - packed.data) // packed.panel_stride if origin != packed.data else 0
        block.strip.b_stride = packed.panel_stride
        block.strip.b = packed.data + panel * packed.panel_stride
        block.strip.b += plan.method.nr * b_bytes(plan.method, block.first_depth)
        block.outlier_starts = packed.outlier_starts + panel if packed.outlier_starts else NULL
        return packed.sums + panel * plan.method.nr if packed.sums else totals

    block.strip.b_stride, block.outlier_starts = plan.b_stride, NULL
    if worker.supply:
        block.strip.b = worker.supply.take(worker.supply)
        if not block.strip.b:
            return NULL
    else:
        block.strip.b = worker.scratch + worker.layout.b_at
        if not must_load(&worker.packed_b, origin, block.first_col, block.cols) and plan.depth_blocks == 1:
            return totals
        reshape_block(worker.product, plan, &worker.given, block.first_col, block.cols, block.first_depth,
                      <char*>block.strip.b)
    if plan.needs_col_sums:
        _add_sums(totals, _sums_of_block(plan, block.strip.b), block.cols, block.index == 0)
    return totals


cdef void _pack_a(Worker* worker, const Block* block, Py_ssize_t row, Py_ssize_t rows) noexcept nogil:
    cdef const Plan* plan = worker.plan
    cdef const Views* views = worker.output.views
    if views.of[<int>A].col_stride != size_of(worker.product.a_element):
        # The strips of a transposed A share cache lines, so the first packs them all.
        if row:
            return
        rows = block.rows
    cdef int32_t* sums = <int32_t*>(worker.scratch + worker.layout.new_sums_at) if plan.needs_row_sums else NULL
    cdef acl_source source = acl_source(
        element_at(views, A, block.first_row + row, block.first_depth), rows, block.depth,
        views.of[<int>A].row_stride, views.of[<int>A].col_stride, flip_of(plan.a_shift),
    )
    plan.method.pack_a(&source, <char*>block.strip.a, plan.a_stride, sums)
    if sums:
        _add_sums(<int64_t*>(worker.scratch + worker.layout.row_sums_at) + row, sums, rows, block.index == 0)


cdef inline Py_ssize_t _find_a(const Worker* worker, Block* block) noexcept nogil:
    """Point the strip at A's first rows. Returns the way from one strip's to the next's."""
    cdef const Plan* plan = worker.plan
    cdef acl_strip* strip = &block.strip
    if plan.a_source == A_IN_PLACE:
        strip.a = element_at(worker.output.views, A, block.first_row, 0) + a_bytes(plan.method, block.first_depth)
        strip.a_stride = worker.output.views.of[<int>A].row_stride
        return plan.strip_rows * strip.a_stride
    strip.a, strip.a_stride = worker.scratch, plan.a_stride
    if plan.a_source == A_KEPT and block.index:
        strip.a += block.index * (worker.layout.rows // a_lines(plan.method)) * plan.a_stride
    return 0 if plan.a_source == A_BY_STRIP else plan.strip_rows // a_lines(plan.method) * plan.a_stride


cdef Ahead _look_ahead(const Worker* worker, const Block* block) noexcept nogil:
    """For a block of several strips: packed B's next block, or else each strip's next rows of a dense A."""
    cdef const Product* product = worker.product
    cdef const acl_method* method = worker.plan.method
    cdef const acl_strip* strip = &block.strip
    cdef View a = worker.output.views.of[<int>A]
    cdef Py_ssize_t strips = strips_in(worker.plan, block.rows), size = method.nr * b_bytes(method, worker.plan.depth)
    cdef Ahead ahead = Ahead(NULL, 0, 0, 1, 0)
    if product.packed and (not block.is_last or block.first_col + block.cols < product.n):
        ahead = Ahead(strip.b + size, strip.panels, strip.b_stride, 1, 0)
        if block.is_last:
            ahead.first = strip.b + strip.panels * strip.b_stride - block.index * size
        if worker.plan.depth_blocks == 1:
            ahead.runs, size = 1, strip.panels * strip.b_stride
        ahead.pieces = max(strips // ahead.runs, 1)
        ahead.piece_size = ceil_div(size, ahead.pieces)
    elif not product.rows and 0 < a.row_stride <= 2 * block.depth * size_of(product.a_element):
        ahead.first = element_at(worker.output.views, A, block.first_row + worker.plan.strip_rows, block.first_depth)
        ahead.runs, ahead.pieces, ahead.piece_size = 1, strips, worker.plan.strip_rows * a.row_stride
    return ahead


cdef inline void _multiply(const Worker* worker, const Block* block) noexcept nogil:
    cdef const acl_method* method = worker.plan.method
    cdef acl_strip panel
    cdef Py_ssize_t left = block.strip.rows
    if not block.depth:
        memset(block.strip.acc, 0, 4 * left * block.strip.acc_stride)
        return
    if method.is_direct:
        method.multiply(&block.strip)
        return
    panel = block.strip
    while left > 0:
        panel.rows = min(left, <Py_ssize_t>method.mr)
        method.multiply(&panel)
        if block.outlier_starts:
            method.remedy(&panel, worker.product.packed.outliers, block.outlier_starts, block.first_depth)
        left -= method.mr
        panel.a += panel.a_stride * (method.mr if method.reads_rows else 1)
        panel.acc = <int32_t*>panel.acc + method.mr * panel.acc_stride
        panel.out += method.mr * panel.out_stride if panel.out else 0


cdef inline bint _multiply_strip(Worker* worker, Block* block, Py_ssize_t row, Py_ssize_t cols) noexcept nogil:
    cdef const Plan* plan = worker.plan
    cdef const Product* product = worker.product
    cdef acl_strip* strip = &block.strip
    cdef bint keeps_acc = plan.depth_blocks > 1 and not product.wide
    cdef Tile tile = Tile(worker.scratch + worker.layout.acc_at, 4 * plan.acc_stride, block.first_row + row, strip.rows,
                          block.first_col, cols)
    cdef const int64_t* row_sums = <int64_t*>(worker.scratch + worker.layout.row_sums_at) + row
    cdef const char* in_c = NULL
    cdef Py_ssize_t i
    tile.data += row * tile.stride if keeps_acc else 0
    if strip.out_stride:
        in_c = element_at(worker.output.views, OUT, tile.first_row, tile.first_col)
        strip.out = in_c if plan.prefetches_c else NULL
        if plan.kernel_finishes and cols == strip.panels * plan.method.nr:
            tile.data, tile.stride = in_c, strip.out_stride
    strip.acc, strip.acc_stride, strip.accumulate = <char*>tile.data, tile.stride // 4, keeps_acc and block.index
    if plan.kernel_finishes and plan.needs_row_sums:
        strip.row_start = output_row_start(&worker.output, &tile, row_sums)
    _multiply(worker, block)
    if plan.kernel_finishes:
        if tile.data == in_c and not product.is_symmetric:
            return True
        return succeeds(worker, output_write_finished(&worker.output, &tile))
    if product.wide:
        tile.stride = 8 * padded(plan.cols)
        tile.data = worker.scratch + worker.layout.wide_at + row * tile.stride
        for i in range(strip.rows):
            _add_sums(<int64_t*>(tile.data + i * tile.stride), <int32_t*>strip.acc + i * plan.acc_stride, cols,
                      block.index == 0)
    return not block.is_last or succeeds(worker, output_write(&worker.output, &tile, row_sums))


cdef inline Py_ssize_t _stride_of_c(const Worker* worker) noexcept nogil:
    """Between the rows of C if the kernel can prefetch or write them, and otherwise 0."""
    cdef const Product* product = worker.product
    cdef View out = worker.given.of[<int>OUT]
    if product.sink != NULL or product.stage.out_size != 4 or out.col_stride != 4 or out.row_stride % 4 != 0:
        return 0
    if product.period and product.period_strides[<int>OUT] != product.period * out.row_stride:
        return 0
    return out.row_stride if product.m > 1 else 4


cdef bint _multiply_block(Worker* worker, Block* block) noexcept nogil:
    cdef const Plan* plan = worker.plan
    cdef acl_strip* strip = &block.strip
    cdef Py_ssize_t a_step = _find_a(worker, block), row = 0, run = 0, piece = 0, cols = block.cols
    cdef Ahead ahead = Ahead(NULL, 0, 0, 1, 0)
    cdef bint is_ours
    strip.panels, strip.depth = ceil_div(cols, plan.method.nr), strip_depth(plan.method, block.depth)
    strip.start, strip.row_start = worker.output.start if plan.kernel_finishes else NULL, NULL
    strip.out, strip.out_stride = NULL, _stride_of_c(worker) if block.is_last else 0
    if block.rows > plan.strip_rows + plan.strip_slack:
        ahead = _look_ahead(worker, block)
    while row < block.rows:
        strip.rows = strip_height(plan, block.rows - row)
        if worker.product.is_symmetric:  # only the lower triangle
            cols = min(block.cols, block.first_row + row + strip.rows - block.first_col)
            strip.panels = ceil_div(cols, plan.method.nr)
        is_ours = cols > 0 and (not worker.supply or worker.supply.claim_strip(worker.supply))
        if block.packs_a and (is_ours or plan.a_source != A_BY_STRIP):
            _pack_a(worker, block, row, strip.rows)
        strip.ahead = ahead.first + run * ahead.run_stride + piece * ahead.piece_size
        strip.ahead_size = ahead.piece_size if run < ahead.runs else 0
        if is_ours and not _multiply_strip(worker, block, row, cols):
            return False
        piece += 1
        if piece == ahead.pieces:
            run, piece = run + 1, 0
        row += strip.rows
        strip.a += a_step
    return True


cdef bint _multiply_rows(Worker* worker, Block* block, Py_ssize_t end_col) noexcept nogil:
    """One block of rows, from the block's first column on."""
    cdef const Plan* plan = worker.plan
    cdef const int64_t* col_sums
    block.packs_a = plan.a_source != A_IN_PLACE and (plan.a_source != A_KEPT or must_load(
        &worker.packed_a, worker.given.of[<int>A].data, block.first_row, block.rows
    ))
    while block.first_col < end_col:
        block.cols = min(plan.cols, end_col - block.first_col)
        block.index = block.first_depth = 0
        while block.index < plan.depth_blocks:
            block.depth = min(plan.depth, worker.product.k - block.first_depth)
            block.is_last = block.index + 1 == plan.depth_blocks
            if not may_do(worker, (block.rows + 8) * (block.cols + 8) * block.depth):
                return False
            col_sums = _find_b(worker, block)
            if not col_sums:
                return False
            if block.is_last and must_load(&worker.selected_cols, NULL, block.first_col, block.cols):
                output_select_columns(&worker.output, block.first_col, block.cols, col_sums)
            if not _multiply_block(worker, block):
                return False
            if worker.supply:
                worker.supply.give_back(worker.supply)
            block.index, block.first_depth = block.index + 1, block.first_depth + plan.depth
        block.packs_a &= plan.a_source != A_KEPT
        block.first_col += plan.cols
    return True


cdef bint _make_rows(Worker* worker, const Block* block) noexcept nogil:
    if not must_load(&worker.made_rows, NULL, block.first_row, block.rows):
        return True
    worker.made = worker.given
    if not block.rows or succeeds(worker, worker.product.rows.make(
        worker.product.rows, &worker.made, block.first_row, block.rows, worker.scratch + worker.layout.made_at
    )):
        return True
    worker.made_rows.count = -1
    return False


cdef bint multiply_blocks(Worker* worker, Span cols, Span rows) noexcept nogil:
    """Compute a rectangle of the worker's batch, and return whether the run goes on. With packed B it starts at a
    panel. One without rows still walks B's blocks, as a user of the ring must."""
    cdef Block block
    block.first_row, block.strip.method = rows.start, worker.plan.method
    while True:
        block.rows, block.first_col = min(worker.layout.rows, rows.end - block.first_row), cols.start
        if worker.product.rows and not _make_rows(worker, &block):
            return False
        if not _multiply_rows(
            worker, &block, min(cols.end, block.first_row + block.rows) if worker.product.is_symmetric else cols.end
        ):
            return False
        block.first_row += block.rows
        if block.first_row == rows.end:
            return True
