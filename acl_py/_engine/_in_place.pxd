from acl_py._engine._worker cimport Worker
from acl_py.runtime._window cimport Span


cdef bint multiply_in_place(Worker* worker, Span cols, Span rows) noexcept nogil
