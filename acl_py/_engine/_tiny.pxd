from acl_py._engine._product cimport FLOAT32, Element, Packed
from acl_py._ukernels._contract cimport acl_source


cdef enum:
    TINY_MOST = 64  # of M, N and K

cdef void multiply_tiny(const acl_source* a, Element element, const Packed* b, char* out) noexcept nogil


cdef inline bint is_tiny(Py_ssize_t m, const Packed* b) noexcept nogil:
    return 0 < m <= TINY_MOST and 0 < b.n <= TINY_MOST and 0 < b.k <= TINY_MOST and b.element != FLOAT32
