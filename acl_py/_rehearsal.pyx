"""Times each piece of a threaded call on one core, so that bench/scaling.py can replay it for many cores."""

from libc.stdint cimport int64_t
from libc.stdlib cimport calloc

from acl_py._engine cimport _observer
from acl_py._engine._observer cimport ENDS_CLAIM, ENDS_RESHAPING, RingStep
from acl_py._engine._plan cimport RING, Plan
from acl_py._engine._product cimport Product
cimport acl_py.runtime._atomics as atomics
from acl_py.runtime cimport _crew
from acl_py.runtime._crew cimport ItemTask
from acl_py.runtime._integers cimport share_start
from acl_py.runtime._system cimport now


cdef enum:
    MOST_STEPS = 1 << 20

cdef struct Step:
    double moment
    RingStep kind
    int64_t block
    Py_ssize_t claim
    int thread_id

cdef list _passes = []
cdef bint _is_cold, _is_dry, _skips_items
cdef double _last_left  # When the caller last went back to work that it does alone.
cdef Step* _steps = NULL
cdef int64_t _step_count


cdef dict _begin_pass(str kind, int threads):
    cdef double alone_before = now() - _last_left
    record = {"kind": kind, "threads": threads, "alone_before": alone_before}
    _passes.append(record)
    return record


cdef void _time_items(int threads, Py_ssize_t items, ItemTask task, void* context) noexcept with gil:
    """Each item is done under the name of the thread whose queue it is in. If the call is to be cold, it is done under
    another name than the item before it, and so finds nothing prepared, like one that is taken from another's queue."""
    global _last_left
    cdef Py_ssize_t item
    cdef double start
    cdef int owner
    record = _begin_pass("shared", threads)
    record["seconds"] = seconds = []
    if not _skips_items:
        for owner in range(threads):
            for item in range(share_start(items, owner, threads), share_start(items, owner + 1, threads)):
                start = now()
                task(context, item, (owner + item) % threads if _is_cold else owner)
                seconds.append(now() - start)
    _last_left = now()


cdef bint _note_plan(const Product* product, const Plan* plan) noexcept nogil:
    global _skips_items, _last_left
    _skips_items = _is_dry and not product.sink  # What follows a sink depends on what it was given.
    if plan.route != RING:
        return True
    with gil:
        _begin_pass("ring", plan.threads).update(plan.ring, block_bytes=plan.b_size, reshapings={}, claims={})
    _last_left = now()
    return not _skips_items


cdef void _time_ring_step(RingStep step, int64_t block, Py_ssize_t claim, int thread_id) noexcept nogil:
    """A ring needs real threads. If they take turns on one core, a few of the steps include another thread's turn."""
    cdef double moment = now()
    cdef int64_t index = atomics.fetch_add(&_step_count, 1)
    if index < MOST_STEPS:
        _steps[index] = Step(moment, step, block, claim, thread_id)


cdef int _collect_ring_steps(dict record) except -1:
    cdef Step step
    if _step_count > MOST_STEPS:
        raise ValueError(f"the ring took more than {MOST_STEPS} steps")
    began = {}
    for step in _steps[:_step_count]:
        ring = step.thread_id % record["count"]
        if step.kind == ENDS_RESHAPING:
            record["reshapings"][ring, step.block] = step.moment - began[step.thread_id]
        elif step.kind == ENDS_CLAIM:
            record["claims"][ring, step.block, step.claim] = step.moment - began[step.thread_id]
        else:
            began[step.thread_id] = step.moment
    return 0


def rehearse(call, *, bint is_cold=False, bint is_dry=False):
    """Make the call. Return its result, a dict for each threaded pass, and the seconds after the last of them.

    A dry call leaves out a product's parts, and so has no result to speak of. It shows the time that the caller takes
    alone, without all the threads' data having gone through its one cache.
    """
    global _is_cold, _is_dry, _skips_items, _last_left, _step_count, _steps
    cdef _observer.Observer observer
    observer.planned = _note_plan
    observer.ring_step = _time_ring_step
    _steps = _steps if _steps else <Step*>calloc(MOST_STEPS, sizeof(Step))
    if not _steps:
        raise MemoryError
    _passes.clear()
    _is_cold = is_cold
    _is_dry = is_dry
    _skips_items = is_dry
    _step_count = 0
    _observer.observer = &observer
    _crew.share_stand_in = _time_items
    try:
        _last_left = now()
        result = call()
        alone_after = now() - _last_left
    finally:
        _observer.observer = NULL
        _crew.share_stand_in = NULL
    if _step_count:
        _collect_ring_steps(_passes[-1])
        alone_after = 0  # It cannot be told apart from the ring's threads taking their turns to leave.
    return result, list(_passes), alone_after
