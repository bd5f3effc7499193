"""The interleaved GEMM: each thread owns rows of A, and they reshape B's blocks for each other.

Blocks are numbered in the order in which every thread walks them: K, within N, within sweeps,
within batches. A sweep is as many rows as the threads' scratch holds; most products are one sweep.

Cores are not always equally fast. Where a block spans all of K, a thread that has done its own rows of it
goes on to the others', from their far end.
"""

from libc.stdint cimport int64_t

from acl_py._engine._nest cimport multiply_blocks, reshape_block
from acl_py._engine._observer cimport observer
from acl_py._engine._plan cimport COLS, ROWS, TALLY_BYTES, strip_height, strips_in
from acl_py._engine._product cimport Views, locate_batch
from acl_py._engine._worker cimport Supply, go_to_batch, worker_init
cimport acl_py.runtime._atomics as atomics
cimport acl_py.runtime._ring as ring
from acl_py.runtime._crew cimport Crew, crew_stopped
from acl_py.runtime._gate cimport POLL_MILLISECONDS
from acl_py.runtime._integers cimport ceil_div
from acl_py.runtime._status cimport OK, TIMED_OUT, Status
from acl_py.runtime._window cimport Span, split_span


# A tally counts one user's strips of rows for one block: those unclaimed in the high half, and in the low half
# those that others took.
cdef int64_t ONE_CLAIM = <int64_t>1 << 32

cdef struct User:
    Supply supply  # first, so that a Supply* is also the User*
    RingRun* run
    Crew* crew
    int thread_id
    int64_t block
    Worker helper

cdef struct HeldBlock:
    Supply supply
    const char* block


cdef inline char* _buffer_of(const RingRun* run, int64_t block) noexcept nogil:
    return run.buffers + block % RING_BUFFERS * run.plan.b_size


cdef inline int64_t* _tally_of(const RingRun* run, int64_t block, int64_t owner) noexcept nogil:
    return <int64_t*>(run.tallies + (block % RING_BUFFERS * run.ring.users + owner) * TALLY_BYTES)


cdef Span _rows_of(const RingRun* run, Py_ssize_t sweep, int64_t owner) noexcept nogil:
    """Within the owner's part of the window. Sweeps are counted on across batches."""
    cdef Span own = split_span(run.plan.window.spans[<int>ROWS], owner, run.ring.users)
    return split_span(own, sweep % run.sweeps, run.sweeps)


cdef void _reshape(const User* user, int64_t block) noexcept nogil:
    cdef RingRun* run = user.run
    cdef const Plan* plan = run.plan
    cdef Py_ssize_t col = block // plan.depth_blocks % run.col_blocks * plan.cols
    cdef int64_t owner
    cdef Span rows
    cdef Views views
    locate_batch(run.product, block // plan.depth_blocks // run.col_blocks // run.sweeps, &views)
    reshape_block(run.product, plan, &views, col, min(plan.cols, run.product.n - col),
                  block % plan.depth_blocks * plan.depth, _buffer_of(run, block))
    for owner in range(run.ring.users if run.tallies else 0):
        rows = _rows_of(run, block // run.col_blocks, owner)
        atomics.store(_tally_of(run, block, owner), ONE_CLAIM * strips_in(plan, rows.end - rows.start))
    if observer:
        observer.reshaped(block, user.thread_id)
    ring.ring_mark_reshaped(&run.ring, block)


cdef const char* _take(Supply* supply) noexcept nogil:
    cdef User* user = <User*>supply
    cdef RingRun* run = user.run
    cdef double patience = 0.5e-3 * POLL_MILLISECONDS
    cdef Status status = TIMED_OUT
    cdef bint won = False
    cdef int64_t ahead
    while status == TIMED_OUT and not crew_stopped(user.crew, user.thread_id):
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
    while status == TIMED_OUT and not crew_stopped(user.crew, user.thread_id):
        status = ring.ring_wait(&run.ring, user.block, patience)
    return _buffer_of(run, user.block) if status == OK else NULL


cdef bint _claim_strip(Supply* supply) noexcept nogil:
    cdef User* user = <User*>supply
    if not user.run.tallies:
        return True
    return atomics.fetch_add(_tally_of(user.run, user.block, user.thread_id), -ONE_CLAIM) >= ONE_CLAIM


cdef const char* _take_held(Supply* supply) noexcept nogil:
    return (<HeldBlock*>supply).block


cdef bint _claim_held(Supply* supply) noexcept nogil:
    return True


cdef void _keep_held(Supply* supply) noexcept nogil:
    pass


cdef void _help_others(User* user) noexcept nogil:
    cdef const RingRun* run = user.run
    cdef HeldBlock held = HeldBlock(Supply(_take_held, _claim_held, _keep_held), _buffer_of(run, user.block))
    cdef Py_ssize_t sweep = user.block // run.col_blocks, col = user.block % run.col_blocks * run.plan.cols
    cdef int64_t other, owner, tally
    cdef Span cols = Span(col, min(col + run.plan.cols, run.product.n), 1), rows
    go_to_batch(&user.helper, sweep // run.sweeps)
    user.helper.supply = &held.supply
    for other in range(1, run.ring.users):
        owner = (user.thread_id + other) % run.ring.users
        while atomics.load(_tally_of(run, user.block, owner)) >= ONE_CLAIM:
            tally = atomics.fetch_add(_tally_of(run, user.block, owner), 1 - ONE_CLAIM)
            if tally >= ONE_CLAIM:
                rows = _rows_of(run, sweep, owner)
                rows.start += run.plan.strip_rows * (strips_in(run.plan, rows.end - rows.start) - 1 - tally % ONE_CLAIM)
                rows.end = rows.start + strip_height(run.plan, rows.end - rows.start)
                multiply_blocks(&user.helper, cols, rows)
    user.helper.supply = NULL


cdef void _give_back(Supply* supply) noexcept nogil:
    cdef User* user = <User*>supply
    if user.run.tallies:
        _help_others(user)
    ring.ring_mark_unused(&user.run.ring, user.block)
    user.block += 1


cdef void work_on_ring(RingRun* run, Worker* worker, const Extent* window) noexcept nogil:
    """Do this thread's part of the plan's window. Every thread of the plan must be doing its own."""
    cdef Py_ssize_t sweep
    cdef User user
    user.supply, user.run, user.block = Supply(_take, _claim_strip, _give_back), run, 0
    user.crew, user.thread_id = worker.crew, worker.thread_id
    worker_init(&user.helper, run.product, run.plan, &run.plan.helping_scratch, worker.scratch + worker.layout.size,
                worker.crew, worker.thread_id)
    worker.supply = &user.supply
    for sweep in range(run.product.batches * run.sweeps):
        go_to_batch(worker, sweep // run.sweeps)
        if not multiply_blocks(worker, window.spans[<int>COLS],
                               split_span(window.spans[<int>ROWS], sweep % run.sweeps, run.sweeps)):
            ring.ring_abort(&run.ring)
            return


cdef void ring_run_init(RingRun* run, const Product* product, const Plan* plan, char* shared) noexcept nogil:
    cdef Span most_rows = split_span(plan.window.spans[<int>ROWS], 0, plan.threads)
    run.product, run.plan, run.buffers = product, plan, shared
    run.sweeps, run.col_blocks = ceil_div(most_rows.end, plan.rows), ceil_div(product.n, plan.cols)
    run.blocks = product.batches * run.sweeps * run.col_blocks * plan.depth_blocks
    run.tallies = shared + RING_BUFFERS * plan.b_size if plan.depth_blocks == 1 and plan.threads > 1 else NULL
    ring.ring_init(&run.ring, run.slots, plan.threads, RING_BUFFERS)
