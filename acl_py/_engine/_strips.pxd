# For the loop nest: multiplies one strip, and takes its sums to the plan's Destination.
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from acl_py._engine._operands cimport Block, add_sums, row_sums_at
from acl_py._engine._output cimport output_merge_into_c, output_row_start, output_write, output_write_finished
from acl_py._engine._plan cimport CARRIED, FINISHED, FUSED, INTO_C, WIDENED, Destination, Plan, kernel_finishes
from acl_py._engine._product cimport OUT, Packed, Tile, element_at
from acl_py._engine._scratch cimport padded
from acl_py._engine._worker cimport Worker, succeeds
from acl_py._ukernels._contract cimport acl_method, acl_strip, acl_unit_state, call_kernel, enter_method, leave_method
from acl_py.runtime._status cimport Status


cdef inline void _multiply_panels(const Worker* worker, const Block* block) noexcept nogil:
    cdef const acl_method* method = worker.plan.method
    cdef const Packed* packed = worker.product.packed
    cdef Py_ssize_t rows_left = block.strip.rows
    cdef acl_strip panel
    if not block.depth:
        memset(block.strip.acc, 0, 4 * rows_left * block.strip.acc_stride)
        return
    if method.is_direct:
        method.multiply(&block.strip)
        return
    panel = block.strip
    while rows_left > 0:
        panel.rows = min(rows_left, <Py_ssize_t>method.mr)
        call_kernel(&panel, packed.outliers if packed else NULL, block.outlier_starts, block.first_depth)
        rows_left -= method.mr
        panel.a += panel.a_stride * (method.mr if method.reads_rows else 1)
        panel.acc = <int32_t*>panel.acc + method.mr * panel.acc_stride
        if panel.out:
            panel.out += method.mr * panel.out_stride


cdef inline void _aim(Worker* worker, Block* block, Destination destination, Py_ssize_t row, Tile* tile) noexcept nogil:
    """Point the strip, and the tile, at where the kernel leaves its sums."""
    cdef const Plan* plan = worker.plan
    cdef acl_strip* strip = &block.strip
    cdef const char* in_c = NULL
    if strip.out_stride:
        in_c = element_at(worker.output.views, OUT, tile.first_row, tile.first_col)
    if destination == INTO_C:
        tile.data = in_c
        tile.stride = plan.c_stride
    else:
        tile.stride = 4 * plan.sums_stride
        tile.data = worker.memory.strip_sums
        if destination == CARRIED:
            tile.data = worker.memory.carried_sums + row * tile.stride
    strip.acc = <char*>tile.data
    strip.acc_stride = tile.stride // 4
    strip.accumulate = destination == CARRIED and block.index > 0
    strip.out = in_c if plan.prefetches_c else NULL


cdef inline void _widen(Worker* worker, const Block* block, Py_ssize_t row, Tile* tile) noexcept nogil:
    """Add the tile to its int64 totals, and point it at those."""
    cdef Py_ssize_t stride = 8 * padded(worker.plan.cols)
    cdef char* totals = worker.memory.carried_sums + row * stride
    cdef Py_ssize_t i
    for i in range(tile.rows):
        add_sums(<int64_t*>(totals + i * stride), <const int32_t*>(tile.data + i * tile.stride), tile.cols,
                 block.index == 0)
    tile.data = totals
    tile.stride = stride


cdef inline bint _write(
    Worker* worker, const Tile* tile, const int64_t* row_sums, acl_unit_state* saved
) noexcept nogil:
    cdef Status status
    # A sink may be a user's callback, which must find the thread as it was.
    if worker.product.sink:
        leave_method(worker.plan.method, saved)
    if kernel_finishes(worker.plan):
        status = output_write_finished(&worker.output, tile)
    else:
        status = output_write(&worker.output, tile, row_sums)
    if worker.product.sink:
        enter_method(worker.plan.method, saved)
    return succeeds(worker, status)


cdef inline bint multiply_strip(
    Worker* worker, Block* block, Py_ssize_t row, Py_ssize_t cols, acl_unit_state* saved
) noexcept nogil:
    """The thread has entered the method, which left `saved`. Returns whether the product goes on."""
    cdef const Plan* plan = worker.plan
    cdef Tile tile = Tile(NULL, 0, block.first_row + row, block.strip.rows, block.first_col, cols)
    cdef const int64_t* row_sums = row_sums_at(worker, block, row)
    cdef Destination destination = plan.destination
    if destination == INTO_C and cols < block.strip.panels * plan.method.nr:
        destination = FINISHED  # The kernel writes whole panels, which would overrun the rows of C.
    _aim(worker, block, destination, row, &tile)
    if destination == FUSED:
        plan.method.multiply_fused(&block.strip, output_merge_into_c(&worker.output, &tile), plan.isa.loops)
        return True
    if kernel_finishes(plan) and plan.needs_row_sums:
        block.strip.row_start = output_row_start(&worker.output, &tile, row_sums)

    _multiply_panels(worker, block)

    if destination == WIDENED:
        _widen(worker, block, row, &tile)
    if not block.is_last or (destination == INTO_C and not worker.product.is_symmetric):
        return True
    return _write(worker, &tile, row_sums, saved)
