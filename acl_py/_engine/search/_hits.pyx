"""Selects and sorts hits, with few branches, since none could be predicted."""

from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from acl_py.runtime._crew cimport crew_fail, crew_stopped
from acl_py.runtime._status cimport NO_MEMORY


cdef enum:
    HITS_ON_STACK = 128
    HITS_PER_POLL = 1 << 14


cdef inline Hit* _pivot_of(Hit* hits, Py_ssize_t count, uint64_t* seed) noexcept nogil:
    """The median of three hits from scattered places, so that no natural order is a bad one."""
    cdef Hit* three[3]
    cdef int i
    for i in range(3):
        seed[0] = seed[0] * <uint64_t>6364136223846793005 + 1
        three[i] = hits + ((seed[0] >> 40) * <uint64_t>count >> 24)
    cdef bint ascends = is_worse(three[0][0], three[1][0])
    cdef bint second_is_extreme = is_worse(three[1][0], three[2][0]) != ascends
    cdef bint third_is_nearer = is_worse(three[0][0], three[2][0]) == ascends
    return three[1 + second_is_extreme * (2 * third_is_nearer - 1)]


cdef inline Py_ssize_t _partition(Hit* hits, Py_ssize_t count, Hit* place) noexcept nogil:
    """Put the hits that beat the one at `place` before it, and the others after it. Returns where it ends up."""
    cdef Hit pivot = place[0]
    cdef Py_ssize_t better = 0
    cdef Py_ssize_t i
    cdef Hit hit
    place[0] = hits[count - 1]
    for i in range(count - 1):
        hit = hits[i]
        hits[i] = hits[better]
        hits[better] = hit
        better += is_worse(pivot, hit)
    hits[count - 1] = hits[better]
    hits[better] = pivot
    return better


cdef inline void _move_extreme(Hit* hits, Py_ssize_t count, Py_ssize_t to, bint wants_best) noexcept nogil:
    """Swap the best hit, or else the worst, with the one at `to`."""
    cdef Py_ssize_t found = 0
    cdef Py_ssize_t i
    cdef Hit extreme = hits[0]
    for i in range(1, count):
        if is_worse(extreme, hits[i]) == wants_best:
            extreme = hits[i]
            found = i
    hits[found] = hits[to]
    hits[to] = extreme


cdef void select_hits(Hit* hits, Py_ssize_t count, Py_ssize_t k) noexcept nogil:
    cdef uint64_t seed = count
    cdef Py_ssize_t better
    while 1 < k < count:
        better = _partition(hits, count, _pivot_of(hits, count, &seed))
        if better == k - 1:
            return
        if better >= k:
            count = better
        else:
            hits += better + 1
            count -= better + 1
            k -= better + 1
    _move_extreme(hits, count, k - 1, k == 1)


cdef inline void _merge_halves(const Hit* halves, Py_ssize_t count, Hit* to) noexcept nogil:
    """It works from both ends at once. Neither end waits for the other, and neither can run out of a half."""
    cdef Py_ssize_t half = count // 2
    cdef Py_ssize_t left = 0
    cdef Py_ssize_t right = half
    cdef Py_ssize_t last_left = half - 1
    cdef Py_ssize_t last_right = count - 1
    cdef Py_ssize_t i, takes_right, takes_left
    for i in range(half):
        takes_right = is_worse(halves[left], halves[right])
        to[i] = halves[left + ((right - left) & -takes_right)]
        right += takes_right
        left += 1 - takes_right
        takes_left = is_worse(halves[last_left], halves[last_right])
        to[count - 1 - i] = halves[last_right + ((last_left - last_right) & -takes_left)]
        last_left -= takes_left
        last_right -= 1 - takes_left
    if count % 2:
        to[half] = halves[left if left <= last_left else right]


cdef bint _sort_with(Hit* hits, Hit* copy, Py_ssize_t count, Crew* crew, int thread_id) noexcept nogil:
    """Both arrays start with the same hits, two or more. They change roles at each level."""
    cdef Py_ssize_t half = count // 2
    if half > 1 and not _sort_with(copy, hits, half, crew, thread_id):
        return False
    if count - half > 1 and not _sort_with(copy + half, hits + half, count - half, crew, thread_id):
        return False
    _merge_halves(copy, count, hits)
    return count < HITS_PER_POLL or not crew_stopped(crew, thread_id)


cdef bint sort_hits(Hit* hits, Py_ssize_t count, Crew* crew, int thread_id) noexcept nogil:
    cdef Hit[HITS_ON_STACK] few
    if count < 2:
        return True
    cdef Hit* copy = &few[0] if count <= HITS_ON_STACK else <Hit*>malloc(count * sizeof(Hit))
    if not copy:
        crew_fail(crew, NO_MEMORY)
        return False
    memcpy(copy, hits, count * sizeof(Hit))
    cdef bint goes_on = _sort_with(hits, copy, count, crew, thread_id)
    if count > HITS_ON_STACK:
        free(copy)
    return goes_on
