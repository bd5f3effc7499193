"""The interleaved GEMM: each thread owns rows of A, and they reshape B's blocks for each other.

Blocks are numbered in the order in which every thread walks them: K, within N, within sweeps,
within batches. A sweep is as many rows as the threads' scratch holds; most products are one sweep.
"""

from acl_py.kernels._multiply cimport Region, Supply, Worker, multiply_region, new_worker, reshape_block
from acl_py.kernels._plan cimport even_block, plan_scratch
from acl_py.kernels._product cimport Views, locate_batch
from acl_py.runtime cimport _posix as posix
from acl_py.runtime cimport _ring as ring
from acl_py.runtime._crew cimport crew_fail, crew_run, crew_stopped
from acl_py.runtime._gate cimport POLL_MILLISECONDS
from acl_py.runtime._integers cimport ceil_div, share_start
from acl_py.runtime._memory cimport pool_return, pool_take
from acl_py.runtime._status cimport NO_MEMORY, OK, TIMED_OUT, Status


cdef struct Run:
    const Product* product
    const Plan* plan
    Crew* crew
    ring.Ring ring
    Py_ssize_t sweeps, col_blocks, blocks
    char* buffers
    char* scratch
    int64_t* trace

cdef struct User:
    Supply supply  # first, so that a Supply* is also the User*
    Run* run
    int thread_id
    int64_t block


cdef inline char* _buffer_of(const Run* run, int64_t block) noexcept nogil:
    return run.buffers + block % RING_BUFFERS * run.plan.b_size


cdef void _reshape(const User* user, int64_t block) noexcept nogil:
    cdef Run* run = user.run
    cdef const Plan* plan = run.plan
    cdef Py_ssize_t col = block // plan.depth_blocks % run.col_blocks * plan.cols
    cdef int64_t entry
    cdef Views views
    locate_batch(run.product, block // plan.depth_blocks // run.col_blocks // run.sweeps, &views)
    reshape_block(run.product, plan, &views, col, min(plan.cols, run.product.n - col),
                  block % plan.depth_blocks * plan.depth, _buffer_of(run, block))
    if run.trace:
        entry = posix.fetch_add(run.trace, 1)
        if entry < run.trace[1]:
            run.trace[2 + 2 * entry], run.trace[3 + 2 * entry] = block, user.thread_id
    ring.ring_mark_reshaped(&run.ring, block)


cdef const char* _take(Supply* supply) noexcept nogil:
    cdef User* user = <User*>supply
    cdef Run* run = user.run
    cdef double patience = 0.5e-3 * POLL_MILLISECONDS
    cdef Status status = TIMED_OUT
    cdef bint won = False
    cdef int64_t ahead
    while status == TIMED_OUT and not crew_stopped(run.crew, user.thread_id):
        status = ring.ring_lock(&run.ring, user.block, patience, &won)
    if status != OK:
        return NULL
    if won:
        _reshape(user, user.block)
    else:
        # Someone else has this one in hand, so prepare a later one. Waiting for its buffer would deadlock.
        for ahead in range(user.block + 1, min(user.block + RING_BUFFERS, run.blocks)):
            if ring.ring_try_lock(&run.ring, ahead):
                _reshape(user, ahead)
                break
    status = TIMED_OUT
    while status == TIMED_OUT and not crew_stopped(run.crew, user.thread_id):
        status = ring.ring_wait(&run.ring, user.block, patience)
    return _buffer_of(run, user.block) if status == OK else NULL


cdef void _give_back(Supply* supply) noexcept nogil:
    cdef User* user = <User*>supply
    ring.ring_mark_unused(&user.run.ring, user.block)
    user.block += 1


cdef void _work(void* argument, int thread_id) noexcept nogil:
    cdef Run* run = <Run*>argument
    cdef const Product* product = run.product
    cdef User user = User(Supply(_take, _give_back), run, thread_id, 0)
    cdef Worker worker = new_worker(product, run.plan, run.crew, thread_id,
                                    run.scratch + thread_id * run.plan.scratch_size)
    cdef Py_ssize_t height = run.plan.method.mr, panels = ceil_div(product.m, height)
    cdef Py_ssize_t shares = run.sweeps * run.ring.users, share, step
    cdef Region region = Region(0, 0, 0, product.n)
    cdef Views views
    worker.supply = &user.supply
    for step in range(product.batches * run.sweeps):
        share = step % run.sweeps * run.ring.users + thread_id
        region.first_row = min(product.m, height * share_start(panels, share, shares))
        region.rows = min(product.m, height * share_start(panels, share + 1, shares)) - region.first_row
        locate_batch(product, step // run.sweeps, &views)
        multiply_region(&worker, &views, region)
        if crew_stopped(run.crew, thread_id):
            ring.ring_abort(&run.ring)
            return


cdef void run_on_ring(const Product* product, Plan* plan, Crew* crew, Pool* pool, int64_t* trace) noexcept nogil:
    cdef int users = <int>min(<Py_ssize_t>crew.size, ceil_div(product.m, plan.method.mr))
    cdef Py_ssize_t rows_each = ceil_div(ceil_div(product.m, plan.method.mr), users) * plan.method.mr
    cdef int64_t[RING_BUFFERS] slots
    cdef Run run
    plan.rows = even_block(rows_each, plan.most_rows, plan.method.mr)
    plan_scratch(plan, product, False)
    run.product, run.plan, run.crew, run.trace = product, plan, crew, trace
    run.sweeps, run.col_blocks = ceil_div(rows_each, plan.rows), ceil_div(product.n, plan.cols)
    run.blocks = product.batches * run.sweeps * run.col_blocks * plan.depth_blocks
    run.buffers = pool_take(pool, RING_BUFFERS * plan.b_size + users * plan.scratch_size)
    if not run.buffers:
        crew_fail(crew, NO_MEMORY)
        return
    run.scratch = run.buffers + RING_BUFFERS * plan.b_size
    ring.ring_init(&run.ring, slots, users, RING_BUFFERS)
    crew_run(crew, users, _work, &run)
    ring.ring_destroy(&run.ring)
    pool_return(pool, run.buffers)
