"""The threads of one call: sharing out its work, and stopping it on an error or Ctrl-C."""

from libc.math cimport sqrt

cimport acl_py.runtime._atomics as atomics
from acl_py._ukernels._float_mode cimport STANDARD_FLOATS, swap_float_mode
from acl_py.runtime._gate cimport FOREVER, POLL_MILLISECONDS
from acl_py.runtime._queues cimport MOST_QUEUED, NO_ITEM, Queues, Taker, queues_at, queues_fill, queues_take
from acl_py.runtime._status cimport FORKED, INTERRUPTED, OK
from acl_py.runtime._system cimport after_fork, now
from acl_py.runtime._team cimport team_acquire, team_finish, team_release, team_start
from acl_py.runtime._threads cimport MAX_THREADS, default_threads


cdef extern from "Python.h":
    int check_signals_leaving_error "PyErr_CheckSignals"()
    unsigned long PyThread_get_thread_ident() nogil
    int Py_AddPendingCall(int (*)(void*) noexcept, void*)

cdef extern from * nogil:
    """
    static __thread int acl_tasks_under_way;
    """
    int acl_tasks_under_way  # It counts those of a calling thread. The other threads are known by their seats.


# A thread's share of a job must repay handing it over. The first figure is measured, for two threads on Ice Lake. A
# larger team takes longer to wake and to count back in, which the second estimates as one cache miss for each thread.
cdef double LEAST_SHARE_MICROSECONDS = 6
cdef double MICROSECONDS_PER_MEMBER = 0.1

cdef struct Sharing:
    Crew* crew
    Queues queues
    Py_ssize_t first_item
    ItemTask task
    void* context

# Only the main thread runs signal handlers, so no other has a reason to take the GIL.
cdef unsigned long _main_thread = PyThread_get_thread_ident()


cdef int threads_worth(double microseconds, int threads) noexcept nogil:
    """How many of `threads` (or of the default number) to use on a job that one thread does in that time."""
    if microseconds < 2 * LEAST_SHARE_MICROSECONDS:
        return 1
    # The most threads T for which microseconds / T >= least share + (T - 2) * time per member.
    cdef double base = LEAST_SHARE_MICROSECONDS - 2 * MICROSECONDS_PER_MEMBER
    cdef double root = sqrt(base * base + 4 * MICROSECONDS_PER_MEMBER * microseconds)
    cdef int useful = <int>min((root - base) / (2 * MICROSECONDS_PER_MEMBER), <double>MAX_THREADS)
    return min(max(useful, 2), threads or default_threads())


cdef void crew_hire(Crew* crew, int threads, bint polls_signals) noexcept nogil:
    """`crew.size` is then what was really granted, from 1 to `threads`; inside another crew's task it is 1.
    The calling thread is in the standard floating-point mode until crew_dismiss, which must follow."""
    crew.callers_float_mode = swap_float_mode(STANDARD_FLOATS)
    crew.team = team_acquire(threads) if threads > 1 and not acl_tasks_under_way else NULL
    crew.size = min(crew.team.hired, crew.team.size) if crew.team else 1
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


cdef void _work_together(Crew* crew, int threads, bint needs_all, Task task, void* context) noexcept nogil:
    cdef double patience = 0.5e-3 * POLL_MILLISECONDS if crew.polls_signals else FOREVER
    team_start(crew.team, threads, needs_all, task, context)
    task(context, 0)
    while not team_finish(crew.team, patience):
        crew_stopped(crew, 0)


cdef void crew_run(Crew* crew, int threads, Task task, void* context) noexcept nogil:
    """Run `task` on each of the crew's first `threads` threads at once, so that they may wait for each other."""
    global acl_tasks_under_way
    acl_tasks_under_way += 1
    if threads > 1:
        _work_together(crew, threads, True, task, context)
    else:
        task(context, 0)
    acl_tasks_under_way -= 1


cdef void _take_items(void* argument, int thread_id) noexcept nogil:
    cdef Sharing* sharing = <Sharing*>argument
    cdef Taker taker = Taker(thread_id, 0)
    cdef Py_ssize_t item
    while not crew_stopped(sharing.crew, thread_id):
        item = queues_take(&sharing.queues, &taker)
        if item == NO_ITEM:
            return
        sharing.task(sharing.context, sharing.first_item + item, thread_id)


cdef void _share_between(Crew* crew, int threads, Py_ssize_t items, ItemTask task, void* context) noexcept nogil:
    cdef Sharing sharing
    sharing.crew = crew
    sharing.task = task
    sharing.context = context
    sharing.first_item = 0
    while sharing.first_item < items and not crew_stopped(crew, 0):
        sharing.queues = queues_at(crew.team.queues, min(items - sharing.first_item, <Py_ssize_t>MOST_QUEUED), threads)
        queues_fill(&sharing.queues)
        _work_together(crew, threads, False, _take_items, &sharing)
        sharing.first_item += sharing.queues.items


cdef void crew_share(Crew* crew, Py_ssize_t items, ItemTask task, void* context) noexcept nogil:
    """Run `task` once for each item, on whichever thread is free. _queues.pxd says which that is."""
    global acl_tasks_under_way
    cdef int threads = <int>min(<Py_ssize_t>crew.size, items)
    cdef Py_ssize_t item = 0
    acl_tasks_under_way += 1
    if threads <= 1:
        while item < items and not crew_stopped(crew, 0):
            task(context, item, 0)
            item += 1
    elif share_stand_in:
        share_stand_in(threads, items, task, context)
    else:
        _share_between(crew, threads, items, task, context)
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
