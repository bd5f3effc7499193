from acl_py._engine._product cimport Product, Views
from acl_py.runtime._crew cimport Crew


cdef enum Side:
    NEITHER, READS_A, READS_B

cdef enum:
    IN_PLACE_LINES = 4096  # the most that one call takes

cdef Side in_place_side(const Product* product) noexcept nogil
cdef Py_ssize_t in_place_scratch_size(Py_ssize_t lines) noexcept nogil
cdef void multiply_in_place(
    const Product* product, const Views* views, Side side, Py_ssize_t first, Py_ssize_t lines, char* scratch,
    Crew* crew, int thread_id
) noexcept nogil
