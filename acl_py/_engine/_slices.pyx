"""Products that are split along K.

The sum of (a - a_zero) * (b - b_zero) over K is the sum of the same over each slice of K. So the threads compute each
slice as a product of its own, with the zero points but with no bias or stage, into shared scratch. A last pass, the
join, adds up the slices and applies what was left out. The sums are integers, so their order changes nothing.
"""

from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy

from acl_py._engine._output cimport Output, output_init, output_select_columns, output_write
from acl_py._engine._plan cimport BATCHES, COLS, ROWS
from acl_py._engine._product cimport (
    A_ZERO,
    B_ZERO,
    BIAS,
    OUT,
    Tile,
    View,
    Views,
    locate_batch,
    neutral_view,
    set_plain_stage,
)
from acl_py.runtime._crew cimport crew_fail
from acl_py.runtime._scheduler cimport schedule_each
from acl_py.runtime._window cimport Extent, Span


cdef enum:
    SUMS_PER_PART = 8192

cdef struct Join:
    const Product* product
    const Plan* plan
    Crew* crew
    char* shared
    char* scratch
    Py_ssize_t scratch_stride


cdef void describe_slices(Product* slices, const Product* product, char* sums) noexcept nogil:
    """The product whose result is the first slice's sums. A worker moves its OUT on for the other slices."""
    cdef int size = sum_size(product)
    cdef Py_ssize_t stride = product.m * product.n * size
    cdef int axis
    slices[0] = product[0]
    set_plain_stage(&slices.stage, False)
    slices.stage.out_size = size
    slices.sink = NULL
    slices.squares_wanted.room = NULL
    slices.views.of[<int>BIAS] = neutral_view(BIAS)
    slices.views.of[<int>OUT] = View(sums, product.n * size, size)
    slices.period_strides[<int>OUT] = product.period * product.n * size
    for axis in range(product.batch_axes - 1, -1, -1):
        slices.batch_strides[axis][<int>BIAS] = 0
        slices.batch_strides[axis][<int>OUT] = stride
        stride *= product.batch_shape[axis]


cdef void _add_up_row(const Join* join, const char* sums, Py_ssize_t cols, char* totals) noexcept nogil:
    """`sums` are the first slice's."""
    cdef Py_ssize_t stride = slice_size(join.product)
    cdef Py_ssize_t _slice, col
    memcpy(totals, sums, cols * sum_size(join.product))
    for _slice in range(1, join.plan.slices):
        sums += stride
        if join.product.wide:
            for col in range(cols):
                (<int64_t*>totals)[col] += (<const int64_t*>sums)[col]
        else:
            for col in range(cols):
                (<uint32_t*>totals)[col] += (<const uint32_t*>sums)[col]


cdef void _find_views(const Join* join, Py_ssize_t batch, Views* views) noexcept nogil:
    """The parameters that the slices left out."""
    cdef const Product* product = join.product
    locate_batch(product, batch, views)
    if product.rows:
        product.rows.place(product.rows, views, 0, product.m, join.shared + join.plan.scratch.made_rows.offset)
    views.of[<int>A_ZERO] = neutral_view(A_ZERO)
    views.of[<int>B_ZERO] = neutral_view(B_ZERO)


cdef void _join_part(void* argument, const Extent* part, int thread_id, int team_size) noexcept nogil:
    cdef const Join* join = <Join*>argument
    cdef const Product* product = join.product
    cdef Span rows = part.spans[<int>ROWS]
    cdef Span cols = part.spans[<int>COLS]
    cdef Py_ssize_t batch = part.spans[<int>BATCHES].start
    cdef int size = sum_size(product)
    cdef char* scratch = join.scratch + thread_id * join.scratch_stride
    cdef Tile tile = Tile(scratch, size * padded(JOIN_COLS), rows.start, rows.end - rows.start, cols.start,
                          cols.end - cols.start)
    cdef const char* sums = join.shared + join.plan.scratch.slice_sums.offset
    cdef Py_ssize_t row
    cdef Views views
    cdef Output output
    sums += ((batch * product.m + rows.start) * product.n + cols.start) * size
    for row in range(tile.rows):
        _add_up_row(join, sums + row * product.n * size, tile.cols, scratch + row * tile.stride)
    _find_views(join, batch, &views)
    output_init(&output, product, join.plan.isa.loops, &views, scratch + join_tile_size(), JOIN_ROWS, JOIN_COLS,
                thread_id)
    output_select_columns(&output, tile.first_col, tile.cols, NULL)
    crew_fail(join.crew, output_write(&output, &tile, NULL))


cdef void join_slices(
    Product* product, const Plan* plan, Crew* crew, char* shared, char* scratch, Py_ssize_t scratch_stride
) noexcept nogil:
    cdef Join join = Join(product, plan, crew, shared, scratch, scratch_stride)
    cdef Py_ssize_t rows = SUMS_PER_PART // (plan.slices * min(product.n, <Py_ssize_t>JOIN_COLS))
    cdef Extent window
    product.is_symmetric = False  # Each slice has mirrored its own triangle.
    window.ndim = 3
    window.spans[<int>COLS] = Span(0, product.n, JOIN_COLS)
    window.spans[<int>ROWS] = Span(0, product.m, min(max(rows, 1), <Py_ssize_t>JOIN_ROWS))
    window.spans[<int>BATCHES] = Span(0, product.batches, 1)
    schedule_each(crew, &window, _join_part, &join)
