"""The threads of one call: sharing out its work, and stopping it on an error or Ctrl-C."""

import threading

from acl_py.runtime cimport _posix as posix
from acl_py.runtime._gate cimport FOREVER, POLL_MILLISECONDS, now
from acl_py.runtime._integers cimport share_start
from acl_py.runtime._status cimport INTERRUPTED, OK
from acl_py.runtime._team cimport Seat, team_acquire, team_excuse_latecomers, team_finish, team_release, team_start
from acl_py.runtime._threads cimport MAX_THREADS, default_threads


cdef extern from "Python.h":
    int check_signals_leaving_error "PyErr_CheckSignals"()
    unsigned long PyThread_get_thread_ident() nogil


cdef enum:
    MICROSECONDS_PER_THREAD = 12  # a smaller share does not repay handing it over

cdef struct Sharing:
    Crew* crew
    int threads
    ItemTask task
    void* context

# Only the main thread runs signal handlers, so no other has a reason to take the GIL.
cdef unsigned long _main_thread = threading.main_thread().ident


cdef int threads_worth(double microseconds, int threads) noexcept nogil:
    """How many of `threads` (or of the default number) to use on a job that one thread does in that time."""
    cdef int useful = <int>min(microseconds / MICROSECONDS_PER_THREAD, <double>MAX_THREADS)
    return 1 if useful < 2 else min(useful, threads or default_threads())


cdef void crew_hire(Crew* crew, int threads, bint polls_signals) noexcept nogil:
    """`crew.size` is then what was really granted, from 1 to `threads`."""
    crew.team = team_acquire(threads) if threads > 1 else NULL
    crew.size = min(crew.team.hired, <int>crew.team.size) if crew.team else 1
    crew.status = OK
    crew.polls_signals = polls_signals and PyThread_get_thread_ident() == _main_thread
    if crew.polls_signals:
        crew.next_poll = now() + 1e-3 * POLL_MILLISECONDS


cdef Status crew_dismiss(Crew* crew) noexcept nogil:
    if crew.team:
        team_release(crew.team)
    return <Status>crew.status


cdef void crew_fail(Crew* crew, Status status) noexcept nogil:
    posix.replace(&crew.status, OK, status)


cdef bint _signal_handler_raised() noexcept with gil:
    return check_signals_leaving_error() != 0


cdef bint crew_stopped(Crew* crew, int thread_id) noexcept nogil:
    """Whether to give up. Long tasks ask between blocks; thread 0's asking is what notices Ctrl-C."""
    if thread_id == 0 and crew.polls_signals and now() >= crew.next_poll:
        if _signal_handler_raised():
            crew.polls_signals = False
            posix.store(&crew.status, INTERRUPTED)
        crew.next_poll = now() + 1e-3 * POLL_MILLISECONDS
    return posix.load(&crew.status) != OK


cdef void _join(Crew* crew) noexcept nogil:
    while not team_finish(crew.team, 0.5e-3 * POLL_MILLISECONDS if crew.polls_signals else FOREVER):
        crew_stopped(crew, 0)


cdef void crew_run(Crew* crew, int threads, Task task, void* context) noexcept nogil:
    """Run `task` on each of the crew's first `threads` threads at once, so that they may wait for each other."""
    if threads > 1:
        team_start(crew.team, threads, task, context)
    task(context, 0)
    if threads > 1:
        _join(crew)


cdef void _take_items(void* argument, int thread_id) noexcept nogil:
    cdef Sharing* sharing = <Sharing*>argument
    cdef Seat* owner
    cdef int64_t item
    cdef int i
    for i in range(sharing.threads):
        owner = sharing.crew.team.seats + (thread_id + i) % sharing.threads
        while posix.load(&owner.next_item) < owner.end_item and not crew_stopped(sharing.crew, thread_id):
            item = posix.fetch_add(&owner.next_item, 1)
            if item < owner.end_item:
                sharing.task(sharing.context, item, thread_id)


cdef void crew_share(Crew* crew, Py_ssize_t items, ItemTask task, void* context) noexcept nogil:
    """Run `task` once for each item. A thread starts on a range of its own, which keeps the same data
    in its cache from call to call, and then helps with the others'."""
    cdef Sharing sharing = Sharing(crew, <int>min(<Py_ssize_t>crew.size, items), task, context)
    cdef Py_ssize_t i
    if sharing.threads <= 1:
        for i in range(items):
            if crew_stopped(crew, 0):
                return
            task(context, i, 0)
        return
    for i in range(sharing.threads):
        crew.team.seats[i].next_item = share_start(items, i, sharing.threads)
        crew.team.seats[i].end_item = share_start(items, i + 1, sharing.threads)
    team_start(crew.team, sharing.threads, _take_items, &sharing)
    _take_items(&sharing, 0)
    team_excuse_latecomers(crew.team, sharing.threads)
    _join(crew)


cdef void _adopt_main_thread() noexcept nogil:
    global _main_thread
    _main_thread = PyThread_get_thread_ident()


posix.pthread_atfork(NULL, NULL, _adopt_main_thread)
