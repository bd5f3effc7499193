from acl_py.runtime._crew cimport Crew
from acl_py.runtime._window cimport Extent


cdef enum Strategy:
    STATIC = 0
    DYNAMIC = 1
    STATIC_2D = 2

ctypedef void (*WindowTask)(void* context, const Extent* window, int thread_id, int team_size) noexcept nogil

cdef void schedule_window(
    Crew* crew, const Extent* window, int dimension, Strategy strategy, WindowTask task, void* context
) noexcept nogil
