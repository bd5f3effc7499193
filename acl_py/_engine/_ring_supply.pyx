"""The interleaved GEMM: each thread owns rows of A, and they reshape B's blocks for each other.

Blocks are numbered in the order in which every thread walks them: K, within N, within sweeps,
within batches. A sweep is as many rows as the threads' scratch holds; most products are one sweep.

Cores are not always equally fast. Where a block spans all of K, a thread that has done its own rows of it
goes on to the others', from their far end.
"""

from acl_py._engine._nest cimport Region, Supply, Worker, multiply_region, new_worker, reshape_block
from acl_py._engine._plan cimport even_block, plan_scratch
from acl_py._engine._product cimport Views, locate_batch
from acl_py.runtime cimport _posix as posix
from acl_py.runtime cimport _ring as ring
from acl_py.runtime._crew cimport crew_fail, crew_run, crew_stopped
from acl_py.runtime._gate cimport POLL_MILLISECONDS
from acl_py.runtime._integers cimport ceil_div, share_start
from acl_py.runtime._memory cimport pool_return, pool_take
from acl_py.runtime._status cimport NO_MEMORY, OK, TIMED_OUT, Status


cdef enum:
    TALLY_BYTES = 64

# A tally counts one user's panels of rows for one block: those unclaimed in the high half, and in the low half
# those that others took.
cdef int64_t ONE_CLAIM = <int64_t>1 << 32

cdef struct Run:
    const Product* product
    const Plan* plan
    Plan helping_plan  # for a single panel of someone else's rows
    Crew* crew
    ring.Ring ring
    Py_ssize_t sweeps, col_blocks, blocks
    char* buffers
    char* tallies      # NULL: every user does just its own rows
    char* scratch
    int64_t* trace

cdef struct User:
    Supply supply  # first, so that a Supply* is also the User*
    Run* run
    int thread_id
    int64_t block
    Worker helper

cdef struct HeldBlock:
    Supply supply
    const char* block


cdef inline char* _buffer_of(const Run* run, int64_t block) noexcept nogil:
    return run.buffers + block % RING_BUFFERS * run.plan.b_size


cdef inline int64_t* _tally_of(const Run* run, int64_t block, int64_t owner) noexcept nogil:
    return <int64_t*>(run.tallies + (block % RING_BUFFERS * run.ring.users + owner) * TALLY_BYTES)


cdef Region _rows_of(const Run* run, Py_ssize_t sweep, int64_t owner) noexcept nogil:
    """Sweeps are counted on across batches."""
    cdef Py_ssize_t m = run.product.m, height = run.plan.method.mr, panels = ceil_div(m, height)
    cdef Py_ssize_t shares = run.sweeps * run.ring.users, share = sweep % run.sweeps * run.ring.users + owner
    cdef Py_ssize_t first = min(m, height * share_start(panels, share, shares))
    return Region(first, min(m, height * share_start(panels, share + 1, shares)) - first, 0, run.product.n)


cdef void _reshape(const User* user, int64_t block) noexcept nogil:
    cdef Run* run = user.run
    cdef const Plan* plan = run.plan
    cdef Py_ssize_t col = block // plan.depth_blocks % run.col_blocks * plan.cols
    cdef int64_t entry, owner
    cdef Views views
    locate_batch(run.product, block // plan.depth_blocks // run.col_blocks // run.sweeps, &views)
    reshape_block(run.product, plan, &views, col, min(plan.cols, run.product.n - col),
                  block % plan.depth_blocks * plan.depth, _buffer_of(run, block))
    for owner in range(run.ring.users if run.tallies else 0):
        posix.store(_tally_of(run, block, owner),
                    ONE_CLAIM * ceil_div(_rows_of(run, block // run.col_blocks, owner).rows, plan.method.mr))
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


cdef bint _claim_panel(Supply* supply) noexcept nogil:
    cdef User* user = <User*>supply
    if not user.run.tallies:
        return True
    return posix.fetch_add(_tally_of(user.run, user.block, user.thread_id), -ONE_CLAIM) >= ONE_CLAIM


cdef const char* _take_held(Supply* supply) noexcept nogil:
    return (<HeldBlock*>supply).block


cdef bint _claim_held(Supply* supply) noexcept nogil:
    return True


cdef void _keep_held(Supply* supply) noexcept nogil:
    pass


cdef void _help_others(User* user) noexcept nogil:
    cdef const Run* run = user.run
    cdef HeldBlock held = HeldBlock(Supply(_take_held, _claim_held, _keep_held), _buffer_of(run, user.block))
    cdef Py_ssize_t sweep = user.block // run.col_blocks, col = user.block % run.col_blocks * run.plan.cols
    cdef Py_ssize_t height = run.plan.method.mr, row
    cdef int64_t other, owner, tally
    cdef Region rows
    cdef Views views
    locate_batch(run.product, sweep // run.sweeps, &views)
    user.helper.supply = &held.supply
    for other in range(1, run.ring.users):
        owner = (user.thread_id + other) % run.ring.users
        while posix.load(_tally_of(run, user.block, owner)) >= ONE_CLAIM:
            tally = posix.fetch_add(_tally_of(run, user.block, owner), 1 - ONE_CLAIM)
            if tally >= ONE_CLAIM:
                rows = _rows_of(run, sweep, owner)
                row = height * (ceil_div(rows.rows, height) - 1 - tally % ONE_CLAIM)
                multiply_region(&user.helper, &views, Region(rows.first_row + row, min(height, rows.rows - row), col,
                                                             min(run.plan.cols, rows.cols - col)))
    user.helper.supply = NULL


cdef void _give_back(Supply* supply) noexcept nogil:
    cdef User* user = <User*>supply
    if user.run.tallies:
        _help_others(user)
    ring.ring_mark_unused(&user.run.ring, user.block)
    user.block += 1


cdef void _work(void* argument, int thread_id) noexcept nogil:
    cdef Run* run = <Run*>argument
    cdef const Product* product = run.product
    cdef char* scratch = run.scratch + thread_id * (run.plan.scratch_size + run.helping_plan.scratch_size)
    cdef Worker worker = new_worker(product, run.plan, run.crew, thread_id, scratch)
    cdef User user = User(Supply(_take, _claim_panel, _give_back), run, thread_id, 0,
                          new_worker(product, &run.helping_plan, run.crew, thread_id, scratch + run.plan.scratch_size))
    cdef Py_ssize_t sweep
    cdef Views views
    worker.supply = &user.supply
    for sweep in range(product.batches * run.sweeps):
        locate_batch(product, sweep // run.sweeps, &views)
        multiply_region(&worker, &views, _rows_of(run, sweep, thread_id))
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
    run.helping_plan = plan[0]
    run.helping_plan.rows = plan.method.mr
    plan_scratch(&run.helping_plan, product, False)
    cdef Py_ssize_t shared = RING_BUFFERS * (plan.b_size + users * TALLY_BYTES)
    run.buffers = pool_take(pool, shared + users * (plan.scratch_size + run.helping_plan.scratch_size))
    if not run.buffers:
        crew_fail(crew, NO_MEMORY)
        return
    run.tallies = run.buffers + RING_BUFFERS * plan.b_size if plan.depth_blocks == 1 and users > 1 else NULL
    run.scratch = run.buffers + shared
    ring.ring_init(&run.ring, slots, users, RING_BUFFERS)
    crew_run(crew, users, _work, &run)
    ring.ring_destroy(&run.ring)
    pool_return(pool, run.buffers)
