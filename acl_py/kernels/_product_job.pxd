from acl_py._bind._arguments cimport Arguments
from acl_py._engine._plan cimport Plan
from acl_py.runtime._crew cimport Crew
from acl_py.runtime._kernel cimport Job
from acl_py.runtime._window cimport Extent


cdef class ProductJob(Job):
    cdef Arguments arguments
    cdef Plan plan
    cdef list watched  # each given array, and its place when the job was made; None if the job holds a copy of one
    cdef int watch(self, given, used) except -1
    cdef void multiply(self, const Extent* window, Crew* crew, int thread_id, char* workspace) noexcept nogil

cdef Py_ssize_t checked_block_size(str name, size) except -1
