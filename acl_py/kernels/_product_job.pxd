from acl_py._bind._arguments cimport Arguments
from acl_py._engine._nest cimport Region
from acl_py._engine._plan cimport Plan
from acl_py.runtime._crew cimport Crew
from acl_py.runtime._kernel cimport Job


cdef class ProductJob(Job):
    cdef Arguments arguments
    cdef Plan plan
    cdef void multiply(
        self, Region region, Py_ssize_t first_batch, Py_ssize_t end_batch, Crew* crew, int thread_id, char* workspace
    ) noexcept nogil

cdef Py_ssize_t checked_block_size(str name, size) except -1
