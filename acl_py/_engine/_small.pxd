from acl_py._engine._parts cimport Part
from acl_py._engine._worker cimport Worker


cdef void multiply_small(Worker* worker, const Part* part) noexcept nogil
