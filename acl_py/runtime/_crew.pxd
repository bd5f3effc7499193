from libc.stdint cimport int64_t, uint64_t

from acl_py.runtime._status cimport Status
from acl_py.runtime._team cimport Task, Team


ctypedef void (*ItemTask)(void* context, Py_ssize_t item, int thread_id) noexcept nogil

cdef struct Crew:
    Team* team  # NULL if the caller works alone
    int size
    bint polls_signals
    double next_poll
    int64_t status  # the first failure, or OK
    uint64_t callers_float_mode

# Only for benchmarks. If it is set, crew_share leaves the items to it, so that it can time them one by one.
cdef void (*share_stand_in)(int threads, Py_ssize_t items, ItemTask task, void* context) noexcept nogil

cdef int threads_worth(double microseconds, int threads) noexcept nogil
cdef void crew_hire(Crew* crew, int threads, bint polls_signals) noexcept nogil
cdef Status crew_dismiss(Crew* crew) noexcept nogil
cdef void crew_run(Crew* crew, int threads, Task task, void* context) noexcept nogil
cdef void crew_share(Crew* crew, Py_ssize_t items, ItemTask task, void* context) noexcept nogil
cdef void crew_fail(Crew* crew, Status status) noexcept nogil
cdef bint crew_stopped(Crew* crew, int thread_id) noexcept nogil
cdef void crew_enter_foreign_code(Crew* crew) noexcept nogil
cdef void crew_leave_foreign_code(Crew* crew) noexcept nogil
