"""Chooses how to split a product between threads, by scoring candidates with the time model.

A thread takes consecutive parts, which differ along one dimension: the inner one. It keeps what those parts have in
common. So if the columns are inner, it prepares its rows of A once for many parts, and if the rows are inner, it
prepares its columns of B once. A candidate is an inner dimension, a number of parts across it, a number of parts for
each thread, and whether a first pass prepares all rows for everyone.
"""

from libc.math cimport INFINITY, sqrt

from acl_py._engine._blocking cimport LINES_STEP, can_keep_a, col_unit, first_pass_packs, most_block_rows
from acl_py._engine._costs cimport (
    Costs,
    Shape,
    Work,
    costs_of,
    shape_of,
    time_multiplying,
    time_of,
    time_on_a,
    time_on_b,
)
from acl_py._engine._matrix_unit cimport rate_of_each
from acl_py._engine._parts cimport width_of_bands
from acl_py._engine._plan cimport (
    A_IN_PLACE,
    BATCHES,
    COLS,
    MATRIX_TIMES_VECTORS,
    ROWS,
    SLICES,
    SMALL,
    VECTORS_TIMES_MATRIX,
    uses_tiles,
)
from acl_py._engine._product cimport size_of
from acl_py._ukernels._contract cimport ACL_STAGE_FLOAT, a_bytes, depth_unit
from acl_py._ukernels._rates cimport Rates
from acl_py.runtime._integers cimport ceil_div, round_up
from acl_py.runtime._window cimport Span


cdef enum:
    MOST_PARTS = 16           # for each thread. That is enough to even out threads of different speeds.
    USUAL_PARTS = 8           # for each thread. The search starts here.
    LARGE_TEAM = 8            # From this many threads, the search looks harder.
    SHORTEST_PART = 6000      # nanoseconds
    SHORTEST_SLICE = 256      # of K
    SLICE_STEP = 64           # Slices start at whole cache lines.
    SHARED_BYTES = 2 << 20    # for each thread, of the rows that a first pass prepares, and of the slices' sums

# Threads never run equally fast, so at the end they wait for the slowest one's last part. This is the share of a
# part's time that we expect them to wait. bench/scaling.py shows its gain on hybrid cores, and its cost on others.
cdef double WAIT_AT_THE_END = 0.4
# A candidate that is this near the ideal ends the search.
cdef double GOOD_ENOUGH = 1.02

# What every candidate is scored against.
cdef struct Problem:
    const Product* product
    const Plan* plan
    const Rates* rates
    Costs costs
    Py_ssize_t block_cols
    Py_ssize_t block_rows         # where the rows meet several blocks of columns
    Py_ssize_t single_use_rows    # where they meet only one
    bint keeps_a, keeps_b         # Whether a thread can keep one block of each, over all of K.
    double new_row, new_col       # the sink's
    Py_ssize_t most_parts         # for each thread
    Py_ssize_t most_slices

cdef struct Candidate:
    # What was tried.
    int inner
    Py_ssize_t outer_parts, parts_each
    bint shares_rows
    # The split that this gives.
    Py_ssize_t row_parts, col_parts, batch_parts, slices
    Py_ssize_t width, col_step    # of the window's columns
    # Its largest part.
    Py_ssize_t rows, cols, batches, depth
    double nanoseconds


cdef void _describe(Problem* problem, const Plan* plan, const Product* product, const Machine* machine) noexcept nogil:
    """Fill in what is needed to time a piece of work with the plan's own blocks."""
    cdef Shape shape = shape_of(product)
    cdef bint on_tiles = uses_tiles(plan.route)
    shape.packs_a = plan.a_source != A_IN_PLACE
    problem.product = product
    problem.plan = plan
    problem.rates = &machine.rates
    problem.costs = costs_of(product, machine, &shape, plan.route)
    problem.keeps_a = on_tiles and (not shape.packs_a or can_keep_a(plan, product))
    problem.keeps_b = on_tiles and plan.depth_blocks == 1
    if on_tiles and not problem.keeps_a:
        problem.costs.a_row_again = problem.costs.a_row
    # A block of the in-place route has all the vectors, and `cols` lines of the matrix.
    problem.block_cols = product.n if plan.route == MATRIX_TIMES_VECTORS else plan.cols
    if plan.route == MATRIX_TIMES_VECTORS:
        problem.block_rows = plan.cols
    else:
        problem.block_rows = product.m if plan.route == VECTORS_TIMES_MATRIX else plan.rows
    problem.single_use_rows = problem.block_rows


cdef inline Work _work_of(
    const Problem* problem, Py_ssize_t rows, Py_ssize_t cols, double depth_share, Py_ssize_t block_rows
) noexcept nogil:
    cdef Work work = Work(rows=rows, cols=cols, depth_share=depth_share, row_blocks=1, col_blocks=1)
    if cols > problem.block_cols:
        work.col_blocks = ceil_div(cols, problem.block_cols)
    if rows > block_rows and not (problem.keeps_b and work.col_blocks == 1):
        work.row_blocks = ceil_div(rows, block_rows)
    return work


cdef double time_alone(const Plan* plan, const Product* product, const Machine* machine) noexcept nogil:
    cdef Problem problem
    _describe(&problem, plan, product, machine)
    cdef Work whole = _work_of(&problem, product.m, product.n, 1, problem.block_rows)
    cdef double time = product.batches * time_of(&problem.costs, &whole)
    return time / 2 if product.is_symmetric else time


# From what is tried to a split.

cdef inline Py_ssize_t _largest_share(Py_ssize_t count, Py_ssize_t step, Py_ssize_t* parts) noexcept nogil:
    """Cut `count` into that many parts, or into fewer if it has too few steps. Returns the size of the largest."""
    if parts[0] <= 1:
        parts[0] = 1
        return count
    cdef Py_ssize_t steps = ceil_div(count, step)
    parts[0] = min(parts[0], steps)
    return min(ceil_div(steps, parts[0]) * step, count)


cdef void _cut_rows(const Problem* problem, Candidate* candidate, Py_ssize_t parts) noexcept nogil:
    cdef const Product* product = problem.product
    candidate.row_parts = parts
    candidate.rows = _largest_share(product.m, problem.plan.row_step, &candidate.row_parts)
    candidate.width = product.n
    if product.is_symmetric:
        # These rows are a band, and the window's columns go through all the bands.
        candidate.row_parts = 1
        candidate.width = width_of_bands(product.n, candidate.rows)


cdef void _cut_cols(const Problem* problem, Candidate* candidate, Py_ssize_t parts) noexcept nogil:
    candidate.col_parts = max(parts, 1)
    candidate.col_step = LINES_STEP
    if uses_tiles(problem.plan.route):
        candidate.col_step = col_unit(problem.plan.method, problem.product.m, candidate.width // candidate.col_parts)
    candidate.cols = _largest_share(candidate.width, candidate.col_step, &candidate.col_parts)


cdef void _cut_depth(const Problem* problem, Candidate* candidate, Py_ssize_t parts) noexcept nogil:
    cdef Py_ssize_t step = max(<Py_ssize_t>SLICE_STEP, depth_unit(problem.plan.method))
    candidate.depth = round_up(ceil_div(problem.product.k, max(min(parts, problem.most_slices), 1)), step)
    candidate.slices = ceil_div(problem.product.k, candidate.depth)


cdef void _cut(const Problem* problem, Candidate* candidate) noexcept nogil:
    """Batches come first, since splitting them repeats no work."""
    cdef const Product* product = problem.product
    cdef Py_ssize_t parts = problem.plan.threads * candidate.parts_each
    cdef Py_ssize_t outer = candidate.outer_parts
    candidate.batch_parts = parts if product.batches > 1 else 1
    candidate.batches = _largest_share(product.batches, 1, &candidate.batch_parts)
    candidate.slices = 1
    candidate.depth = product.k
    parts //= candidate.batch_parts
    if candidate.inner == COLS:
        _cut_rows(problem, candidate, outer)
        _cut_cols(problem, candidate, parts // candidate.row_parts)
    elif candidate.inner == ROWS:
        candidate.width = product.n
        _cut_cols(problem, candidate, outer)
        _cut_rows(problem, candidate, parts // candidate.col_parts)
    else:
        # The outer parts are as square as they can be, which packs the least.
        _cut_rows(problem, candidate, min(<Py_ssize_t>sqrt(<double>outer * product.m / product.n), outer))
        _cut_cols(problem, candidate, outer // candidate.row_parts)
        _cut_depth(problem, candidate, parts // (candidate.row_parts * candidate.col_parts))


# From a split to its time.

cdef inline Py_ssize_t _count_parts(const Candidate* candidate) noexcept nogil:
    return candidate.row_parts * candidate.col_parts * candidate.batch_parts * candidate.slices


cdef double _count_visits(const Problem* problem, const Candidate* candidate, Py_ssize_t parts_each) noexcept nogil:
    """How many of the outer parts a thread's consecutive parts belong to, at most."""
    cdef Py_ssize_t inner_parts = candidate.row_parts if candidate.inner == ROWS else candidate.col_parts
    cdef double bands
    if candidate.inner == SLICES:
        return parts_each
    if problem.product.is_symmetric and candidate.rows < problem.product.m:
        bands = ceil_div(problem.product.m, candidate.rows)
        return 1 + bands * parts_each / inner_parts
    if parts_each * problem.plan.threads == _count_parts(candidate):
        if inner_parts % parts_each == 0 or parts_each % inner_parts == 0:
            return ceil_div(parts_each, inner_parts)
    return min(ceil_div(parts_each - 1, inner_parts) + 1, _count_parts(candidate) // inner_parts)


cdef double _time_of_first_pass(const Problem* problem, const Candidate* candidate) noexcept nogil:
    """The pass that makes the shared rows, and may pack them."""
    cdef const Plan* plan = problem.plan
    cdef bint packs = plan.a_source != A_IN_PLACE and first_pass_packs(plan, problem.product, candidate.slices)
    cdef double row = problem.costs.made_row + (problem.costs.a_row if packs else 0)
    cdef Py_ssize_t parts = plan.threads
    return problem.rates.start_pass + row * _largest_share(problem.product.m, plan.method.mr if packs else 1, &parts)


cdef double _time_of_join(const Problem* problem, const Candidate* candidate) noexcept nogil:
    cdef const Product* product = problem.product
    cdef double outputs = <double>product.batches * product.m * product.n
    cdef double sets = min(candidate.slices, <Py_ssize_t>problem.plan.threads)
    cdef double output = sets * problem.rates.join_sum + problem.costs.output
    return problem.rates.start_pass + outputs * output / problem.plan.threads


cdef double _fullness(const Problem* problem, const Candidate* candidate) noexcept nogil:
    """The mean size of a part, over that of the largest."""
    cdef const Product* product = problem.product
    cdef double outputs = <double>product.batches * product.m * product.n
    cdef double largest = <double>candidate.batches * candidate.rows * candidate.cols
    if product.is_symmetric:
        outputs /= 2
    return min(outputs * candidate.slices / (largest * _count_parts(candidate)), 1.0)


cdef double _largest_queue(const Problem* problem, const Candidate* candidate, Py_ssize_t parts_each) noexcept nogil:
    """The most work that a thread's consecutive parts can be, as a multiple of the largest part."""
    cdef bint is_by_rows = candidate.inner == ROWS
    cdef Py_ssize_t inner_parts = candidate.row_parts if is_by_rows else candidate.col_parts
    cdef Py_ssize_t size = problem.product.m if is_by_rows else candidate.width
    cdef Py_ssize_t step = problem.plan.row_step if is_by_rows else candidate.col_step
    cdef double largest = candidate.rows if is_by_rows else candidate.cols
    return min(ceil_div(ceil_div(size, step) * parts_each, inner_parts) * step / largest, <double>parts_each)


cdef double _score(const Problem* problem, const Candidate* candidate) noexcept nogil:
    """The time until the last thread is done."""
    cdef const Product* product = problem.product
    cdef Py_ssize_t parts_each = ceil_div(_count_parts(candidate), problem.plan.threads)
    cdef double visits = _count_visits(problem, candidate, parts_each)
    cdef bint revisits_rows = candidate.inner == COLS and candidate.col_parts > 1
    cdef bint reuses_a = revisits_rows or candidate.cols > problem.block_cols
    cdef Py_ssize_t block_rows = problem.block_rows if reuses_a else problem.single_use_rows
    cdef Work work = _work_of(problem, candidate.rows, candidate.cols, 1.0 / candidate.slices, block_rows)
    cdef Costs costs = problem.costs
    cdef double passes = 0
    if candidate.shares_rows:
        passes += _time_of_first_pass(problem, candidate)
        # The rows come from other threads' caches, as a packed B does.
        costs.made_row = a_bytes(problem.plan.method, candidate.depth) * problem.rates.read_b_byte
        if first_pass_packs(problem.plan, product, candidate.slices):
            costs.a_row = costs.a_row_again
    if candidate.slices > 1:
        passes += _time_of_join(problem, candidate)

    # What the thread keeps from part to part is paid for at each visit, and the rest for each part.
    cdef double part = time_multiplying(&costs, &work)
    cdef double visit = 0
    if revisits_rows and problem.keeps_a and candidate.rows <= block_rows:
        part += time_on_b(&costs, &work) + work.rows * costs.a_row_again
        visit = time_on_a(&costs, &work) - work.rows * costs.a_row_again
    elif candidate.inner == ROWS and candidate.row_parts > 1 and problem.keeps_b and work.col_blocks == 1:
        part += time_on_a(&costs, &work)
        visit = time_on_b(&costs, &work)
    else:
        part += time_on_a(&costs, &work) + time_on_b(&costs, &work)
    part = candidate.batches * part + problem.rates.start_part

    cdef double rows_seen = min(work.rows * (parts_each if candidate.inner == ROWS else visits), <double>product.m)
    cdef double cols_seen = min(work.cols * (visits if candidate.inner == ROWS else parts_each), <double>product.n)
    cdef double sink = rows_seen * problem.new_row + cols_seen * problem.new_col
    # Threads with less to do could help the others, which evens things out to within half a part. But a part from
    # another's queue is another visit.
    cdef double unhelped = _largest_queue(problem, candidate, parts_each) * part
    cdef double mean_queue = _fullness(problem, candidate) * _count_parts(candidate) / problem.plan.threads
    cdef double helped = (mean_queue + 0.5) * part + visit
    return passes + sink + visits * visit + min(unhelped, helped) + WAIT_AT_THE_END * (part + visit)


# The search.

cdef inline Py_ssize_t _next_count(Py_ssize_t count, bint is_up) noexcept nogil:
    """Along 1, 2, 3, 4, 6, 8, 12, 16 and so on, which divide the usual numbers of threads. Below 1 comes 0."""
    cdef bint is_power_of_two = count & (count - 1) == 0
    if count < 4:
        return count + 1 if is_up else count - 1
    if is_up:
        return count * 3 // 2 if is_power_of_two else count * 4 // 3
    return count * 3 // 4 if is_power_of_two else count * 2 // 3


cdef inline Py_ssize_t _count_up_to(double most) noexcept nogil:
    cdef Py_ssize_t count = 1
    while _next_count(count, True) <= most:
        count = _next_count(count, True)
    return count


cdef bint _improves(const Problem* problem, Candidate* best, Candidate candidate) noexcept nogil:
    _cut(problem, &candidate)
    candidate.nanoseconds = _score(problem, &candidate)
    if candidate.nanoseconds >= best.nanoseconds:
        return False
    best[0] = candidate
    return True


cdef bint _climb(const Problem* problem, Candidate* best, bint varies_outer, bint is_up) noexcept nogil:
    """Change one count step by step, for as long as that helps. Returns whether it did."""
    cdef Candidate candidate = best[0]
    cdef Py_ssize_t* count = &candidate.outer_parts if varies_outer else &candidate.parts_each
    cdef Py_ssize_t most = problem.plan.threads * best.parts_each if varies_outer else problem.most_parts
    # Rounding to whole tiles makes a large team's scores uneven, so there one bad step does not end the climb.
    cdef int patience = 2 if problem.plan.threads >= LARGE_TEAM else 1
    cdef int misses = 0
    cdef bint has_helped = False
    while misses < patience:
        count[0] = _next_count(count[0], is_up)
        if not 1 <= count[0] <= most:
            break
        if _improves(problem, best, candidate):
            has_helped = True
            misses = 0
        else:
            misses += 1
    return has_helped


cdef inline bint _vary(const Problem* problem, Candidate* best, bint varies_outer) noexcept nogil:
    return _climb(problem, best, varies_outer, False) or _climb(problem, best, varies_outer, True)


cdef void _search(const Problem* problem, Candidate* winner, int inner, bint shares_rows) noexcept nogil:
    """Vary the outer parts, then the parts for each thread, and then the outer parts again."""
    cdef const Product* product = problem.product
    cdef double threads_per_batch = <double>problem.plan.threads / product.batches
    cdef double outer_lines = product.m if inner == COLS else product.n
    cdef double inner_lines = product.n if inner == COLS else product.m
    cdef Candidate best
    best.inner = inner
    best.shares_rows = shares_rows
    best.parts_each = _count_up_to(min(problem.most_parts, <Py_ssize_t>USUAL_PARTS))
    # It starts where each thread's share of the result is square.
    best.outer_parts = 1
    if inner != SLICES:
        best.outer_parts = _count_up_to(min(sqrt(threads_per_batch * outer_lines / inner_lines), threads_per_batch))
    best.nanoseconds = INFINITY
    _improves(problem, &best, best)
    _vary(problem, &best, varies_outer=True)
    if _vary(problem, &best, varies_outer=False) and problem.plan.threads >= LARGE_TEAM:
        _vary(problem, &best, varies_outer=True)
    if best.nanoseconds < winner.nanoseconds:
        winner[0] = best


cdef bint _may_share_rows(const Plan* plan, const Product* product) noexcept nogil:
    cdef double row_bytes = product.rows.row_bytes if product.rows else 0
    if not uses_tiles(plan.route) or product.batches > 1:
        return False
    if plan.a_source != A_IN_PLACE:
        row_bytes += a_bytes(plan.method, product.k)
    return 0 < product.m * row_bytes <= <double>plan.threads * SHARED_BYTES


cdef Py_ssize_t _most_slices(const Plan* plan, const Product* product) noexcept nogil:
    """Only integer sums come out the same in any order. The join reads a source's parameters from the shared rows."""
    if product.stage.kind == ACL_STAGE_FLOAT or plan.route == SMALL:
        return 1
    if product.rows and not _may_share_rows(plan, product):
        return 1
    cdef double slice_bytes = <double>product.batches * product.m * product.n * (8 if product.wide else 4)
    return <Py_ssize_t>min(<double>(product.k // SHORTEST_SLICE), <double>plan.threads * SHARED_BYTES / slice_bytes)


cdef void _describe_for_threads(
    Problem* problem, const Plan* plan, const Product* product, const Machine* machine, const CacheRoom* caches
) noexcept nogil:
    cdef double fetching
    _describe(problem, plan, product, machine)
    if uses_tiles(plan.route):
        problem.costs.cell = product.k / rate_of_each(plan.method, plan.isa, plan.threads)
        problem.block_rows = most_block_rows(plan, product, caches, True)
        problem.single_use_rows = most_block_rows(plan, product, caches, False)
        # The rates of packing are for data in cache, but each thread must fetch its own copy of a plain operand first.
        fetching = product.k * size_of(product.a_element) * machine.rates.in_place_byte
        if plan.a_source != A_IN_PLACE and not product.rows:
            problem.costs.a_row += fetching
        if not product.packed:
            problem.costs.b_col += fetching
    problem.new_row = problem.new_col = 0
    if product.sink:
        problem.new_row = product.sink.new_col_nanoseconds if product.is_swapped else product.sink.new_row_nanoseconds
        problem.new_col = product.sink.new_row_nanoseconds if product.is_swapped else product.sink.new_col_nanoseconds
    problem.most_parts = <Py_ssize_t>min(max(plan.nanoseconds / plan.threads / SHORTEST_PART, 1.0), <double>MOST_PARTS)
    problem.most_slices = _most_slices(plan, product)


cdef bint _repeats_long_making(const Problem* problem, const Candidate* candidate) noexcept nogil:
    """Whether several threads would each spend longer on making the same rows than it takes to share them."""
    cdef double making = candidate.rows * problem.costs.made_row
    if candidate.col_parts == 1 or candidate.row_parts >= problem.plan.threads:
        return False
    return making > 2 * problem.rates.start_pass and _may_share_rows(problem.plan, problem.product)


cdef Candidate _find_best(const Problem* problem) noexcept nogil:
    """The families with another pass come last, and are tried only if they could repay it."""
    cdef const Product* product = problem.product
    cdef const Plan* plan = problem.plan
    cdef bint may_split_rows = product.m > plan.row_step and not product.is_symmetric
    cdef double share = plan.nanoseconds / plan.threads
    cdef double parts = min(problem.most_parts, <Py_ssize_t>USUAL_PARTS)
    cdef double ideal = share * (1 + WAIT_AT_THE_END / parts) + parts * problem.rates.start_part
    cdef double ideal_with_a_pass = GOOD_ENOUGH * ideal + problem.rates.start_pass
    cdef Candidate best
    best.nanoseconds = INFINITY
    _search(problem, &best, COLS, False)
    if best.nanoseconds > GOOD_ENOUGH * ideal and may_split_rows:
        _search(problem, &best, ROWS, False)
    if _repeats_long_making(problem, &best):
        best.nanoseconds = INFINITY
    if best.nanoseconds > ideal_with_a_pass and _may_share_rows(plan, product):
        _search(problem, &best, COLS, True)
        if may_split_rows:
            _search(problem, &best, ROWS, True)
    if best.nanoseconds > ideal_with_a_pass and problem.most_slices > 1:
        _search(problem, &best, SLICES, product.rows != NULL)
    return best


cdef Share choose_split(
    Plan* plan, const Product* product, const Machine* machine, const CacheRoom* caches
) noexcept nogil:
    """Set the plan's window, split and time. Returns the largest part, for which to choose the blocks again."""
    cdef Problem problem
    _describe_for_threads(&problem, plan, product, machine, caches)
    cdef Candidate best = _find_best(&problem)
    plan.nanoseconds = best.nanoseconds
    plan.has_rows_first = best.inner == ROWS
    plan.shares_rows = best.shares_rows
    plan.band_rows = best.rows
    plan.slices = best.slices
    plan.slice_depth = best.depth

    cdef int cols = <int>ROWS if plan.has_rows_first else <int>COLS
    cdef int rows = <int>COLS if plan.has_rows_first else <int>ROWS
    plan.window.spans[cols] = Span(0, best.width, best.col_step)
    plan.window.spans[rows] = Span(0, product.m, plan.row_step)
    plan.window.spans[<int>SLICES] = Span(0, best.slices, 1)
    plan.split.parts[cols] = best.col_parts
    plan.split.parts[rows] = best.row_parts
    plan.split.parts[<int>BATCHES] = best.batch_parts
    plan.split.parts[<int>SLICES] = best.slices
    return Share(best.rows, min(best.cols, product.n), min(best.depth, product.k),
                 revisits_rows=best.inner == COLS and best.col_parts > 1)
