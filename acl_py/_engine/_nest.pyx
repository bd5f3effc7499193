"""The one loop nest, for every ISA and element type.

    for each block of rows:          packed once, kept in the thread's scratch
        for each block of columns:
            for each block of K:     B's block is packed already, reshaped here, or taken from the ring
                for each panel of rows:
                    multiply; after the last block of K, write the strip
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from acl_py._ukernels._contract cimport acl_method, acl_source, acl_strip
from acl_py._engine._output cimport Output, output_select_columns, output_write, output_write_wide
from acl_py._engine._product cimport A, B, Packed, element_at, size_of
from acl_py.runtime._crew cimport crew_fail, crew_stopped
from acl_py.runtime._integers cimport ceil_div, round_up
from acl_py.runtime._status cimport OVERFLOW


# One block of K of one block of the result.
cdef struct Block:
    Region region
    Py_ssize_t index, first_depth, depth
    bint packs_a, sums_rows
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
        views.of[<int>B].col_stride, views.of[<int>B].row_stride, plan.b_shift & 0x80,
    )
    plan.method.pack_b(&source, block, plan.b_stride, _sums_of_block(plan, block) if plan.needs_col_sums else NULL)


cdef const int64_t* _find_b(Worker* worker, const Views* views, Block* block) noexcept nogil:
    """Point the strip at B's block. Returns the column sums so far, or NULL if the run has stopped."""
    cdef const Plan* plan = worker.plan
    cdef const Packed* packed = worker.product.packed
    cdef Py_ssize_t col = block.region.first_col, cols = block.region.cols, panel
    cdef int64_t* totals = <int64_t*>(worker.scratch + plan.col_sums_at)
    if packed:
        panel = (views.of[<int>B].data - packed.data) // packed.panel_stride + col // plan.method.nr
        block.strip.b_stride = packed.panel_stride
        block.strip.b = packed.data + panel * packed.panel_stride
        block.strip.b += block.first_depth * plan.method.nr * plan.method.b_size
        block.outlier_starts = packed.outlier_starts + panel if packed.outlier_starts else NULL
        return packed.sums + panel * plan.method.nr if packed.sums else totals

    block.strip.b_stride, block.outlier_starts = plan.b_stride, NULL
    if worker.supply:
        block.strip.b = worker.supply.take(worker.supply)
        if not block.strip.b:
            return NULL
    else:
        block.strip.b = worker.scratch + plan.b_at
        if worker.held_b != element_at(views, B, 0, col) or worker.held_cols != cols or plan.depth_blocks > 1:
            reshape_block(worker.product, plan, views, col, cols, block.first_depth, worker.scratch + plan.b_at)
            worker.held_b, worker.held_cols = element_at(views, B, 0, col), cols
    if plan.needs_col_sums:
        _add_sums(totals, _sums_of_block(plan, block.strip.b), cols, block.index == 0)
    return totals


cdef void _pack_a(Worker* worker, const Views* views, const Block* block, Py_ssize_t row) noexcept nogil:
    cdef const Plan* plan = worker.plan
    cdef Py_ssize_t rows = block.strip.rows
    if views.of[<int>A].col_stride != size_of(worker.product.a_element):
        # The panels of a transposed A share cache lines, so the first packs them all.
        if row:
            return
        rows = block.region.rows
    cdef int32_t* sums = <int32_t*>(worker.scratch + plan.new_sums_at) if block.sums_rows else NULL
    cdef acl_source source = acl_source(
        element_at(views, A, block.region.first_row + row, block.first_depth), rows, block.depth,
        views.of[<int>A].row_stride, views.of[<int>A].col_stride, plan.a_shift & 0x80,
    )
    plan.method.pack_a(&source, <char*>block.strip.a, plan.a_stride, sums)
    if sums:
        _add_sums(<int64_t*>(worker.scratch + plan.row_sums_at) + row, sums, rows, block.index == 0)


cdef void _widen_strip(Worker* worker, Output* output, const Block* block, Py_ssize_t first) noexcept nogil:
    cdef const Plan* plan = worker.plan
    cdef const int64_t* row_sums = <int64_t*>(worker.scratch + plan.row_sums_at)
    cdef int64_t* totals
    cdef Py_ssize_t row
    for row in range(first, first + block.strip.rows):
        totals = <int64_t*>(worker.scratch + plan.wide_at) + row * plan.cols
        _add_sums(totals, <int32_t*>block.strip.acc + (row - first) * plan.acc_stride, block.region.cols,
                  block.index == 0)
        if block.index + 1 == plan.depth_blocks and not output_write_wide(
            output, totals, block.region.first_row + row, row_sums[row] if plan.needs_row_sums else 0
        ):
            crew_fail(worker.crew, OVERFLOW)


cdef inline void _multiply_strip(Worker* worker, Output* output, const Block* block, Py_ssize_t row) noexcept nogil:
    cdef const Plan* plan = worker.plan
    cdef const acl_method* method = plan.method
    cdef const acl_strip* strip = &block.strip
    if strip.depth:
        method.multiply(strip)
    else:
        memset(strip.acc, 0, 4 * strip.rows * plan.acc_stride)
    if block.outlier_starts:
        method.remedy(strip, worker.product.packed.outliers, block.outlier_starts, block.first_depth)
    if worker.product.wide:
        _widen_strip(worker, output, block, row)
    elif block.index + 1 == plan.depth_blocks:
        output_write(output, strip.acc, plan.acc_stride, block.region.first_row + row, strip.rows,
                     <int64_t*>(worker.scratch + plan.row_sums_at) + row)


cdef void _multiply_block(Worker* worker, Output* output, Block* block) noexcept nogil:
    cdef const Plan* plan = worker.plan
    cdef const acl_method* method = plan.method
    cdef acl_strip* strip = &block.strip
    cdef bint keeps_acc = plan.depth_blocks > 1 and not worker.product.wide
    cdef Py_ssize_t row = 0, quarter = block.depth * method.nr * method.b_size // 4, next_block = 0
    if worker.product.packed and block.region.rows >= 4 * method.mr:
        # Four panels of rows can each fetch a quarter of B's next block.
        next_block = 4 * quarter
        if block.index + 1 == plan.depth_blocks:
            next_block = ceil_div(block.region.cols, method.nr) * strip.b_stride
            next_block -= block.first_depth * method.nr * method.b_size
    strip.panels, strip.depth = ceil_div(block.region.cols, method.nr), round_up(block.depth, method.b_group)
    strip.acc_stride, strip.accumulate = plan.acc_stride, keeps_acc and block.index > 0
    strip.a = worker.scratch
    if plan.keeps_a and block.index:
        strip.a += block.index * (plan.rows // method.mr) * plan.a_stride
    while row < block.region.rows:
        strip.rows = min(<Py_ssize_t>method.mr, block.region.rows - row)
        strip.acc = worker.scratch + plan.acc_at + (4 * row * plan.acc_stride if keeps_acc else 0)
        strip.ahead = next_block + quarter * (row // method.mr % 4) if next_block else 0
        if block.packs_a:
            _pack_a(worker, output.views, block, row)
        if not worker.supply or worker.supply.claim_panel(worker.supply):
            _multiply_strip(worker, output, block, row)
        row += method.mr
        strip.a += plan.a_stride


cdef bint _multiply_rows(Worker* worker, Output* output, Region region) noexcept nogil:
    """Do at most one block of rows. Returns False if the run has stopped."""
    cdef const Plan* plan = worker.plan
    cdef const char* origin = element_at(output.views, A, region.first_row, 0)
    cdef bint is_new = worker.held_a != origin or worker.held_rows != region.rows
    cdef Py_ssize_t end_col = region.first_col + region.cols, index
    cdef const int64_t* col_sums
    cdef Block block
    block.region = region
    while block.region.first_col < end_col:
        block.region.cols = min(plan.cols, end_col - block.region.first_col)
        block.packs_a, block.sums_rows = is_new or not plan.keeps_a, is_new and plan.needs_row_sums
        for index in range(plan.depth_blocks):
            if crew_stopped(worker.crew, worker.thread_id):
                return False
            block.index, block.first_depth = index, index * plan.depth
            block.depth = min(plan.depth, worker.product.k - block.first_depth)
            col_sums = _find_b(worker, output.views, &block)
            if not col_sums:
                return False
            if index + 1 == plan.depth_blocks:
                output_select_columns(output, block.region.first_col, block.region.cols, col_sums)
            _multiply_block(worker, output, &block)
            if worker.supply:
                worker.supply.give_back(worker.supply)
        worker.held_a, worker.held_rows, is_new = origin, region.rows, False
        block.region.first_col += plan.cols
    return True


cdef void multiply_region(Worker* worker, const Views* views, Region region) noexcept nogil:
    """Compute a rectangle of one product. With packed B it starts at a panel. One without rows still
    walks B's blocks, as a user of the ring must."""
    cdef const Plan* plan = worker.plan
    cdef Py_ssize_t end_row = region.first_row + region.rows
    cdef Output output
    output.product, output.views, output.loops = worker.product, views, plan.isa.loops
    output.a_shift, output.b_shift = plan.a_shift, plan.b_shift
    output.vectors, output.capacity = <int32_t*>(worker.scratch + plan.output_at), plan.cols
    while True:
        region.rows = min(plan.rows, end_row - region.first_row)
        if not _multiply_rows(worker, &output, region) or region.first_row + region.rows == end_row:
            return
        region.first_row += region.rows
