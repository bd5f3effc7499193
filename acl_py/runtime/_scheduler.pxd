from acl_py.runtime._crew cimport Crew
from acl_py.runtime._window cimport MAX_DIMENSIONS, Extent


cdef enum Strategy:
    STATIC = 0
    DYNAMIC = 1
    STATIC_2D = 2

# A grid over a window. No dimension has more parts than iterations.
cdef struct Split:
    Py_ssize_t[<int>MAX_DIMENSIONS] parts
    bint is_static  # the parts run all at once, part i on thread i; otherwise threads take them as they come free

ctypedef void (*WindowTask)(void* context, const Extent* window, int thread_id, int team_size) noexcept nogil

cdef void schedule_split(
    Crew* crew, const Extent* window, const Split* split, WindowTask task, void* context
) noexcept nogil
cdef void schedule_window(
    Crew* crew, const Extent* window, int dimension, Strategy strategy, WindowTask task, void* context
) noexcept nogil
cdef void schedule_each(Crew* crew, const Extent* window, WindowTask task, void* context) noexcept nogil
