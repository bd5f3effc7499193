from libc.stdint cimport int64_t

from acl_py.runtime._gate cimport Gate


cdef enum:
    MAX_SEATS = 4096

ctypedef void (*Task)(void* context, int thread_id) noexcept nogil

# Where one thread waits for tasks.
cdef struct Seat:
    int64_t state
    Gate gate
    char[104] padding  # Each thread spins on cache lines of its own.

cdef struct Team:
    Team* next
    int size         # Its threads, with the caller.
    int asked        # The size that it last tried to grow to.
    double retry_at  # When a team that is short of threads may ask the system for them again.
    int hired        # The threads that the present caller may use, or 0 while the team is idle.
    bint is_lost     # Its threads stayed behind in a fork.
    Seat* seats
    char* queues     # Memory for Queues, for all of its threads.

    # The present task.
    Task task
    void* context
    int threads
    bint needs_all   # If not, a thread that has not woken when the work runs out is excused.
    int64_t running  # The seats that have been given the task, and have neither finished nor been excused.
    Gate caller_gate

cdef Team* team_acquire(int wanted) noexcept nogil
cdef void team_release(Team* team) noexcept nogil
cdef void team_start(Team* team, int threads, bint needs_all, Task task, void* context) noexcept nogil
cdef bint team_finish(Team* team, double seconds) noexcept nogil

cdef int usable_cpus() noexcept nogil
cdef int openmp_max_threads() noexcept nogil
cdef int openmp_thread_limit() noexcept nogil
cdef bint openmp_is_built() noexcept nogil
