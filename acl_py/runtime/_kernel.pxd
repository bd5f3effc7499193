from acl_py.runtime._crew cimport Crew
from acl_py.runtime._window cimport Extent, Window


cdef class Job:
    cdef Window window
    cdef int split_dimension  # the best one to split, or -1 for the longest
    cdef bint is_current(self) except -1
    cdef int check_threads(self, int threads) except -1
    cdef void execute(self, const Extent* window, Crew* crew, int thread_id, int slot) noexcept nogil

cdef class Kernel:
    cdef tuple _configuration
    cdef int _configure(self, dict tensors, dict options) except -1
    cdef int _change_option(self, str name, value) except -1
    cdef Job _make_job(self, dict tensors, dict options)
    cdef Job _bind(self, tensors, dict changed_options=*)

cdef Window checked_subwindow(window, Window whole)
