"""Runs a product: arrange it, hire a crew, make the plan, and hand its window to the scheduler."""

from acl_py._engine._arrange cimport GatheredRows, arrange
from acl_py._engine._costs cimport READS_BOTH, microseconds_for
from acl_py._engine._in_place cimport multiply_in_place
from acl_py._engine._nest cimport multiply_blocks
from acl_py._engine._observer cimport observer
from acl_py._engine._plan cimport BATCHES, COLS, IN_PLACE, RING, ROWS, Plan, make_plan
from acl_py._engine._ring_supply cimport RingRun, ring_run_init, work_on_ring
from acl_py._engine._small cimport multiply_small
from acl_py._engine._worker cimport go_to_batch, worker_init
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._crew cimport Crew, crew_dismiss, crew_fail, crew_hire, threads_worth
from acl_py.runtime._integers cimport round_up
from acl_py.runtime._memory cimport pool_return, pool_take
from acl_py.runtime._scheduler cimport schedule_split
from acl_py.runtime._status cimport NO_MEMORY, OK
from acl_py.runtime._threads cimport default_threads


cdef enum:
    RELEASES_GIL_MICROSECONDS = 2  # taking the GIL back can cost a whole switch interval
    POLLS_MICROSECONDS = 200
    APART = 128                    # threads share no pair of cache lines

cdef struct Run:
    const Product* product
    const Plan* plan
    Crew* crew
    char* workers  # each is followed by its scratch
    Py_ssize_t worker_size
    RingRun ring


cdef void multiply_window(Worker* worker, const Extent* window) noexcept nogil:
    """For any route but the ring."""
    cdef Py_ssize_t batch
    if worker.plan.side == READS_BOTH:
        multiply_small(worker, window)
        return
    for batch in range(window.spans[<int>BATCHES].start, window.spans[<int>BATCHES].end):
        go_to_batch(worker, batch)
        if worker.plan.route == IN_PLACE:
            if not multiply_in_place(worker, window.spans[<int>COLS], window.spans[<int>ROWS]):
                return
        elif not multiply_blocks(worker, window.spans[<int>COLS], window.spans[<int>ROWS]):
            return


cdef void _run_part(void* argument, const Extent* window, int thread_id, int team_size) noexcept nogil:
    cdef Run* run = <Run*>argument
    cdef Worker* worker = <Worker*>(run.workers + thread_id * run.worker_size)
    if not worker.product:
        # Set up by its own thread, in whose cache it then stays from call to call.
        worker_init(worker, run.product, run.plan, &run.plan.scratch, <char*>worker + round_up(sizeof(Worker), APART),
                    run.crew, thread_id)
    if run.plan.route == RING:
        work_on_ring(&run.ring, worker, window)
    else:
        multiply_window(worker, window)


cdef void _run_plan(const Product* product, const Plan* plan, Crew* crew, Pool* pool) noexcept nogil:
    cdef Run run
    cdef Status status = product.sink.begin(product.sink, plan.threads) if product.sink else OK
    cdef int thread
    run.product, run.plan, run.crew = product, plan, crew
    run.worker_size = round_up(sizeof(Worker), APART) + round_up(plan.scratch.size + plan.helping_scratch.size, APART)
    run.workers = pool_take(pool, plan.threads * run.worker_size + plan.shared_size) if status == OK else NULL
    if not run.workers:
        crew_fail(crew, NO_MEMORY if status == OK else status)
        return
    for thread in range(plan.threads):
        (<Worker*>(run.workers + thread * run.worker_size)).product = NULL
    if plan.route == RING:
        ring_run_init(&run.ring, product, plan, run.workers + plan.threads * run.worker_size)
    schedule_split(crew, &plan.window, &plan.split, _run_part, &run)
    pool_return(pool, run.workers)


cdef Status run_product(Product* product, const Options* options) noexcept nogil:
    """Afterwards `product` describes some equal product, and may only be thrown away."""
    if product.m == 0 or product.n == 0 or product.batches == 0:
        return OK
    cdef GatheredRows gathered
    cdef Crew crew
    cdef Plan plan
    cdef bint insists_on_ring = options.wishes.route == RING and not product.packed
    arrange(product, machine().isa, &gathered, insists_on_ring)
    cdef double microseconds = microseconds_for(product, machine().isa)
    cdef int threads = options.threads
    threads = (threads or default_threads()) if insists_on_ring else threads_worth(microseconds, threads)
    crew_hire(&crew, threads, options.polls_signals and microseconds > POLLS_MICROSECONDS)
    make_plan(&plan, product, &options.wishes, machine(), crew.size)
    if not observer or observer.planned(product, &plan):
        _run_plan(product, &plan, &crew, options.pool)
    return crew_dismiss(&crew)


cdef Status run_releasing_gil(Product* product, const Options* options) noexcept:
    if microseconds_for(product, machine().isa) < RELEASES_GIL_MICROSECONDS and options.wishes.route != RING:
        return run_product(product, options)
    with nogil:
        return run_product(product, options)
