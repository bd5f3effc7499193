from acl_py._engine._plan cimport Plan
from acl_py._engine._product cimport Product, Views
from acl_py._engine._worker cimport Worker
from acl_py.runtime._window cimport Span


cdef void reshape_block(
    const Product* product, const Plan* plan, const Views* views, Py_ssize_t col, Py_ssize_t cols, Py_ssize_t depth,
    char* block
) noexcept nogil
cdef bint multiply_blocks(Worker* worker, Span cols, Span rows) noexcept nogil
