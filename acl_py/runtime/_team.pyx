"""OpenMP teams. This is the only module that uses OpenMP.

A team is one parallel region, opened by a leader thread of ours and kept open: its threads wait
in their seats for tasks, and the calling thread stands in for thread 0. Opening a region on the
caller's own thread at each call would be simpler, but there libgomp's idle threads spin for
milliseconds on cores that NumPy's BLAS wants, its pool hangs forked children, and it destroys
threads whenever a team shrinks.
"""

import os
import re

from cython.parallel cimport parallel, threadid
from libc.stdlib cimport calloc, free

from acl_py.runtime cimport _posix as posix
from acl_py.runtime._gate cimport FOREVER, gate_destroy, gate_init, gate_wait, gate_wake

from acl_py.runtime._cgroup import read_cpu_quota


cdef extern from * nogil:
    """
    #include <sched.h>
    #include <unistd.h>
    #ifdef _OPENMP
    #include <omp.h>
    #define ACL_HAS_OPENMP 1
    #else
    #define ACL_HAS_OPENMP 0
    #define omp_get_num_threads() 1
    #define omp_get_max_threads() 1
    #define omp_get_thread_limit() 1
    #define omp_get_num_procs() 1
    #define omp_get_proc_bind() 0
    #define omp_in_parallel() 0
    #endif

    static int acl_affinity_count(void)
    {
    #ifdef CPU_COUNT
        cpu_set_t cpus;
        if (sched_getaffinity(0, sizeof cpus, &cpus) == 0)
            return CPU_COUNT(&cpus);
    #endif
        return (int)sysconf(_SC_NPROCESSORS_ONLN);
    }

    static void acl_add_main_thread_cpus(void)
    {
    #ifdef CPU_OR
        cpu_set_t own, others;
        if (sched_getaffinity(0, sizeof own, &own) == 0 && sched_getaffinity(getpid(), sizeof others, &others) == 0) {
            CPU_OR(&own, &own, &others);
            sched_setaffinity(0, sizeof own, &own);
        }
    #endif
    }

    static __thread int acl_holds_team;
    """
    bint ACL_HAS_OPENMP
    bint acl_holds_team
    int acl_affinity_count()
    void acl_add_main_thread_cpus()
    int omp_get_num_threads()
    int omp_get_max_threads()
    int omp_get_thread_limit()
    int omp_get_num_procs()
    bint omp_get_proc_bind()
    bint omp_in_parallel()


cdef enum:
    IDLE, POSTED, RUNNING, DISMISSED

cdef enum:
    SPARE_THREADS = 2  # probed beyond the need, since a joined thread may still count against a limit

cdef posix.pthread_mutex_t _teams_mutex
cdef Team* _teams = NULL
cdef int _cpu_quota = read_cpu_quota() or 0
cdef size_t _stack_size = 0


cdef int usable_cpus() noexcept nogil:
    # With OMP_PROC_BIND, OpenMP has narrowed this thread's own mask to one place.
    cdef int cpus = omp_get_num_procs() if omp_get_proc_bind() else acl_affinity_count()
    return max(1, min(cpus, _cpu_quota) if _cpu_quota else cpus)


cdef int openmp_max_threads() noexcept nogil:
    return min(omp_get_max_threads(), omp_get_thread_limit())


cdef bint openmp_is_built() noexcept nogil:
    return ACL_HAS_OPENMP


cdef bint _is_set(void* flag) noexcept nogil:
    return posix.load(<int64_t*>flag) != 0


cdef bint _is_clear(void* flag) noexcept nogil:
    return posix.load(<int64_t*>flag) == 0


cdef void* _pass_through(void* mutex) noexcept nogil:
    posix.pthread_mutex_lock(<posix.pthread_mutex_t*>mutex)
    posix.pthread_mutex_unlock(<posix.pthread_mutex_t*>mutex)
    return NULL


cdef int _threads_obtainable(int wanted) noexcept nogil:
    """Try the threads first, because libgomp exits the process when it cannot create one."""
    cdef int tried = wanted + SPARE_THREADS, created = 0, i
    cdef posix.pthread_t* threads = <posix.pthread_t*>calloc(tried, sizeof(posix.pthread_t))
    cdef posix.pthread_mutex_t hold
    cdef posix.pthread_attr_t attributes
    if not threads:
        return 0
    posix.pthread_attr_init(&attributes)
    if _stack_size:
        posix.pthread_attr_setstacksize(&attributes, _stack_size)
    posix.pthread_mutex_init(&hold, NULL)
    posix.pthread_mutex_lock(&hold)
    while created < tried and posix.pthread_create(threads + created, &attributes, _pass_through, &hold) == 0:
        created += 1
    posix.pthread_mutex_unlock(&hold)
    for i in range(created):
        posix.pthread_join(threads[i], NULL)
    posix.pthread_mutex_destroy(&hold)
    posix.pthread_attr_destroy(&attributes)
    free(threads)
    # Near a limit, leave the host process half of what remains.
    return wanted if created == tried else min(wanted, created // 2)


cdef void _serve(Team* team, int thread_id) noexcept nogil:
    cdef Seat* seat = team.seats + thread_id
    if thread_id == 0:
        posix.store(&team.size, omp_get_num_threads())
        gate_wake(&team.caller_gate)
    while True:
        gate_wait(&seat.gate, _is_set, &seat.state, FOREVER)
        if posix.replace(&seat.state, POSTED, RUNNING):
            team.task(team.context, thread_id)
            posix.store(&seat.state, IDLE)
            if posix.fetch_add(&team.running, -1) == 1:
                gate_wake(&team.caller_gate)
        elif posix.load(&seat.state) == DISMISSED:
            return


cdef void* _lead(void* argument) noexcept nogil:
    cdef Team* team = <Team*>argument
    acl_add_main_thread_cpus()  # the team outlives the caller that opened it, which may be pinned
    cdef int threads = 1 + _threads_obtainable(team.asked - 1)  # no-cython-lint: used by `parallel`
    with parallel(num_threads=threads):
        _serve(team, threadid())
    return NULL


cdef void _free_seats(Team* team) noexcept nogil:
    cdef int i
    for i in range(team.asked):
        gate_destroy(&team.seats[i].gate)
    free(team.seats)
    team.seats, team.asked, team.size = NULL, 0, 0


cdef void _close(Team* team) noexcept nogil:
    cdef int i
    for i in range(team.asked):
        posix.store(&team.seats[i].state, DISMISSED)
        gate_wake(&team.seats[i].gate)
    posix.pthread_join(team.leader, NULL)
    _free_seats(team)


cdef void _open(Team* team, int threads) noexcept nogil:
    """On failure the team is left with no threads."""
    cdef int i
    team.seats = <Seat*>calloc(threads, sizeof(Seat))
    if not team.seats:
        return
    team.asked = threads
    for i in range(threads):
        gate_init(&team.seats[i].gate)
    if posix.pthread_create(&team.leader, NULL, _lead, team) == 0:
        gate_wait(&team.caller_gate, _is_set, &team.size, FOREVER)
    else:
        _free_seats(team)


cdef Team* _reserve(int wanted) noexcept nogil:
    """Take the largest idle team, or a new one, for the CPUs that other callers have left."""
    global _teams
    cdef Team* best = NULL
    cdef Team* team = _teams
    cdef int busy = 0
    while team:
        busy += team.hired
        if not team.hired and (not best or team.asked > best.asked):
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
        gate_init(&best.caller_gate)
        best.next, _teams = _teams, best
    best.hired = wanted
    return best


cdef Team* team_acquire(int wanted) noexcept nogil:
    """Return a team that lends the caller min(hired, size) threads, or NULL if it should work alone."""
    global acl_holds_team
    wanted = min(wanted, omp_get_thread_limit())
    if wanted < 2 or acl_holds_team or omp_in_parallel():
        return NULL
    posix.pthread_mutex_lock(&_teams_mutex)
    cdef Team* team = _reserve(wanted)
    posix.pthread_mutex_unlock(&_teams_mutex)
    if not team:
        return NULL
    if team.asked < team.hired:
        if team.asked:
            _close(team)
        _open(team, team.hired)
    if team.size < 2:
        team_release(team)
        return NULL
    acl_holds_team = True
    return team


cdef void team_release(Team* team) noexcept nogil:
    global acl_holds_team
    acl_holds_team = False
    posix.pthread_mutex_lock(&_teams_mutex)
    team.hired = 0
    posix.pthread_mutex_unlock(&_teams_mutex)


cdef void team_start(Team* team, int threads, Task task, void* context) noexcept nogil:
    """Start `task` on threads 1 and up. The caller does thread 0's part, then calls team_finish."""
    cdef int i
    team.task, team.context = task, context
    posix.store(&team.running, threads - 1)
    for i in range(1, threads):
        posix.store(&team.seats[i].state, POSTED)
        gate_wake(&team.seats[i].gate)


cdef void team_excuse_latecomers(Team* team, int threads) noexcept nogil:
    """Withdraw the task from threads that have not woken yet."""
    cdef int i
    for i in range(1, threads):
        if posix.replace(&team.seats[i].state, POSTED, IDLE):
            posix.fetch_add(&team.running, -1)


cdef bint team_finish(Team* team, double seconds) noexcept nogil:
    return gate_wait(&team.caller_gate, _is_clear, &team.running, seconds)


cdef void _forget_teams() noexcept nogil:
    """A forked child has none of the threads. Its own teams get new leaders, and so new OpenMP pools."""
    global _teams
    _teams = NULL
    posix.pthread_mutex_init(&_teams_mutex, NULL)


cdef size_t _openmp_stack_size():
    text = os.environ.get("OMP_STACKSIZE") or os.environ.get("GOMP_STACKSIZE", "")
    match = re.fullmatch(r"(\d{1,9})\s*([BKMG]?)", text.strip().upper()) if text else None
    return int(match[1]) << 10 * "BKMG".index(match[2] or "K") if match else 0


_stack_size = _openmp_stack_size()
_forget_teams()
posix.pthread_atfork(NULL, NULL, _forget_teams)
