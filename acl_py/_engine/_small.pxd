from acl_py._engine._worker cimport Worker
from acl_py.runtime._window cimport Extent


cdef void multiply_small(Worker* worker, const Extent* window) noexcept nogil
