"""Products that are split along K.

The sum of (a - a_zero) * (b - b_zero) over K is the sum of the same over each slice of K. So the threads compute each
slice as a product of its own, with the zero points but with no bias or stage, into a set of sums in shared scratch.
There is a set for each slice, or for each thread if those are fewer. A last pass, the join, adds up the sets and
applies what was left out. The sums are integers, so their order changes nothing.
"""

from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memset

from acl_py._engine._output cimport Output, output_init, output_select_columns, output_write
from acl_py._engine._plan cimport BATCHES, COLS, ROWS, count_sum_sets, has_sums_by_thread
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
from acl_py._engine._scratch cimport CACHE_LINE
from acl_py._ukernels._contract cimport prefetch
from acl_py.runtime._crew cimport crew_fail
from acl_py.runtime._integers cimport round_up
from acl_py.runtime._scheduler cimport schedule_each
from acl_py.runtime._window cimport Extent, Span


cdef enum:
    SUMS_PER_PART = 2048
    COLS_STEP = 16  # Parts of the join have whole cache lines.
    SETS_AHEAD = 4  # The sets lie too far apart for the CPU to prefetch them by itself.


cdef void describe_slices(Product* slices, const Product* product, const Plan* plan, char* sums) noexcept nogil:
    """The product whose result is the first set of sums. A worker moves its OUT on for the other sets."""
    cdef int size = sum_size(product)
    cdef Py_ssize_t stride = product.m * product.n * size
    cdef int axis
    slices[0] = product[0]
    set_plain_stage(&slices.stage, False)
    slices.stage.out_size = size
    slices.stage.beta = has_sums_by_thread(plan)
    slices.sink = NULL
    slices.squares_wanted.room = NULL
    slices.views.of[<int>BIAS] = neutral_view(BIAS)
    slices.views.of[<int>OUT] = View(sums, product.n * size, size)
    slices.period_strides[<int>OUT] = product.period * product.n * size
    for axis in range(product.batch_axes - 1, -1, -1):
        slices.batch_strides[axis][<int>BIAS] = 0
        slices.batch_strides[axis][<int>OUT] = stride
        stride *= product.batch_shape[axis]


cdef void _add_up_row(const Join* join, Py_ssize_t offset, Py_ssize_t cols, char* totals) noexcept nogil:
    """`offset` is the row's place in each set."""
    cdef Py_ssize_t size = cols * sum_size(join.product)
    cdef const char* sums
    cdef Py_ssize_t index, line, col
    memset(totals, 0, size)
    for index in range(join.set_count):
        sums = join.sets[index] + offset
        if index + SETS_AHEAD < join.set_count:
            for line in range(size // CACHE_LINE):
                prefetch(join.sets[index + SETS_AHEAD] + offset + line * CACHE_LINE)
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
    cdef Py_ssize_t offset = ((batch * product.m + rows.start) * product.n + cols.start) * size
    cdef Py_ssize_t row
    cdef Views views
    cdef Output output
    for row in range(tile.rows):
        _add_up_row(join, offset + row * product.n * size, tile.cols, scratch + row * tile.stride)
    _find_views(join, batch, &views)
    output_init(&output, product, join.plan.isa.loops, &views, scratch + join_tile_size(), JOIN_ROWS, JOIN_COLS,
                thread_id)
    output_select_columns(&output, tile.first_col, tile.cols, NULL)
    crew_fail(join.crew, output_write(&output, &tile, NULL))


cdef void join_slices(Join* join) noexcept nogil:
    cdef Product* product = join.product
    cdef Py_ssize_t outputs = SUMS_PER_PART // count_sum_sets(join.plan)  # of a part
    cdef Py_ssize_t cols = min(round_up(max(outputs, 1), COLS_STEP), product.n, <Py_ssize_t>JOIN_COLS)
    cdef Py_ssize_t rows = min(max(outputs // cols, 1), <Py_ssize_t>JOIN_ROWS)
    cdef Extent window
    product.is_symmetric = False  # Each slice has mirrored its own triangle.
    window.ndim = 3
    window.spans[<int>COLS] = Span(0, product.n, cols)
    window.spans[<int>ROWS] = Span(0, product.m, rows)
    window.spans[<int>BATCHES] = Span(0, product.batches, 1)
    schedule_each(join.crew, &window, _join_part, join)
