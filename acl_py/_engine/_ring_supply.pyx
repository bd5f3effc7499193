"""The interleaved GEMM, in which the users of a ring reshape B's blocks for each other.

Every user walks the same blocks in the same order, and they are numbered in that order: K, within columns, within rows,
within batches. The users share out the rows of each block as claims. A thread gets the same claims in every block,
unless another is slow, so its rows of A stay in its cache.

Cores are not always equally fast, and a thread that has done its own claims takes over the others'. That is why the
rows' panels and sums are in shared scratch, and why a claim waits until the same rows are done for the block before.
"""

from libc.string cimport memset

from acl_py._engine._nest cimport multiply_blocks
from acl_py._engine._observer cimport BEGINS_CLAIM, BEGINS_RESHAPING, ENDS_CLAIM, ENDS_RESHAPING, RingStep, observer
from acl_py._engine._operands cimport reshape_block
from acl_py._engine._product cimport Product, Views, locate_batch
from acl_py._engine._worker cimport Supply, go_to_batch
cimport acl_py.runtime._atomics as atomics
cimport acl_py.runtime._ring as ring
from acl_py.runtime._crew cimport crew_stopped
from acl_py.runtime._gate cimport FOREVER, POLL_MILLISECONDS, gate_wait, gate_wake, new_gate
from acl_py.runtime._queues cimport NO_ITEM, Queues, Taker, queues_at, queues_fill, queues_take
from acl_py.runtime._status cimport OK, TIMED_OUT, Status


cdef struct User:
    Supply supply  # This comes first, so that a Supply* is also the User*.
    Worker* worker
    const Plan* plan
    RingState* state
    int64_t* progress

    # The ring's share of the product.
    Span cols
    int64_t col_blocks, blocks_per_batch, blocks

    # What this user has in hand.
    int64_t block
    Queues claims
    Taker taker
    Py_ssize_t claim


cdef inline Counter* _slots_of(RingState* state) noexcept nogil:
    return <Counter*>(state + 1)


cdef inline char* _queues_of_buffer(RingState* state, const Plan* plan, Py_ssize_t buffer) noexcept nogil:
    return <char*>(_slots_of(state) + plan.ring.buffers) + buffer * queues_size(plan.ring.users)


cdef inline int64_t* _progress_of(RingState* state, const Plan* plan) noexcept nogil:
    return <int64_t*>_queues_of_buffer(state, plan, plan.ring.buffers)


cdef inline Queues _claims_on(const User* user, int64_t block) noexcept nogil:
    cdef const Plan* plan = user.plan
    cdef char* memory = _queues_of_buffer(user.state, plan, block % plan.ring.buffers)
    return queues_at(memory, count_claims(plan), plan.ring.users)


cdef inline char* _buffer_of(const User* user, int64_t block) noexcept nogil:
    return user.worker.memory.packed_b + block % user.plan.ring.buffers * user.plan.b_size


cdef inline void _tell_observer(const User* user, RingStep step, int64_t block) noexcept nogil:
    if observer:
        observer.ring_step(step, block, user.claim, user.worker.thread_id)


cdef inline bint _is_stopped(const User* user) noexcept nogil:
    return crew_stopped(user.worker.crew, user.worker.thread_id)


cdef void _reshape(const User* user, int64_t block) noexcept nogil:
    """The user has locked this block."""
    cdef const Product* product = user.worker.product
    cdef const Plan* plan = user.plan
    cdef Py_ssize_t first_col = user.cols.start + block // plan.depth_blocks % user.col_blocks * plan.cols
    cdef Py_ssize_t first_depth = block % plan.depth_blocks * plan.depth
    cdef Queues claims = _claims_on(user, block)
    cdef Views views
    _tell_observer(user, BEGINS_RESHAPING, block)
    locate_batch(product, block // user.blocks_per_batch, &views)
    reshape_block(plan, &views, first_col, min(plan.cols, user.cols.end - first_col), first_depth,
                  min(plan.depth, product.k - first_depth), _buffer_of(user, block))
    queues_fill(&claims)
    _tell_observer(user, ENDS_RESHAPING, block)
    ring.ring_mark_reshaped(&user.state.ring, block)


cdef void _reshape_a_later_block(const User* user) noexcept nogil:
    """Only if one's buffer is free. Waiting for a buffer here would deadlock."""
    cdef int64_t later
    for later in range(user.block + 1, min(user.block + user.plan.ring.buffers, user.blocks)):
        if ring.ring_try_lock(&user.state.ring, later):
            _reshape(user, later)
            return


cdef const char* _take(Supply* supply) noexcept nogil:
    cdef User* user = <User*>supply
    cdef double patience = 0.5e-3 * POLL_MILLISECONDS
    cdef Status status = TIMED_OUT
    cdef bint won = False
    while status == TIMED_OUT and not _is_stopped(user):
        status = ring.ring_lock(&user.state.ring, user.block, patience, &won)
    if status != OK:
        return NULL
    if won:
        _reshape(user, user.block)
    else:
        _reshape_a_later_block(user)
    status = TIMED_OUT
    while status == TIMED_OUT and not _is_stopped(user):
        status = ring.ring_wait(&user.state.ring, user.block, patience)
    if status != OK:
        return NULL
    user.claims = _claims_on(user, user.block)
    user.taker.distance = 0
    return _buffer_of(user, user.block)


cdef bint _claim_is_ready(void* argument) noexcept nogil:
    cdef const User* user = <User*>argument
    return atomics.load(user.progress + user.claim) == user.block or atomics.load(&user.state.ring.aborted)


cdef bint _claim(Supply* supply, Py_ssize_t* row) noexcept nogil:
    cdef User* user = <User*>supply
    user.claim = queues_take(&user.claims, &user.taker)
    if user.claim == NO_ITEM:
        return False
    # Nobody leaves a block until all its rows are claimed, so this waits at most for one claim to be done.
    gate_wait(&user.state.progress_gate, _claim_is_ready, user, FOREVER)
    row[0] = user.claim * user.plan.ring.claim_rows
    _tell_observer(user, BEGINS_CLAIM, user.block)
    return not atomics.load(&user.state.ring.aborted)


cdef void _finish_claim(Supply* supply) noexcept nogil:
    cdef User* user = <User*>supply
    _tell_observer(user, ENDS_CLAIM, user.block)
    atomics.store(user.progress + user.claim, user.block + 1)
    gate_wake(&user.state.progress_gate)


cdef void _give_back(Supply* supply) noexcept nogil:
    cdef User* user = <User*>supply
    ring.ring_mark_unused(&user.state.ring, user.block)
    user.block += 1


cdef void work_on_ring(Worker* worker, char* shared, Span cols) noexcept nogil:
    """Take part in the ring that has this scratch and these columns. All of its users must be doing the same."""
    cdef const Product* product = worker.product
    cdef const Plan* plan = worker.plan
    cdef Py_ssize_t batch
    cdef User user
    user.supply = Supply(_take, _claim, _finish_claim, _give_back)
    user.worker = worker
    user.plan = plan
    user.state = <RingState*>(shared + plan.scratch.ring_state.offset)
    user.progress = _progress_of(user.state, plan)
    user.cols = cols
    user.col_blocks = ceil_div(cols.end - cols.start, plan.cols)
    user.blocks_per_batch = ceil_div(product.m, plan.rows) * user.col_blocks * plan.depth_blocks
    user.blocks = product.batches * user.blocks_per_batch
    user.block = 0
    user.claim = NO_ITEM
    user.taker.thread = worker.thread_id // plan.ring.count
    worker.supply = &user.supply
    for batch in range(product.batches):
        go_to_batch(worker, batch)
        if not multiply_blocks(worker, cols, Span(0, product.m, 1)):
            ring.ring_abort(&user.state.ring)
            gate_wake(&user.state.progress_gate)
            break
    worker.supply = NULL


cdef void ring_state_init(const Plan* plan, char* shared) noexcept nogil:
    cdef RingState* state = <RingState*>(shared + plan.scratch.ring_state.offset)
    ring.ring_init(&state.ring, _slots_of(state), plan.ring.users, plan.ring.buffers)
    state.progress_gate = new_gate()
    memset(_progress_of(state, plan), 0, count_claims(plan) * sizeof(int64_t))
