# Waiting for a condition on atomics: spin, then yield the core, then sleep.
from libc.stdint cimport int64_t
from posix.time cimport CLOCK_MONOTONIC, CLOCK_REALTIME, clock_gettime, timespec

from acl_py.runtime cimport _posix as posix


ctypedef bint (*Condition)(void* argument) noexcept nogil

cdef struct Gate:
    int64_t sleepers
    posix.pthread_mutex_t mutex
    posix.pthread_cond_t changed

cdef enum:
    FOREVER = -1
    SPINS = 128
    YIELD_MICROSECONDS = 500  # long enough to bridge the gap between calls in a Python loop
    POLL_MILLISECONDS = 50    # between looks at Ctrl-C, each of which takes the GIL


cdef inline double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef inline void gate_init(Gate* gate) noexcept nogil:
    gate.sleepers = 0
    posix.pthread_mutex_init(&gate.mutex, NULL)
    posix.pthread_cond_init(&gate.changed, NULL)


cdef inline void gate_destroy(Gate* gate) noexcept nogil:
    posix.pthread_cond_destroy(&gate.changed)
    posix.pthread_mutex_destroy(&gate.mutex)


cdef inline void gate_wake(Gate* gate) noexcept nogil:
    """Call after changing what a condition reads. A waiter counts itself before its last look, so
    either it sees the change or this sees it."""
    if posix.load(&gate.sleepers):
        posix.pthread_mutex_lock(&gate.mutex)
        posix.pthread_mutex_unlock(&gate.mutex)
        posix.pthread_cond_broadcast(&gate.changed)


cdef inline bint gate_wait(Gate* gate, Condition ready, void* argument, double seconds) noexcept nogil:
    """Return whether `ready` came true within `seconds`, which may be FOREVER."""
    cdef timespec deadline
    cdef int64_t nanoseconds
    cdef bint late = False
    cdef int _spin
    for _spin in range(SPINS):
        if ready(argument):
            return True
        posix.relax()
    if seconds == 0:
        return False

    # Yielding lets another library's worker have this core at once.
    cdef double sleep_at = now() + 1e-6 * YIELD_MICROSECONDS
    while now() < sleep_at:
        if ready(argument):
            return True
        posix.sched_yield()

    clock_gettime(CLOCK_REALTIME, &deadline)
    nanoseconds = deadline.tv_nsec + <int64_t>(1e9 * max(seconds, 0))
    deadline.tv_sec += nanoseconds // 1000000000
    deadline.tv_nsec = nanoseconds % 1000000000
    posix.pthread_mutex_lock(&gate.mutex)
    posix.fetch_add(&gate.sleepers, 1)
    while not late and not ready(argument):
        if seconds < 0:
            posix.pthread_cond_wait(&gate.changed, &gate.mutex)
        else:
            late = posix.pthread_cond_timedwait(&gate.changed, &gate.mutex, &deadline) != 0
    posix.fetch_add(&gate.sleepers, -1)
    posix.pthread_mutex_unlock(&gate.mutex)
    return not late or ready(argument)
