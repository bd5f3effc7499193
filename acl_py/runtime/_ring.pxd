# The buffer manager's protocol: a ring of slots that serve blocks strictly in turn.
#
# A slot is one counter, and every event adds 1 to it. Each block takes users + 2 steps:
#
#     free --lock--> reshaping --mark--> ready --unused--> ... --last unused--> free for the next block
#
# so the counter alone says which block the slot serves and how far it has got.
from libc.stdint cimport int64_t

cimport acl_py.runtime._atomics as atomics
from acl_py.runtime._atomics cimport Counter
from acl_py.runtime._gate cimport Gate, gate_wait, gate_wake, new_gate
from acl_py.runtime._status cimport ABORTED, OK, OUT_OF_TURN, TIMED_OUT, Status


cdef enum:
    RING_FREE = 0
    RING_RESHAPING = 1
    RING_READY = 2
    RING_MAX_COUNT = 1 << 16  # of users, and of buffers
    RING_INDEX_BITS = 46      # With that many users, the counters still fit.

cdef struct Ring:
    Counter* slots
    int64_t users, buffers, aborted
    Gate gate

# What a thread waits for: that block `index` has got as far as `step`.
cdef struct RingGoal:
    Ring* ring
    int64_t index, step


cdef inline void ring_reset(Ring* ring) noexcept nogil:
    cdef int64_t slot
    for slot in range(ring.buffers):
        atomics.store(&ring.slots[slot].value, 0)
    atomics.store(&ring.aborted, False)


cdef inline void ring_init(Ring* ring, Counter* slots, int64_t users, int64_t buffers) noexcept nogil:
    ring.slots = slots
    ring.users = users
    ring.buffers = buffers
    ring.gate = new_gate()
    ring_reset(ring)


cdef inline void ring_abort(Ring* ring) noexcept nogil:
    atomics.store(&ring.aborted, True)
    gate_wake(&ring.gate)


cdef inline int64_t* _counter_of(const Ring* ring, int64_t index) noexcept nogil:
    return &ring.slots[index % ring.buffers].value


cdef inline int64_t _origin(const Ring* ring, int64_t index) noexcept nogil:
    """What the counter reads when the slot becomes free for block `index`."""
    return index // ring.buffers * (ring.users + RING_READY)


cdef inline int64_t _step(const Ring* ring, int64_t index) noexcept nogil:
    """How far block `index` has got. This is negative before its turn."""
    return atomics.load(_counter_of(ring, index)) - _origin(ring, index)


cdef inline bint _advance(Ring* ring, int64_t index, int64_t step) noexcept nogil:
    """Move block `index` on from `step`. Returns False if it is not there, as when another thread came first."""
    cdef int64_t expected = _origin(ring, index) + step
    return atomics.replace(_counter_of(ring, index), expected, expected + 1)


cdef inline bint _reached(void* argument) noexcept nogil:
    cdef RingGoal* goal = <RingGoal*>argument
    return _step(goal.ring, goal.index) >= goal.step or atomics.load(&goal.ring.aborted)


cdef inline Status _await(Ring* ring, int64_t index, int64_t step, double seconds) noexcept nogil:
    cdef RingGoal goal = RingGoal(ring, index, step)
    if not gate_wait(&ring.gate, _reached, &goal, seconds):
        return TIMED_OUT
    return ABORTED if atomics.load(&ring.aborted) else OK


cdef inline bint ring_try_lock(Ring* ring, int64_t index) noexcept nogil:
    return not atomics.load(&ring.aborted) and _advance(ring, index, RING_FREE)


cdef inline Status ring_lock(Ring* ring, int64_t index, double seconds, bint* won) noexcept nogil:
    """Wait for the block's turn. The one thread that then wins the lock must reshape it."""
    cdef Status status = _await(ring, index, RING_FREE, seconds)
    won[0] = status == OK and _advance(ring, index, RING_FREE)
    return status


cdef inline Status ring_mark_reshaped(Ring* ring, int64_t index) noexcept nogil:
    if not _advance(ring, index, RING_RESHAPING):
        return OUT_OF_TURN
    gate_wake(&ring.gate)
    return OK


cdef inline Status ring_wait(Ring* ring, int64_t index, double seconds) noexcept nogil:
    """Wait until the block has been reshaped."""
    cdef Status status = _await(ring, index, RING_READY, seconds)
    if status == OK and _step(ring, index) >= RING_READY + ring.users:
        return OUT_OF_TURN
    return status


cdef inline Status ring_mark_unused(Ring* ring, int64_t index) noexcept nogil:
    cdef int64_t step = _step(ring, index)
    while RING_READY <= step < RING_READY + ring.users:
        if _advance(ring, index, step):
            if step + 1 == RING_READY + ring.users:
                gate_wake(&ring.gate)
            return OK
        step = _step(ring, index)
    return OUT_OF_TURN
