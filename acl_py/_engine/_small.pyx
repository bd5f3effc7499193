"""The small route, for matrices so small or shallow that neither repays packing. One call of its loop may take many
batches."""

from libc.stdint cimport int32_t

from acl_py._engine._output cimport output_select_columns, output_write
from acl_py._engine._plan cimport INTO_C, Plan
from acl_py._engine._product cimport (
    A,
    A_ZERO,
    B,
    B_ZERO,
    OUT,
    Product,
    Tile,
    View,
    Views,
    element_at,
    int_at,
    lowest_of,
    neutral_view,
)
from acl_py._engine._rules cimport flip_of
from acl_py._engine._worker cimport WORK_BETWEEN_LOOKS, go_to_batch, may_multiply, must_load, succeeds
from acl_py._ukernels._contract cimport acl_small, acl_source


cdef bint _multiply_block(Worker* worker, acl_small* job, Tile* tile) noexcept nogil:
    cdef const Views* views = &worker.given
    cdef bint stores_c = worker.plan.destination == INTO_C
    if not may_multiply(worker, tile.rows, tile.cols, job.count * job.a.depth):
        return False
    if must_load(&worker.selected_cols, NULL, tile.first_col, tile.cols):
        output_select_columns(&worker.output, tile.first_col, tile.cols, NULL)
    job.a.data = element_at(views, A, tile.first_row, 0)
    job.a.lines = tile.rows
    job.b.data = element_at(views, B, 0, tile.first_col)
    job.b.lines = tile.cols
    if stores_c:
        job.start = <const int32_t*>worker.output.start
        job.out = element_at(views, OUT, tile.first_row, tile.first_col)
        job.out_stride = views.of[<int>OUT].row_stride if tile.rows > 1 else 4 * tile.cols
    else:
        job.start = NULL
        job.out = <char*>tile.data
        job.out_stride = tile.stride
    worker.plan.isa.loops.multiply_small(job)
    return stores_c or succeeds(worker, output_write(&worker.output, tile, NULL))


cdef bint _multiply_blocks(Worker* worker, acl_small* job, const Part* part) noexcept nogil:
    """Of the job's batches."""
    cdef const Plan* plan = worker.plan
    cdef Tile tile = Tile(worker.memory.strip_sums, 4 * plan.sums_stride, part.rows.start, 0, 0, 0)
    # The loop takes the zero points off, so the output must not.
    worker.given.of[<int>A_ZERO] = neutral_view(A_ZERO)
    worker.given.of[<int>B_ZERO] = neutral_view(B_ZERO)
    while tile.first_row < part.rows.end:
        tile.rows = min(plan.rows, part.rows.end - tile.first_row)
        tile.first_col = part.cols.start
        while tile.first_col < part.cols.end:
            tile.cols = min(plan.cols, part.cols.end - tile.first_col)
            if not _multiply_block(worker, job, &tile):
                return False
            tile.first_col += tile.cols
        tile.first_row += tile.rows
    return True


cdef void _describe_operands(acl_small* job, const Product* product) noexcept nogil:
    cdef View a = product.views.of[<int>A]
    cdef View b = product.views.of[<int>B]
    cdef int a_lowest = lowest_of(product.a_element)
    cdef int b_lowest = lowest_of(product.b_element)
    job.a = acl_source(NULL, 0, product.k, a.row_stride, a.col_stride, flip_of(a_lowest))
    job.b = acl_source(NULL, 0, product.k, b.col_stride, b.row_stride, flip_of(b_lowest))
    job.a_zero = int_at(&product.views, A_ZERO, 0, 0) - a_lowest
    job.b_zero = int_at(&product.views, B_ZERO, 0, 0) - b_lowest


cdef Py_ssize_t _describe_batches(acl_small* job, const Product* product, const Plan* plan) noexcept nogil:
    """Returns the most that one call of the loop may take. That needs batches of one block, with nothing to merge."""
    cdef bint is_one_block = product.m <= plan.rows and product.n <= plan.cols
    if not product.batch_axes or not is_one_block or plan.destination != INTO_C or plan.columns_vary:
        job.a_step = job.b_step = job.out_step = 0
        return 1
    cdef const Py_ssize_t* strides = product.batch_strides[product.batch_axes - 1]
    job.a_step = strides[<int>A]
    job.b_step = strides[<int>B]
    job.out_step = strides[<int>OUT]
    return max(WORK_BETWEEN_LOOKS // (product.m * product.n * product.k), 1)


cdef void multiply_small(Worker* worker, const Part* part) noexcept nogil:
    cdef acl_small job
    cdef Py_ssize_t most_batches = _describe_batches(&job, worker.product, worker.plan)
    cdef Py_ssize_t batch = part.batches.start
    _describe_operands(&job, worker.product)
    job.scratch = worker.memory.packed_a
    while batch < part.batches.end:
        go_to_batch(worker, batch)
        job.count = min(most_batches, part.batches.end - batch, worker.batches_in_step + 1)
        if not _multiply_blocks(worker, &job, part):
            return
        batch += job.count
