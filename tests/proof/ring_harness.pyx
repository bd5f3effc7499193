"""The ring's real code on plain threads, as a program that never starts Python."""

from libc.stdint cimport int64_t
from libc.stdio cimport fputs, printf, stderr
from posix.unistd cimport usleep

from acl_py.runtime cimport _posix as posix
from acl_py.runtime cimport _ring as ring
from acl_py.runtime cimport _system as system
from acl_py.runtime._status cimport ABORTED, OK, Status


cdef extern from "<stdlib.h>" nogil:
    int rand_r(unsigned*)
    void _Exit(int)

cdef enum:
    BLOCKS = 120
    MOST = 4       # users, and buffers
    PATIENCE = 10  # seconds

# `contents` and `times_reshaped` are plain memory, which only the ring orders.
cdef struct Run:
    ring.Ring ring
    int64_t[MOST] slots, contents
    int[BLOCKS] times_reshaped
    int aborts_at

cdef struct User:
    system.Thread thread
    Run* run
    unsigned seed
    bint may_abort


cdef void require(bint condition, const char* otherwise) noexcept nogil:
    if not condition:
        fputs(otherwise, stderr)
        _Exit(1)


cdef void dawdle(User* user) noexcept nogil:
    """Now and then for long enough that the others go to sleep."""
    cdef int draw = rand_r(&user.seed) % 64
    if draw < 16:
        usleep(1500 if draw == 0 else draw)


cdef void reshape(User* user, int block) noexcept nogil:
    dawdle(user)
    user.run.contents[block % user.run.ring.buffers] = block
    user.run.times_reshaped[block] += 1
    require(ring.ring_mark_reshaped(&user.run.ring, block) == OK, "a claim was lost")


cdef bint goes_on(Status status) noexcept nogil:
    require(status == OK or status == ABORTED, "a wait failed")
    return status == OK


cdef void walk(void* argument) noexcept nogil:
    cdef User* user = <User*>argument
    cdef Run* run = user.run
    cdef bint won = False
    cdef int block
    for block in range(BLOCKS):
        dawdle(user)
        if user.may_abort and block == run.aborts_at:
            ring.ring_abort(&run.ring)
        if not goes_on(ring.ring_lock(&run.ring, block, PATIENCE, &won)):
            break
        if won:
            reshape(user, block)
        elif block + 1 < BLOCKS and ring.ring_try_lock(&run.ring, block + 1):
            reshape(user, block + 1)
        if not goes_on(ring.ring_wait(&run.ring, block, PATIENCE)):
            break
        dawdle(user)
        require(run.contents[block % run.ring.buffers] == block, "a block was used out of turn")
        require(ring.ring_mark_unused(&run.ring, block) == OK, "a block was used out of turn")


cdef void exercise(int users, int buffers, int aborts_at) noexcept nogil:
    cdef User[MOST] team
    cdef Run run
    cdef int i
    run.aborts_at = aborts_at
    for i in range(BLOCKS):
        run.times_reshaped[i] = 0
    ring.ring_init(&run.ring, run.slots, users, buffers)
    for i in range(users):
        team[i].run, team[i].seed, team[i].may_abort = &run, 100 * users + 10 * buffers + i, i == 0
        require(system.thread_start(&team[i].thread, walk, &team[i], 0), "no thread")
    for i in range(users):
        system.thread_join(&team[i].thread)
    for i in range(BLOCKS):
        require((i < aborts_at) <= run.times_reshaped[i] <= 1, "a block was not reshaped exactly once")
    ring.ring_destroy(&run.ring)


cdef public int run_all "main"() noexcept nogil:
    cdef int users, buffers
    for users in range(2, MOST + 1):
        for buffers in range(1, MOST + 1):
            exercise(users, buffers, BLOCKS)
            exercise(users, buffers, 17)
    printf("finished\n")
    return 0
