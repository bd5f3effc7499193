"""The threads of one call: sharing out its work, and stopping it on an error or Ctrl-C."""

cimport acl_py.runtime._atomics as atomics
from acl_py.runtime._float_mode cimport STANDARD_FLOATS, swap_float_mode
from acl_py.runtime._gate cimport FOREVER, POLL_MILLISECONDS
from acl_py.runtime._integers cimport share_start
from acl_py.runtime._status cimport FORKED, INTERRUPTED, OK
from acl_py.runtime._system cimport after_fork, now
from acl_py.runtime._team cimport Seat, team_acquire, team_excuse_latecomers, team_finish, team_release, team_start
from acl_py.runtime._threads cimport MAX_THREADS, default_threads


cdef extern from "Python.h":
    int check_signals_leaving_error "PyErr_CheckSignals"()
    unsigned long PyThread_get_thread_ident() nogil
    int Py_AddPendingCall(int (*)(void*) noexcept, void*)

cdef extern from * nogil:
    """
    static __thread int acl_tasks_under_way;
    """
    int acl_tasks_under_way  # on this thread as thread 0; the others are known by their seats


cdef enum:
    MICROSECONDS_PER_THREAD = 6  # a smaller share does not repay handing it over

cdef struct Sharing:
    Crew* crew
    int threads
    ItemTask task
    void* context

# Only the main thread runs signal handlers, so no other has a reason to take the GIL.
cdef unsigned long _main_thread = PyThread_get_thread_ident()


cdef int threads_worth(double microseconds, int threads) noexcept nogil:
    """How many of `threads` (or of the default number) to use on a job that one thread does in that time."""
    cdef int useful = <int>min(microseconds / MICROSECONDS_PER_THREAD, <double>MAX_THREADS)
    return 1 if useful < 2 else min(useful, threads or default_threads())


cdef void crew_hire(Crew* crew, int threads, bint polls_signals) noexcept nogil:
    """`crew.size` is then what was really granted, from 1 to `threads`; inside another crew's task it is 1.
    The calling thread is in the standard floating-point mode until crew_dismiss, which must follow."""
    crew.callers_float_mode = swap_float_mode(STANDARD_FLOATS)
    crew.team = team_acquire(threads) if threads > 1 and not acl_tasks_under_way else NULL
    crew.size = min(crew.team.hired, <int>crew.team.size) if crew.team else 1
    crew.status = OK
    crew.polls_signals = polls_signals and PyThread_get_thread_ident() == _main_thread
    if crew.polls_signals:
        crew.next_poll = now() + 1e-3 * POLL_MILLISECONDS


cdef Status crew_dismiss(Crew* crew) noexcept nogil:
    if crew.team:
        team_release(crew.team)
    swap_float_mode(crew.callers_float_mode)
    return <Status>crew.status


cdef void crew_fail(Crew* crew, Status status) noexcept nogil:
    atomics.replace(&crew.status, OK, status)


cdef void crew_enter_foreign_code(Crew* crew) noexcept nogil:
    """A user's kernel or callback runs in the caller's floating-point mode, on whichever thread."""
    swap_float_mode(crew.callers_float_mode)


cdef void crew_leave_foreign_code(Crew* crew) noexcept nogil:
    swap_float_mode(STANDARD_FLOATS)
    if crew.team and crew.team.is_lost:
        crew_fail(crew, FORKED)


cdef void _run_signal_handlers(Crew* crew) noexcept with gil:
    crew_enter_foreign_code(crew)
    if check_signals_leaving_error():
        crew.polls_signals = False
        atomics.store(&crew.status, INTERRUPTED)
    crew_leave_foreign_code(crew)


cdef bint crew_stopped(Crew* crew, int thread_id) noexcept nogil:
    """Whether to give up. Long tasks ask between blocks; thread 0's asking is what notices Ctrl-C."""
    if thread_id == 0 and crew.polls_signals and now() >= crew.next_poll:
        _run_signal_handlers(crew)
        crew.next_poll = now() + 1e-3 * POLL_MILLISECONDS
    return atomics.load(&crew.status) != OK


cdef void _join(Crew* crew) noexcept nogil:
    while not team_finish(crew.team, 0.5e-3 * POLL_MILLISECONDS if crew.polls_signals else FOREVER):
        crew_stopped(crew, 0)


cdef void crew_run(Crew* crew, int threads, Task task, void* context) noexcept nogil:
    """Run `task` on each of the crew's first `threads` threads at once, so that they may wait for each other."""
    global acl_tasks_under_way
    acl_tasks_under_way += 1
    if threads > 1:
        team_start(crew.team, threads, task, context)
    task(context, 0)
    if threads > 1:
        _join(crew)
    acl_tasks_under_way -= 1


cdef void _take_items(void* argument, int thread_id) noexcept nogil:
    cdef Sharing* sharing = <Sharing*>argument
    cdef Seat* owner
    cdef int64_t item
    cdef int i
    for i in range(sharing.threads):
        owner = sharing.crew.team.seats + (thread_id + i) % sharing.threads
        while atomics.load(&owner.next_item) < owner.end_item and not crew_stopped(sharing.crew, thread_id):
            item = atomics.fetch_add(&owner.next_item, 1)
            if item < owner.end_item:
                sharing.task(sharing.context, item, thread_id)


cdef void crew_share(Crew* crew, Py_ssize_t items, ItemTask task, void* context) noexcept nogil:
    """Run `task` once for each item. A thread starts on a range of its own, which keeps the same data
    in its cache from call to call, and then helps with the others'."""
    global acl_tasks_under_way
    cdef Sharing sharing = Sharing(crew, <int>min(<Py_ssize_t>crew.size, items), task, context)
    cdef Py_ssize_t i
    acl_tasks_under_way += 1
    if sharing.threads <= 1:
        for i in range(items):
            if crew_stopped(crew, 0):
                break
            task(context, i, 0)
    else:
        for i in range(sharing.threads):
            crew.team.seats[i].next_item = share_start(items, i, sharing.threads)
            crew.team.seats[i].end_item = share_start(items, i + 1, sharing.threads)
        team_start(crew.team, sharing.threads, _take_items, &sharing)
        _take_items(&sharing, 0)
        team_excuse_latecomers(crew.team, sharing.threads)
        _join(crew)
    acl_tasks_under_way -= 1


cdef void _adopt_main_thread() noexcept nogil:
    global _main_thread
    _main_thread = PyThread_get_thread_ident()


cdef int _note_main_thread(void* _) noexcept:
    _adopt_main_thread()
    return 0


# Python makes pending calls on its main thread. threading.main_thread() would name a greenlet under gevent.
Py_AddPendingCall(_note_main_thread, NULL)
after_fork(_adopt_main_thread)
