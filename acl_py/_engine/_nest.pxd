from acl_py._engine._worker cimport Worker
from acl_py.runtime._window cimport Span


cdef bint multiply_blocks(Worker* worker, Span cols, Span rows) noexcept nogil
cdef void prepare_shared_rows(Worker* worker, Span rows) noexcept nogil
