"""Chooses how to run a product, and runs it on a crew."""

from acl_py._engine._ring_supply cimport RING_BUFFERS, run_on_ring
from acl_py._engine._in_place cimport (
    IN_PLACE_LINES,
    NEITHER,
    READS_B,
    Side,
    in_place_scratch_size,
    in_place_side,
    multiply_in_place,
)
from acl_py._engine._nest cimport Region, Worker, multiply_region, new_worker
from acl_py._engine._plan cimport Plan, col_unit, even_block, plan_blocks, plan_scratch
from acl_py._engine._product cimport (
    A,
    A_ZERO,
    B,
    FLOAT32,
    OPERANDS,
    OUT,
    ROW_SCALE,
    Views,
    locate_batch,
    size_of,
)
from acl_py.runtime._crew cimport Crew, crew_dismiss, crew_fail, crew_hire, crew_share, threads_worth
from acl_py.runtime._integers cimport ceil_div, round_up, share_start
from acl_py.runtime._memory cimport pool_return, pool_take
from acl_py.runtime._status cimport NO_MEMORY, OK, raise_for
from acl_py.runtime._threads cimport default_threads


cdef enum:
    ITEMS_PER_THREAD = 16          # enough to even out threads of different speeds
    MICROSECONDS_PER_ITEM = 6
    ROWS_PER_ITEM = 96             # fewer would read B too often
    RING_ROWS_PER_THREAD = 64      # with fewer, threads do better each on its own columns
    RELEASES_GIL_MICROSECONDS = 2  # taking the GIL back can cost a whole switch interval
    POLLS_MICROSECONDS = 1000
    WORKER_BYTES = 128             # a Worker, on cache lines of its own

# Items are (group of batches, block of rows, range of columns), the last varying fastest.
cdef struct Grid:
    const Product* product
    const Plan* plan
    Side side
    Py_ssize_t batch_groups, row_blocks, col_ranges
    Py_ssize_t lines  # the columns of which a range is a multiple; in place, the lines in a range
    char* scratch
    Py_ssize_t scratch_size


cdef double _microseconds(const Product* product) noexcept nogil:
    """A rough time on one core: arithmetic, reading A and B, writing the result."""
    cdef double m = product.m, n = product.n, k = product.k, size = size_of(product.a_element)
    cdef double arithmetic = m * max(n, 16) * k / (40000 if product.a_element == FLOAT32 else 60000)
    cdef double traffic = size * k * (n / (40000 if product.packed else 15000) + m / 15000) + m * n / 5000
    return product.batches * (0.1 + arithmetic + traffic)


cdef inline bint _follows_rows(int operand) noexcept nogil:
    return operand == A or operand == OUT or operand == A_ZERO or operand == ROW_SCALE


cdef void _fold_batches_into_rows(Product* product) noexcept nogil:
    """Batches that share B, and whose rows follow on evenly, are one taller product."""
    cdef const Py_ssize_t* strides
    cdef int operand
    while product.batch_axes:
        strides = product.batch_strides[product.batch_axes - 1]
        for operand in range(<int>OPERANDS):
            if not _follows_rows(operand):
                if strides[operand]:
                    return
            elif product.m > 1 and strides[operand] != product.m * product.views.of[operand].row_stride:
                return
        for operand in range(<int>OPERANDS if product.m == 1 else 0):
            if _follows_rows(operand):
                product.views.of[operand].row_stride = strides[operand]
        product.batch_axes -= 1
        product.m *= product.batch_shape[product.batch_axes]
        product.batches //= product.batch_shape[product.batch_axes]


cdef void _run_item(void* argument, Py_ssize_t item, int thread_id) noexcept nogil:
    cdef const Grid* grid = <Grid*>argument
    cdef const Product* product = grid.product
    cdef char* scratch = grid.scratch + thread_id * grid.scratch_size
    cdef Py_ssize_t col_range = item % grid.col_ranges, row_block = item // grid.col_ranges % grid.row_blocks
    cdef Py_ssize_t group = item // grid.col_ranges // grid.row_blocks, batch, units
    cdef Region region
    cdef Views views
    if grid.side == NEITHER:
        units = ceil_div(product.n, grid.lines)
        region.first_row = row_block * grid.plan.rows
        region.rows = min(grid.plan.rows, product.m - region.first_row)
        region.first_col = grid.lines * share_start(units, col_range, grid.col_ranges)
        region.cols = min(product.n, grid.lines * share_start(units, col_range + 1, grid.col_ranges))
        region.cols -= region.first_col
    else:
        region.first_col = col_range * grid.lines
        region.cols = min(grid.lines, product.m * product.n - region.first_col)
    for batch in range(share_start(product.batches, group, grid.batch_groups),
                       share_start(product.batches, group + 1, grid.batch_groups)):
        locate_batch(product, batch, &views)
        if grid.side == NEITHER:
            multiply_region(<Worker*>scratch, &views, region)
        else:
            multiply_in_place(product, &views, grid.side, region.first_col, region.cols, scratch + WORKER_BYTES,
                              (<Worker*>scratch).crew, thread_id)


cdef void _cut_in_place(Grid* grid, Py_ssize_t parts, int threads) noexcept nogil:
    cdef const Product* product = grid.product
    cdef Py_ssize_t lines = product.m * product.n
    cdef Py_ssize_t depth_stride = product.views.of[<int>B].row_stride
    if grid.side != READS_B:
        depth_stride = product.views.of[<int>A].col_stride
    if depth_stride == size_of(product.a_element):
        grid.lines = ceil_div(lines, parts)
    else:
        grid.lines = ceil_div(lines, min(parts, <Py_ssize_t>threads))  # narrow strips of memory read slowly
    grid.lines = even_block(lines, min(round_up(grid.lines, 16), <Py_ssize_t>IN_PLACE_LINES), 16)
    grid.row_blocks, grid.col_ranges = 1, ceil_div(lines, grid.lines)
    grid.scratch_size = in_place_scratch_size(grid.lines)


cdef void _cut_blocks(Grid* grid, Plan* plan, Py_ssize_t parts, int threads) noexcept nogil:
    cdef const Product* product = grid.product
    cdef Py_ssize_t panels = ceil_div(product.n, plan.method.nr), row_blocks
    cdef bint reuses_b = product.packed or (plan.depth_blocks == 1 and product.n <= plan.cols)
    grid.col_ranges = 1
    if parts > 1:
        row_blocks = min(parts, product.m // ROWS_PER_ITEM) if reuses_b else 1
        if panels < 2 * threads:
            row_blocks = max(row_blocks, <Py_ssize_t>threads)
        if row_blocks > 1:
            plan.rows = min(plan.rows, round_up(ceil_div(product.m, round_up(row_blocks, threads)), plan.method.mr))
        grid.col_ranges = min(ceil_div(parts, ceil_div(product.m, plan.rows)), panels)
        if not product.packed:
            # Reshaping wants whole blocks; and A is packed again for each range unless it is kept.
            grid.col_ranges = min(grid.col_ranges, round_up(ceil_div(product.n, plan.cols), threads))
        if not plan.keeps_a or (reuses_b and not product.packed and product.m > plan.rows):
            grid.col_ranges = min(grid.col_ranges, ceil_div(product.n, plan.cols) if row_blocks > 1 else threads)
    grid.row_blocks, grid.lines = ceil_div(product.m, plan.rows), col_unit(plan.method, product.n // grid.col_ranges)
    plan_scratch(plan, product, not product.packed)
    grid.scratch_size = plan.scratch_size


cdef void _run_on_grid(Grid* grid, Plan* plan, Crew* crew, Pool* pool, double microseconds) noexcept nogil:
    cdef Py_ssize_t items = 1, batches = grid.product.batches
    cdef char* scratch
    cdef int thread
    if crew.size > 1:
        items = <Py_ssize_t>min(microseconds / MICROSECONDS_PER_ITEM, <double>crew.size * ITEMS_PER_THREAD)
        items = round_up(max(items, 1), crew.size)
    # Ctrl-C is noticed between items, so even one thread takes batches a few at a time.
    grid.batch_groups = min(batches, max(items, <Py_ssize_t>min(microseconds / POLLS_MICROSECONDS, 1e15)))
    if grid.side == NEITHER:
        _cut_blocks(grid, plan, ceil_div(items, batches), crew.size)
    else:
        _cut_in_place(grid, ceil_div(items, batches), crew.size)
    grid.scratch_size = round_up(grid.scratch_size + WORKER_BYTES, WORKER_BYTES)
    grid.scratch = pool_take(pool, crew.size * grid.scratch_size)
    if not grid.scratch:
        crew_fail(crew, NO_MEMORY)
        return
    for thread in range(crew.size):
        scratch = grid.scratch + thread * grid.scratch_size
        (<Worker*>scratch)[0] = new_worker(grid.product, plan, crew, thread, scratch + WORKER_BYTES)
    crew_share(crew, grid.batch_groups * grid.row_blocks * grid.col_ranges, _run_item, grid)
    pool_return(pool, grid.scratch)


cdef bint _suits_ring(const Product* product, const Plan* plan, int threads) noexcept nogil:
    """Whether every thread needs all of a plain B that is too large for each to reshape for itself."""
    return (
        threads > 1 and product.batches < 2 * threads and product.m >= RING_ROWS_PER_THREAD * threads
        and plan.depth_blocks * ceil_div(product.n, plan.cols) >= RING_BUFFERS - 1
    )


cdef Status run_product(Product* product, const Options* options) noexcept nogil:
    if product.m == 0 or product.n == 0 or product.batches == 0:
        return OK
    _fold_batches_into_rows(product)
    cdef double microseconds = _microseconds(product)
    cdef bint insists = options.insists_on_ring and not product.packed
    cdef Crew crew
    cdef Plan plan
    cdef Grid grid
    grid.product, grid.plan, grid.side = product, &plan, NEITHER if insists else in_place_side(product)
    if grid.side == NEITHER:
        plan_blocks(&plan, product, options.depth, options.cols)
    cdef int threads = options.threads
    threads = (threads or default_threads()) if insists else threads_worth(microseconds, threads)
    crew_hire(&crew, threads, options.polls_signals and microseconds > POLLS_MICROSECONDS)
    if insists or (grid.side == NEITHER and not product.packed and _suits_ring(product, &plan, crew.size)):
        run_on_ring(product, &plan, &crew, options.pool, options.trace)
    else:
        _run_on_grid(&grid, &plan, &crew, options.pool, microseconds)
    return crew_dismiss(&crew)


cdef int run_from_python(Product* product, const Options* options) except -1:
    cdef Status status
    if _microseconds(product) < RELEASES_GIL_MICROSECONDS and not options.insists_on_ring:
        status = run_product(product, options)
    else:
        with nogil:
            status = run_product(product, options)
    return raise_for(status)
