"""Runs a product: arranges it, plans it, hires a crew, and hands the plan's passes to the scheduler."""

from libc.string cimport memset

from acl_py._engine._arrange cimport GatheredRows, arrange
from acl_py._engine._blocking cimport TRANSPOSED_STRIP
from acl_py._engine._in_place cimport multiply_in_place
from acl_py._engine._matrix_unit cimport threads_for_method
from acl_py._engine._nest cimport multiply_blocks, prepare_shared_rows
from acl_py._engine._observer cimport observer
from acl_py._engine._parts cimport Part, Rectangle, next_rectangle, part_in
from acl_py._engine._plan cimport A_SHARED, COLS, GRID, RING, SMALL, Plan, count_sum_sets, has_sums_by_thread, make_plan
from acl_py._engine._product cimport Sink, has_contiguous_a
from acl_py._engine._ring_supply cimport ring_state_init, work_on_ring
from acl_py._engine._slices cimport Join, describe_slices, join_slices, slice_size
from acl_py._engine._small cimport multiply_small
from acl_py._engine._worker cimport go_to_batch, go_to_slice, worker_init
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._crew cimport Crew, crew_dismiss, crew_fail, crew_hire, threads_worth
from acl_py.runtime._durations cimport POLLS_MICROSECONDS, RELEASES_GIL_MICROSECONDS
from acl_py.runtime._integers cimport round_up
from acl_py.runtime._memory cimport pool_return, pool_take
from acl_py.runtime._scheduler cimport DYNAMIC, schedule_split, schedule_window
from acl_py.runtime._status cimport NO_MEMORY, OK
from acl_py.runtime._threads cimport default_threads
from acl_py.runtime._window cimport Span


# One call's product on its way through the engine.
cdef struct Execution:
    Product* product
    const Options* options
    GatheredRows gathered
    Plan plan
    Crew crew
    const Product* multiplied  # The product itself, or the one for its slices.
    char* workers              # Each is followed by its own scratch.
    Py_ssize_t worker_size
    char* shared


cdef bint _multiply_batch(Worker* worker, const Part* part) noexcept nogil:
    cdef Rectangle rectangle
    if worker.plan.route != GRID:
        return multiply_in_place(worker, part.cols, part.rows)
    rectangle.bands_seen = rectangle.width_seen = 0
    while next_rectangle(worker.plan, worker.product, part, &rectangle):
        if not multiply_blocks(worker, rectangle.cols, rectangle.rows):
            return False
    return True


cdef void multiply_window(Worker* worker, const Extent* window) noexcept nogil:
    """For any route but the ring."""
    cdef Part part = part_in(worker.plan, window)
    cdef Py_ssize_t batch
    go_to_slice(worker, part.slice)
    if worker.plan.route == SMALL:
        multiply_small(worker, &part)
        return
    for batch in range(part.batches.start, part.batches.end):
        go_to_batch(worker, batch)
        if not _multiply_batch(worker, &part):
            return


cdef inline char* _scratch_after(const void* worker) noexcept nogil:
    return <char*>worker + round_up(sizeof(Worker), APART)


cdef inline char* _shared_by(const Execution* execution, int thread_id) noexcept nogil:
    """Each ring has shared scratch of its own."""
    cdef const Plan* plan = &execution.plan
    if plan.ring.count == 1:
        return execution.shared
    return execution.shared + thread_id % plan.ring.count * plan.scratch.shared_size


cdef inline Worker* _worker_at(const Execution* execution, Py_ssize_t thread_id) noexcept nogil:
    return <Worker*>(execution.workers + thread_id * execution.worker_size)


cdef inline char* _sum_set(const Execution* execution, Py_ssize_t index) noexcept nogil:
    return execution.shared + execution.plan.scratch.slice_sums.offset + index * slice_size(execution.product)


cdef Worker* _worker_of(Execution* execution, int thread_id) noexcept nogil:
    """Each is set up by its own thread, so that it stays in that thread's cache from call to call."""
    cdef Worker* worker = _worker_at(execution, thread_id)
    if not worker.product:
        worker_init(worker, execution.multiplied, &execution.plan, _scratch_after(worker),
                    _shared_by(execution, thread_id), &execution.crew, thread_id)
        if has_sums_by_thread(&execution.plan):
            memset(_sum_set(execution, thread_id), 0, slice_size(execution.product))
    return worker


cdef void _prepare_part(void* execution, const Extent* window, int thread_id, int team_size) noexcept nogil:
    cdef Worker* worker = _worker_of(<Execution*>execution, thread_id)
    go_to_slice(worker, 0)
    go_to_batch(worker, 0)
    prepare_shared_rows(worker, window.spans[0])


cdef void _multiply_part(void* execution, const Extent* window, int thread_id, int team_size) noexcept nogil:
    cdef Worker* worker = _worker_of(<Execution*>execution, thread_id)
    if worker.plan.route == RING:
        go_to_slice(worker, 0)
        work_on_ring(worker, _shared_by(<Execution*>execution, thread_id), window.spans[<int>COLS])
    else:
        multiply_window(worker, window)


cdef void _prepare_shared_rows(Execution* execution) noexcept nogil:
    cdef const Plan* plan = &execution.plan
    cdef Extent window
    window.ndim = 1
    window.spans[0] = Span(0, execution.product.m, 1)
    if plan.a_source == A_SHARED:
        window.spans[0].step = plan.method.mr
        if not has_contiguous_a(execution.product):
            window.spans[0].step = round_up(min(execution.product.m // plan.threads + 1, <Py_ssize_t>TRANSPOSED_STRIP),
                                            plan.method.mr)
    schedule_window(&execution.crew, &window, 0, DYNAMIC, _prepare_part, execution)


cdef void _join(Execution* execution) noexcept nogil:
    cdef const Plan* plan = &execution.plan
    cdef Py_ssize_t index
    cdef Join join = Join(
        product=execution.product, plan=plan, crew=&execution.crew, shared=execution.shared,
        scratch=_scratch_after(execution.workers), scratch_stride=execution.worker_size,
        sets=<const char**>(execution.shared + plan.scratch.used_sums.offset), set_count=0,
    )
    for index in range(count_sum_sets(plan)):
        # A thread that woke too late to take a part has no sums.
        if not has_sums_by_thread(plan) or _worker_at(execution, index).product:
            join.sets[join.set_count] = _sum_set(execution, index)
            join.set_count += 1
    join_slices(&join)


cdef void _run_passes(Execution* execution) noexcept nogil:
    cdef const Plan* plan = &execution.plan
    cdef Product* slices
    cdef int thread
    for thread in range(plan.threads):
        _worker_at(execution, thread).product = NULL
    if plan.route == RING:
        for thread in range(plan.ring.count):
            ring_state_init(plan, _shared_by(execution, thread))
    execution.multiplied = execution.product
    if plan.slices > 1:
        slices = <Product*>(execution.shared + plan.scratch.slices_product.offset)
        describe_slices(slices, execution.product, plan, _sum_set(execution, 0))
        execution.multiplied = slices

    if plan.shares_rows:
        _prepare_shared_rows(execution)
    schedule_split(&execution.crew, &plan.window, &plan.split, _multiply_part, execution)
    if plan.slices > 1:
        _join(execution)


cdef Status _run_plan(Execution* execution) noexcept nogil:
    """Returns what kept it from starting. Later failures are in the crew's status."""
    cdef const Plan* plan = &execution.plan
    cdef Sink* sink = execution.product.sink
    cdef Status status = sink.begin(sink, plan.threads) if sink else OK
    if status != OK:
        return status
    execution.worker_size = round_up(sizeof(Worker), APART) + round_up(plan.scratch.size, APART)
    cdef Py_ssize_t own_size = plan.threads * execution.worker_size
    execution.workers = pool_take(execution.options.pool, own_size + plan.ring.count * plan.scratch.shared_size)
    if not execution.workers:
        return NO_MEMORY
    execution.shared = execution.workers + own_size
    _run_passes(execution)
    pool_return(execution.options.pool, execution.workers)
    return OK


cdef inline bint _insists_on_ring(const Execution* execution) noexcept nogil:
    return execution.options.wishes.route == RING and not execution.product.packed


cdef void _plan_for_one_thread(Execution* execution, Product* product, const Options* options) noexcept nogil:
    """That plan's time says how many threads are worth hiring."""
    execution.product = product
    execution.options = options
    arrange(product, machine(), &execution.gathered, _insists_on_ring(execution))
    make_plan(&execution.plan, product, &options.wishes, machine(), 1)


cdef Status _execute(Execution* execution) noexcept nogil:
    cdef const Options* options = execution.options
    cdef double microseconds = execution.plan.nanoseconds / 1000
    cdef int threads
    if _insists_on_ring(execution):
        threads = options.threads or default_threads()
    else:
        threads = threads_worth(microseconds, options.threads)
        threads = threads_for_method(execution.plan.method, execution.plan.isa, threads)
    crew_hire(&execution.crew, threads, options.polls_signals and microseconds > POLLS_MICROSECONDS)
    if execution.crew.size > 1:
        make_plan(&execution.plan, execution.product, &options.wishes, machine(), execution.crew.size)
    cdef Status status = OK
    if not observer or observer.planned(execution.product, &execution.plan):
        status = _run_plan(execution)
    if status != OK:
        crew_fail(&execution.crew, status)
    return crew_dismiss(&execution.crew)


cdef inline bint _is_empty(const Product* product) noexcept nogil:
    return product.m == 0 or product.n == 0 or product.batches == 0


cdef Status run_product(Product* product, const Options* options) noexcept nogil:
    """Afterwards `product` describes some other product, and may only be thrown away."""
    cdef Execution execution
    if _is_empty(product):
        return OK
    _plan_for_one_thread(&execution, product, options)
    return _execute(&execution)


cdef Status run_releasing_gil(Product* product, const Options* options) noexcept:
    cdef Execution execution
    if _is_empty(product):
        return OK
    _plan_for_one_thread(&execution, product, options)
    if execution.plan.nanoseconds < 1000 * RELEASES_GIL_MICROSECONDS and options.wishes.route != RING:
        return _execute(&execution)
    with nogil:
        return _execute(&execution)
