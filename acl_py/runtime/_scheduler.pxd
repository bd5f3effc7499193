from acl_py.runtime._crew cimport Crew
from acl_py.runtime._window cimport MAX_DIMENSIONS, Extent, split_span, spread_span


cdef enum Strategy:
    STATIC = 0
    DYNAMIC = 1
    STATIC_2D = 2

# A grid over a window. No dimension has more parts than iterations.
cdef struct Split:
    Py_ssize_t[<int>MAX_DIMENSIONS] parts
    bint is_static  # If so, all parts run at once, part i on thread i. Otherwise threads take them as they come free.

ctypedef void (*WindowTask)(void* context, const Extent* window, int thread_id, int team_size) noexcept nogil

cdef void schedule_split(
    Crew* crew, const Extent* window, const Split* split, WindowTask task, void* context
) noexcept nogil
cdef void schedule_window(
    Crew* crew, const Extent* window, int dimension, Strategy strategy, WindowTask task, void* context
) noexcept nogil
cdef void schedule_each(Crew* crew, const Extent* window, WindowTask task, void* context) noexcept nogil


cdef inline Py_ssize_t count_parts(const Extent* window, const Split* split) noexcept nogil:
    cdef Py_ssize_t count = 1
    cdef int dimension
    for dimension in range(window.ndim):
        count *= split.parts[dimension]
    return count


cdef inline Extent part_of(const Extent* window, const Split* split, Py_ssize_t index) noexcept nogil:
    """Parts are numbered along dimension 0 first."""
    cdef Extent part = window[0]
    cdef Py_ssize_t count
    cdef int dimension
    for dimension in range(window.ndim):
        count = split.parts[dimension]
        if count == 1:
            continue
        if split.is_static:
            part.spans[dimension] = split_span(window.spans[dimension], index % count, count)
        else:
            part.spans[dimension] = spread_span(window.spans[dimension], index % count, count)
        index //= count
    return part
