# Waiting for a condition on atomics: spin, then yield the core, then sleep.
from libc.stdint cimport int32_t, int64_t

cimport acl_py.runtime._atomics as atomics
cimport acl_py.runtime._system as system


ctypedef bint (*Condition)(void* argument) noexcept nogil

cdef struct Gate:  # Zeroed memory is a new gate.
    int64_t sleepers
    int32_t wakings

cdef enum:
    FOREVER = -1
    SPINS = 128
    YIELD_MICROSECONDS = 500  # This bridges the gap between the calls of a Python loop.
    POLL_MILLISECONDS = 50    # Looks at Ctrl-C are this far apart, because each takes the GIL.


cdef inline Gate new_gate() noexcept nogil:
    return Gate(0, 0)


cdef inline void gate_wake(Gate* gate) noexcept nogil:
    """Call after changing what a condition reads. A waiter counts itself before its last look, so
    either it sees the change or this sees it."""
    if atomics.load(&gate.sleepers):
        atomics.fetch_add32(&gate.wakings, 1)
        system.wake_all(&gate.wakings)


cdef inline bint gate_wait(Gate* gate, Condition ready, void* argument, double seconds) noexcept nogil:
    """Return whether `ready` came true within `seconds`, which may be FOREVER."""
    cdef int32_t wakings
    cdef double left
    cdef bint came_true
    cdef int _spin
    for _spin in range(SPINS):
        if ready(argument):
            return True
        atomics.relax()
    if seconds == 0:
        return False

    # Yielding lets another library's worker have this core at once.
    cdef double sleep_at = system.now() + 1e-6 * YIELD_MICROSECONDS
    while system.now() < sleep_at:
        if ready(argument):
            return True
        system.yield_cpu()

    atomics.fetch_add(&gate.sleepers, 1)
    while True:
        wakings = atomics.load32(&gate.wakings)
        came_true = ready(argument)
        left = seconds if seconds < 0 else max(0.0, sleep_at + seconds - system.now())
        if came_true or left == 0:
            atomics.fetch_add(&gate.sleepers, -1)
            return came_true
        system.sleep_on(&gate.wakings, wakings, left)
