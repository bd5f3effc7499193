from libc.stdint cimport int64_t

from acl_py.runtime._gate cimport Gate
from acl_py.runtime._system cimport Cpus, Thread


ctypedef void (*Task)(void* context, int thread_id) noexcept nogil

cdef struct Seat:
    int64_t state
    Gate gate
    char[64] _apart  # the counters below change while the seat's thread watches `state`
    int64_t next_item, end_item
    char[64] _apart_from_next

cdef struct Team:
    Team* next
    Thread leader
    Cpus cpus
    int asked
    int obtained      # of those, the threads that the system had to give
    double retry_at   # when to ask it for the rest again
    int hired         # threads lent to the present caller; 0 when idle
    bint is_borrowed  # its threads are the host's, for one call at a time
    bint is_lost      # its threads stayed behind in a fork
    int64_t size      # threads that OpenMP granted
    int64_t running
    Gate caller_gate
    Task task
    void* context
    Seat* seats

cdef Team* team_acquire(int wanted) noexcept nogil
cdef void team_release(Team* team) noexcept nogil
cdef void team_start(Team* team, int threads, Task task, void* context) noexcept nogil
cdef void team_excuse_latecomers(Team* team, int threads) noexcept nogil
cdef bint team_finish(Team* team, double seconds) noexcept nogil

cdef int usable_cpus() noexcept nogil
cdef int openmp_max_threads() noexcept nogil
cdef int openmp_thread_limit() noexcept nogil
cdef bint openmp_is_built() noexcept nogil
