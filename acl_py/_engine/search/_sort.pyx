"""A merge sort of hits, without branches, since none could be predicted."""

from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from acl_py._engine.search._heap cimport is_worse
from acl_py.runtime._crew cimport crew_fail, crew_stopped
from acl_py.runtime._status cimport NO_MEMORY


cdef enum:
    HITS_ON_STACK = 128
    HITS_PER_POLL = 1 << 14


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
