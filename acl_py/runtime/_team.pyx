"""OpenMP teams. This is the only module that uses OpenMP.

A team's threads belong to parallel regions that a leader thread of ours opens and never closes. They wait in their
seats for tasks, and the calling thread stands in for thread 0. Opening a region on the caller's own thread at each
call would be simpler, but there libgomp's idle threads spin for milliseconds on cores that NumPy's BLAS wants, its
pool hangs forked children, and it destroys threads whenever a team shrinks.

A team grows by opening one more region, so the threads that it has are never made again.

A task spreads down a tree: the caller wakes four seats, and each of those wakes four more before it starts work.
"""

import os
import re

from cython.parallel cimport parallel, threadid
from libc.stdlib cimport calloc, free

cimport acl_py.runtime._atomics as atomics
cimport acl_py.runtime._openmp as omp
cimport acl_py.runtime._system as system
from acl_py._ukernels._float_mode cimport STANDARD_FLOATS, swap_float_mode
from acl_py.runtime._gate cimport FOREVER, gate_wait, gate_wake, new_gate
from acl_py.runtime._queues cimport queues_size
from acl_py.runtime._system cimport Cpus, Thread

from acl_py.runtime._cgroup import read_cpu_quota


cdef extern from * nogil:
    """
    static __thread int acl_has_met_openmp, acl_is_seated;
    """
    bint acl_has_met_openmp, acl_is_seated


cdef enum:  # the states of a seat
    IDLE, POSTED, RUNNING

cdef enum:
    FAN_OUT = 4
    SPARE_THREADS = 2  # A probe tries this many beyond the need, since a joined thread may still count against a limit.
    RETRY_PAUSE = 20   # Probes are this many times their own duration apart, which bounds what a shortage costs.

# A flag that threads can wait for.
cdef struct Latch:
    int64_t state
    Gate gate

# One OpenMP region. Its leader only opens it, and its other threads take the team's next seats.
cdef struct Region:
    Team* team
    Thread leader
    Cpus cpus
    int first_seat
    int seats  # Those wanted, and once the region is open, those filled.
    Latch is_open
    Latch never  # The leader sleeps on this.

cdef Latch _teams_lock
cdef Team* _teams = NULL
cdef int _cpu_quota = read_cpu_quota() or 0
cdef size_t _stack_size = 0


cdef void _meet_openmp() noexcept nogil:
    """Call this before any OpenMP function. LLVM's runtime takes the affinity of the first thread that it meets for
    the whole process's, and imposes it on each later one."""
    global acl_has_met_openmp
    cdef Cpus own, widest
    if not acl_has_met_openmp:
        acl_has_met_openmp = True
        system.cpus_of_this_thread(&own)
        widest = own
        system.cpus_add_main_threads(&widest)
        system.run_on(&widest)
        omp.omp_get_max_threads()
        omp.omp_get_num_procs()
        system.run_on(&own)


cdef int usable_cpus() noexcept nogil:
    _meet_openmp()
    # With OMP_PROC_BIND, another user of OpenMP may have narrowed this thread's own mask to one place.
    cdef int cpus = omp.omp_get_num_procs() if omp.omp_get_proc_bind() else system.cpu_count()
    return max(1, min(cpus, _cpu_quota) if _cpu_quota else cpus)


cdef int openmp_max_threads() noexcept nogil:
    _meet_openmp()
    return omp.omp_get_max_threads()


cdef int openmp_thread_limit() noexcept nogil:
    _meet_openmp()
    return omp.omp_get_thread_limit()


cdef bint openmp_is_built() noexcept nogil:
    return omp.ACL_HAS_OPENMP


cdef bint _is_set(void* flag) noexcept nogil:
    return atomics.load(<int64_t*>flag) != 0


cdef bint _is_clear(void* flag) noexcept nogil:
    return atomics.load(<int64_t*>flag) == 0


cdef bint _take(void* flag) noexcept nogil:
    return atomics.replace(<int64_t*>flag, 0, 1)


cdef void _set_latch(Latch* latch, int64_t state) noexcept nogil:
    atomics.store(&latch.state, state)
    gate_wake(&latch.gate)


cdef void _await_latch(void* latch) noexcept nogil:
    gate_wait(&(<Latch*>latch).gate, _is_set, &(<Latch*>latch).state, FOREVER)


cdef void _lock_teams() noexcept nogil:
    gate_wait(&_teams_lock.gate, _take, &_teams_lock.state, FOREVER)


cdef void _unlock_teams() noexcept nogil:
    _set_latch(&_teams_lock, 0)


# Handing out a task.

cdef inline int _first_child(const Team* team, int parent) noexcept nogil:
    """The seats that `parent` wakes go from this one up to the next parent's first."""
    return min(FAN_OUT * parent + 1, team.threads)


cdef void _post_to_children(Team* team, int parent) noexcept nogil:
    cdef int first = _first_child(team, parent)
    cdef int end = _first_child(team, parent + 1)
    cdef int child
    if first < end:
        atomics.fetch_add(&team.running, end - first)
    for child in range(first, end):
        atomics.store(&team.seats[child].state, POSTED)
        gate_wake(&team.seats[child].gate)


cdef void _excuse_late_children(Team* team, int parent) noexcept nogil:
    """Withdraw the task from those that have not woken yet. Their own children then never hear of it."""
    cdef int child
    if team.needs_all:
        return
    for child in range(_first_child(team, parent), _first_child(team, parent + 1)):
        if atomics.replace(&team.seats[child].state, POSTED, IDLE):
            atomics.fetch_add(&team.running, -1)


cdef void _serve(Team* team, int thread_id) noexcept nogil:
    global acl_is_seated
    cdef Seat* seat = team.seats + thread_id
    acl_is_seated = True
    system.join_processor_group(thread_id)
    swap_float_mode(STANDARD_FLOATS)
    while True:
        gate_wait(&seat.gate, _is_set, &seat.state, FOREVER)
        if atomics.replace(&seat.state, POSTED, RUNNING):
            _post_to_children(team, thread_id)
            team.task(team.context, thread_id)
            _excuse_late_children(team, thread_id)
            atomics.store(&seat.state, IDLE)
            if atomics.fetch_add(&team.running, -1) == 1:
                gate_wake(&team.caller_gate)


cdef void team_start(Team* team, int threads, bint needs_all, Task task, void* context) noexcept nogil:
    """Start `task` on threads 1 and up. The caller does thread 0's share, and then calls team_finish."""
    team.task = task
    team.context = context
    team.threads = threads
    team.needs_all = needs_all
    _post_to_children(team, 0)


cdef bint team_finish(Team* team, double seconds) noexcept nogil:
    """Return whether the other threads have finished within that time."""
    _excuse_late_children(team, 0)
    return team.is_lost or gate_wait(&team.caller_gate, _is_clear, &team.running, seconds)


# Growing a team.

cdef int _threads_obtainable(int wanted) noexcept nogil:
    """Try the threads first, because libgomp exits the process when it cannot create one."""
    cdef int tried = wanted + SPARE_THREADS
    cdef Thread* threads = <Thread*>calloc(tried, sizeof(Thread))
    cdef Latch hold = Latch(0, new_gate())
    cdef int created = 0
    cdef int i
    if not threads:
        return 0
    while created < tried and system.thread_start(threads + created, _await_latch, &hold, _stack_size):
        created += 1
    _set_latch(&hold, 1)
    for i in range(created):
        system.thread_join(threads + i)
    free(threads)
    # Near a limit, leave the host process half of what remains.
    return wanted if created == tried else min(wanted, created // 2)


cdef void _choose_cpus(Cpus* cpus) noexcept nogil:
    """The team outlives the caller that opened it, which may be pinned. Its threads are not bound to one place each,
    even under OMP_PROC_BIND, because OpenMP does not know which place the caller is on."""
    cdef int* ids
    cdef int place, count, i
    if not omp.omp_get_proc_bind():
        system.cpus_of_this_thread(cpus)
        system.cpus_add_main_threads(cpus)
        return
    system.cpus_clear(cpus)
    for place in range(omp.omp_get_num_places()):
        count = omp.omp_get_place_num_procs(place)
        ids = <int*>calloc(count, sizeof(int))
        if ids:
            omp.omp_get_place_proc_ids(place, ids)
            for i in range(count):
                system.cpus_add(cpus, ids[i])
        free(ids)


cdef void _join_region(Region* region, int member) noexcept nogil:
    """This returns only if the leader is alone in the region."""
    system.run_on(&region.cpus)
    if member == 0:
        region.seats = omp.omp_get_num_threads() - 1
        _set_latch(&region.is_open, True)
        if region.seats:
            _await_latch(&region.never)
    else:
        _serve(region.team, region.first_seat + member - 1)


cdef void _lead(void* argument) noexcept nogil:
    cdef Region* region = <Region*>argument
    _meet_openmp()
    _choose_cpus(&region.cpus)
    omp.omp_set_dynamic(False)  # Otherwise the load of this moment would size the region for good.
    cdef int threads = 1 + _threads_obtainable(region.seats)  # no-cython-lint: used by `parallel`
    with parallel(num_threads=threads):
        _join_region(region, threadid())


cdef void _grow(Team* team, int size) noexcept nogil:
    """To that size, or as near as the system allows."""
    cdef Region* region = <Region*>calloc(1, sizeof(Region))
    cdef double start = system.now()
    team.asked = size
    if not region:
        return
    region.team = team
    region.first_seat = team.size
    region.seats = size - team.size
    if not system.thread_start(&region.leader, _lead, region, 0):
        free(region)
        return
    _await_latch(&region.is_open)
    team.size += region.seats
    team.retry_at = start + RETRY_PAUSE * (system.now() - start)
    if not region.seats:
        system.thread_join(&region.leader)
        free(region)


cdef bint _shortage_has_passed(Team* team) noexcept nogil:
    """Whether the system would now give a team that is short of threads all that it lacks, or twice what it has."""
    cdef int more = min(team.hired - team.size, team.size)
    cdef double start = system.now()
    if start < team.retry_at:
        return False
    if _threads_obtainable(more) == more:
        return True
    team.retry_at = start + RETRY_PAUSE * (system.now() - start)
    return False


cdef void _grow_to_hired(Team* team) noexcept nogil:
    # Doubling keeps the regions few where each call wants a thread more than the last.
    cdef int ample = min(2 * team.size, usable_cpus(), openmp_thread_limit(), <int>MAX_SEATS)
    if team.size == team.asked:
        _grow(team, max(team.hired, ample))
    elif _shortage_has_passed(team):
        _grow(team, team.hired)


# Lending teams to callers.

cdef Team* _new_team() noexcept nogil:
    """It has room for the most threads. The system supplies only the pages that are used."""
    cdef Team* team = <Team*>calloc(1, sizeof(Team) + MAX_SEATS * sizeof(Seat) + queues_size(MAX_SEATS))
    if team:
        team.size = team.asked = 1
        team.seats = <Seat*>(team + 1)
        team.queues = <char*>(team.seats + MAX_SEATS)
    return team


cdef Team* _reserve(int wanted) noexcept nogil:
    """Take the largest idle team, or a new one, for the CPUs that other callers have left."""
    global _teams
    cdef Team* best = NULL
    cdef Team* team = _teams
    cdef int busy = 0
    while team:
        busy += team.hired
        if not team.hired and (not best or team.size > best.size):
            best = team
        team = team.next
    if busy:
        wanted = min(wanted, usable_cpus() - busy)
    if wanted < 2:
        return NULL
    if not best:
        best = _new_team()
        if not best:
            return NULL
        best.next = _teams
        _teams = best
    best.hired = wanted
    return best


cdef Team* team_acquire(int wanted) noexcept nogil:
    """Return a team that lends the caller min(hired, size) threads, or NULL if it should work alone."""
    wanted = min(wanted, openmp_thread_limit())
    # Unlike omp_in_parallel, the level counts a region of one thread.
    if wanted < 2 or acl_is_seated or omp.omp_get_level():
        return NULL
    _lock_teams()
    cdef Team* team = _reserve(wanted)
    _unlock_teams()
    if not team:
        return NULL
    if team.size < team.hired:
        _grow_to_hired(team)
    if team.size < 2:
        team_release(team)
        return NULL
    return team


cdef void team_release(Team* team) noexcept nogil:
    _lock_teams()
    team.hired = 0
    _unlock_teams()


cdef void _forget_teams() noexcept nogil:
    """A forked child has none of the threads. Its own teams get new leaders, and so new OpenMP pools."""
    global _teams, _teams_lock, acl_has_met_openmp
    while _teams:
        _teams.is_lost = True
        _teams = _teams.next
    _teams_lock = Latch(0, new_gate())
    acl_has_met_openmp = False  # LLVM's runtime starts afresh.


cdef size_t _openmp_stack_size():
    text = os.environ.get("OMP_STACKSIZE") or os.environ.get("GOMP_STACKSIZE", "")
    match = re.fullmatch(r"(\d{1,9})\s*([BKMG]?)", text.strip().upper()) if text else None
    return int(match[1]) << 10 * "BKMG".index(match[2] or "K") if match else 0


_stack_size = _openmp_stack_size()
system.after_fork(_forget_teams)
