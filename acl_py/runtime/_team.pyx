"""OpenMP teams. This is the only module that uses OpenMP.

A team is one parallel region, opened by a leader thread of ours and kept open: its threads wait
in their seats for tasks, and the calling thread stands in for thread 0. Opening a region on the
caller's own thread at each call would be simpler, but there libgomp's idle threads spin for
milliseconds on cores that NumPy's BLAS wants, its pool hangs forked children, and it destroys
threads whenever a team shrinks.

A thread that runs PyTorch has such a pool anyway, and two teams would fight over the cores. So
after `share_host_threads` it borrows that pool: the same seats, in a region that lasts one call.
"""

import os
import re
import sys

from cython.parallel cimport parallel, threadid
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

cimport acl_py.runtime._openmp as omp
cimport acl_py.runtime._atomics as atomics
cimport acl_py.runtime._system as system
from acl_py.runtime._float_mode cimport STANDARD_FLOATS, swap_float_mode
from acl_py.runtime._gate cimport FOREVER, gate_wait, gate_wake

from acl_py.runtime._cgroup import read_cpu_quota


cdef extern from * nogil:
    """
    static __thread int acl_has_met_openmp, acl_shares_host_threads, acl_is_seated;
    """
    bint acl_has_met_openmp, acl_shares_host_threads, acl_is_seated


cdef enum:
    IDLE, POSTED, RUNNING, DISMISSED

cdef enum:
    SPARE_THREADS = 2  # probed beyond the need, since a joined thread may still count against a limit
    RETRY_PAUSE = 20   # times the last probe's duration, which bounds what a lasting shortage costs

cdef struct Latch:
    int64_t state
    Gate gate

ctypedef int (*Query)() noexcept nogil

# The host's OpenMP runtime, which need not be the one that this module is linked to.
cdef struct Host:
    void (*GOMP_parallel_start)(void (*)(void*) noexcept nogil, void*, unsigned) noexcept nogil
    void (*GOMP_parallel_end)() noexcept nogil
    Query omp_get_max_threads, omp_get_num_threads, omp_get_thread_num, omp_get_level

cdef str _HOST_FUNCTIONS = """
    GOMP_parallel_start GOMP_parallel_end omp_get_max_threads omp_get_num_threads omp_get_thread_num omp_get_level
"""
cdef Host _host
cdef bint _may_borrow = omp.ACL_HAS_OPENMP and sys.platform == "linux"
cdef Latch _teams_lock
cdef Team* _teams = NULL
cdef int _cpu_quota = read_cpu_quota() or 0
cdef size_t _stack_size = 0


cdef void _meet_openmp() noexcept nogil:
    """Call before any OpenMP function. LLVM's runtime takes the affinity of the first thread that it meets for the
    whole process's, and imposes it on each later one."""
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
    return _host.omp_get_max_threads() if acl_shares_host_threads else omp.omp_get_max_threads()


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


cdef void _lock_teams() noexcept nogil:
    gate_wait(&_teams_lock.gate, _take, &_teams_lock.state, FOREVER)


cdef void _unlock_teams() noexcept nogil:
    _set_latch(&_teams_lock, 0)


cdef void _await_latch(void* latch) noexcept nogil:
    gate_wait(&(<Latch*>latch).gate, _is_set, &(<Latch*>latch).state, FOREVER)


cdef int _threads_obtainable(int wanted) noexcept nogil:
    """Try the threads first, because libgomp exits the process when it cannot create one."""
    cdef int tried = wanted + SPARE_THREADS, created = 0, i
    cdef Thread* threads = <Thread*>calloc(tried, sizeof(Thread))
    cdef Latch hold = Latch(0, Gate(0, 0))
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


cdef void _serve(Team* team, int thread_id) noexcept nogil:
    global acl_is_seated
    cdef Seat* seat = team.seats + thread_id
    cdef uint64_t float_mode = swap_float_mode(STANDARD_FLOATS)
    acl_is_seated = True
    while atomics.load(&seat.state) != DISMISSED:
        gate_wait(&seat.gate, _is_set, &seat.state, FOREVER)
        if atomics.replace(&seat.state, POSTED, RUNNING):
            team.task(team.context, thread_id)
            atomics.store(&seat.state, IDLE)
            if atomics.fetch_add(&team.running, -1) == 1:
                gate_wake(&team.caller_gate)
    acl_is_seated = False
    swap_float_mode(float_mode)


cdef void _serve_as_member(Team* team, int thread_id) noexcept nogil:
    system.run_on(&team.cpus)
    if thread_id == 0:
        atomics.store(&team.size, omp.omp_get_num_threads())
        gate_wake(&team.caller_gate)
    _serve(team, thread_id)


cdef void _serve_as_guest(void* team) noexcept nogil:
    cdef int thread_id = _host.omp_get_thread_num()
    if thread_id < (<Team*>team).hired:
        _serve(<Team*>team, thread_id)


cdef void _lead(void* argument) noexcept nogil:
    cdef Team* team = <Team*>argument
    _meet_openmp()
    _choose_cpus(&team.cpus)
    omp.omp_set_dynamic(False)  # or the load of this moment would size the team for good
    team.obtained = 1 + _threads_obtainable(team.asked - 1)
    cdef int threads = team.obtained  # no-cython-lint: used by `parallel`
    with parallel(num_threads=threads):
        _serve_as_member(team, threadid())


cdef void _free_seats(Team* team) noexcept nogil:
    free(team.seats)
    team.seats, team.asked, team.obtained, team.size = NULL, 0, 0, 0


cdef void _close(Team* team) noexcept nogil:
    cdef int i
    for i in range(team.asked):
        atomics.store(&team.seats[i].state, DISMISSED)
        gate_wake(&team.seats[i].gate)
    if team.is_borrowed:
        _host.GOMP_parallel_end()
    else:
        system.thread_join(&team.leader)
    _free_seats(team)


cdef void _open(Team* team, int threads) noexcept nogil:
    """On failure the team is left with no threads."""
    team.seats = <Seat*>calloc(threads, sizeof(Seat))
    if not team.seats:
        return
    team.asked, team.retry_at = threads, 0
    if team.is_borrowed:
        # All of the pool, because libgomp would destroy the threads that a smaller region left out.
        _host.GOMP_parallel_start(_serve_as_guest, team, 0)
        team.size = _host.omp_get_num_threads()
    elif system.thread_start(&team.leader, _lead, team, 0):
        gate_wait(&team.caller_gate, _is_set, &team.size, FOREVER)
    else:
        _free_seats(team)


cdef bint _shortage_has_passed(Team* team) noexcept nogil:
    """Whether the system would now give a team that is short of threads all that it lacks, or twice what it has."""
    cdef int more = min(team.hired - team.obtained, team.obtained)
    if more <= 0:
        return False
    cdef double start = system.now()
    if start < team.retry_at:
        return False
    if _threads_obtainable(more) == more:
        return True
    team.retry_at = start + RETRY_PAUSE * (system.now() - start)
    return False


cdef Team* _reserve(int wanted, bint borrows) noexcept nogil:
    """Take the largest idle team, or a new one, for the CPUs that other callers have left."""
    global _teams
    cdef Team* best = NULL
    cdef Team* team = _teams
    cdef int busy = 0
    while team:
        busy += team.hired
        if not team.hired and team.is_borrowed == borrows and (not best or team.asked > best.asked):
            best = team
        team = team.next
    if busy:
        wanted = min(wanted, usable_cpus() - busy)
    if wanted < 2:
        return NULL
    if not best:
        best = <Team*>calloc(1, sizeof(Team))
        if not best:
            return NULL
        best.next, _teams = _teams, best
    best.hired, best.is_borrowed = wanted, borrows
    return best


cdef Team* team_acquire(int wanted) noexcept nogil:
    """Return a team that lends the caller min(hired, size) threads, or NULL if it should work alone."""
    wanted = min(wanted, openmp_thread_limit())
    # Unlike omp_in_parallel, the level counts a region of one thread.
    if wanted < 2 or acl_is_seated or omp.omp_get_level() or (acl_shares_host_threads and _host.omp_get_level()):
        return NULL
    cdef bint borrows = acl_shares_host_threads and wanted <= _host.omp_get_max_threads()
    _lock_teams()
    cdef Team* team = _reserve(wanted, borrows)
    _unlock_teams()
    if not team:
        return NULL
    if team.asked < team.hired or _shortage_has_passed(team):
        if team.asked:
            _close(team)
        _open(team, team.hired)
    if team.size < 2:
        team_release(team)
        return NULL
    return team


cdef void team_release(Team* team) noexcept nogil:
    if team.is_borrowed and team.asked and not team.is_lost:
        _close(team)
    _lock_teams()
    team.hired = 0
    _unlock_teams()


cdef void team_start(Team* team, int threads, Task task, void* context) noexcept nogil:
    """Start `task` on threads 1 and up. The caller does thread 0's part, then calls team_finish."""
    cdef int i
    team.task, team.context = task, context
    atomics.store(&team.running, threads - 1)
    for i in range(1, threads):
        atomics.store(&team.seats[i].state, POSTED)
        gate_wake(&team.seats[i].gate)


cdef void team_excuse_latecomers(Team* team, int threads) noexcept nogil:
    """Withdraw the task from threads that have not woken yet."""
    cdef int i
    for i in range(1, threads):
        if atomics.replace(&team.seats[i].state, POSTED, IDLE):
            atomics.fetch_add(&team.running, -1)


cdef bint team_finish(Team* team, double seconds) noexcept nogil:
    return team.is_lost or gate_wait(&team.caller_gate, _is_clear, &team.running, seconds)


cdef void _close_idle_teams() noexcept nogil:
    _lock_teams()
    cdef Team* team = _teams
    while team:
        if team.asked and not team.hired:
            _close(team)
        team = team.next
    _unlock_teams()


cdef bint _find_host() except -1:
    """PyTorch on Linux makes its runtime's symbols global, and LLVM's and Intel's runtimes have GCC's too."""
    import ctypes

    cdef size_t[6] found
    for index, name in enumerate(_HOST_FUNCTIONS.split()):
        function = getattr(ctypes.CDLL(None), name, None)
        if function is None:
            return False
        found[index] = ctypes.cast(function, ctypes.c_void_p).value
    memcpy(&_host, found, sizeof(Host))
    return True


def share_host_threads():
    """From now on, run this thread's calls on PyTorch's threads, if it has enough. Quick when called again."""
    global acl_shares_host_threads, _may_borrow
    if _may_borrow and not acl_shares_host_threads:
        _may_borrow = acl_shares_host_threads = _host.omp_get_level != NULL or _find_host()
        if _may_borrow:
            with nogil:
                _close_idle_teams()  # libgomp stops spinning, which halves PyTorch's speed, if threads outnumber CPUs


cdef void _forget_teams() noexcept nogil:
    """A forked child has none of the threads. Its own teams get new leaders, and so new OpenMP pools."""
    global _teams, _teams_lock, _may_borrow, acl_has_met_openmp, acl_shares_host_threads
    while _teams:
        _teams.is_lost, _teams = True, _teams.next
    _teams_lock = Latch(0, Gate(0, 0))
    acl_has_met_openmp = False  # LLVM's runtime starts afresh
    _may_borrow = acl_shares_host_threads = False  # the host's pool is dead


cdef size_t _openmp_stack_size():
    text = os.environ.get("OMP_STACKSIZE") or os.environ.get("GOMP_STACKSIZE", "")
    match = re.fullmatch(r"(\d{1,9})\s*([BKMG]?)", text.strip().upper()) if text else None
    return int(match[1]) << 10 * "BKMG".index(match[2] or "K") if match else 0


_stack_size = _openmp_stack_size()
system.after_fork(_forget_teams)
