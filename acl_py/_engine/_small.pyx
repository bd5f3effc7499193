"""The in-place route for matrices so small or shallow that neither repays packing. One call takes many batches."""

from libc.stdint cimport int32_t

from acl_py._engine._output cimport output_select_columns, output_write
from acl_py._engine._plan cimport BATCHES, COLS, ROWS, Plan
from acl_py._engine._product cimport (
    A,
    A_ZERO,
    B,
    B_ZERO,
    OUT,
    TRAITS,
    Product,
    Tile,
    Views,
    constant_view,
    element_at,
    int_at,
    lowest_of,
)
from acl_py._engine._rules cimport flip_of
from acl_py._engine._worker cimport WORK_BETWEEN_LOOKS, go_to_batch, may_do, must_load, succeeds
from acl_py._ukernels._contract cimport acl_small, acl_source


cdef bint _multiply_block(Worker* worker, acl_small* job, Tile* tile) noexcept nogil:
    cdef const Views* views = &worker.given
    if not may_do(worker, job.count * (tile.rows + 8) * (tile.cols + 8) * job.a.depth):
        return False
    if must_load(&worker.selected_cols, NULL, tile.first_col, tile.cols):
        output_select_columns(&worker.output, tile.first_col, tile.cols, NULL)
    job.a.data, job.a.lines = element_at(views, A, tile.first_row, 0), tile.rows
    job.b.data, job.b.lines = element_at(views, B, 0, tile.first_col), tile.cols
    if worker.plan.kernel_finishes:
        job.start, job.out = <const int32_t*>worker.output.start, element_at(views, OUT, tile.first_row, tile.first_col)
        job.out_stride = views.of[<int>OUT].row_stride if tile.rows > 1 else 4 * tile.cols
    else:
        job.start, job.out, job.out_stride = NULL, <char*>tile.data, tile.stride
    worker.plan.isa.loops.multiply_small(job)
    return worker.plan.kernel_finishes or succeeds(worker, output_write(&worker.output, tile, NULL))


cdef bint _multiply_batches(Worker* worker, acl_small* job, const Extent* window) noexcept nogil:
    cdef const Plan* plan = worker.plan
    cdef Tile tile = Tile(worker.scratch + worker.layout.acc_at, 4 * plan.acc_stride,
                          window.spans[<int>ROWS].start, 0, 0, 0)
    # The kernel takes the zero points off.
    worker.given.of[<int>A_ZERO] = worker.given.of[<int>B_ZERO] = constant_view(TRAITS[<int>A_ZERO].neutral)
    while tile.first_row < window.spans[<int>ROWS].end:
        tile.rows = min(plan.rows, window.spans[<int>ROWS].end - tile.first_row)
        tile.first_col = window.spans[<int>COLS].start
        while tile.first_col < window.spans[<int>COLS].end:
            tile.cols = min(plan.cols, window.spans[<int>COLS].end - tile.first_col)
            if not _multiply_block(worker, job, &tile):
                return False
            tile.first_col += tile.cols
        tile.first_row += tile.rows
    return True


cdef void multiply_small(Worker* worker, const Extent* window) noexcept nogil:
    cdef const Product* product = worker.product
    cdef const Views* views = &product.views
    cdef int a_low = lowest_of(product.a_element), b_low = lowest_of(product.b_element)
    cdef Py_ssize_t batch = window.spans[<int>BATCHES].start, end = window.spans[<int>BATCHES].end, most = 1
    cdef const Py_ssize_t* steps = product.batch_strides[max(product.batch_axes - 1, 0)]
    cdef acl_small job
    job.a = acl_source(NULL, 0, product.k, views.of[<int>A].row_stride, views.of[<int>A].col_stride, flip_of(a_low))
    job.b = acl_source(NULL, 0, product.k, views.of[<int>B].col_stride, views.of[<int>B].row_stride, flip_of(b_low))
    job.a_zero, job.b_zero = int_at(views, A_ZERO, 0, 0) - a_low, int_at(views, B_ZERO, 0, 0) - b_low
    job.a_step = job.b_step = job.out_step = 0
    job.scratch = worker.scratch
    if product.batch_axes and worker.plan.kernel_finishes and not worker.plan.columns_vary:
        job.a_step, job.b_step, job.out_step = steps[<int>A], steps[<int>B], steps[<int>OUT]
        most = 1 if product.m > worker.plan.rows or product.n > worker.plan.cols else (
            max(WORK_BETWEEN_LOOKS // (product.m * product.n * product.k), 1))
    while batch < end:
        go_to_batch(worker, batch)
        job.count = min(most, end - batch, worker.batches_in_step + 1)
        if not _multiply_batches(worker, &job, window):
            return
        batch += job.count
