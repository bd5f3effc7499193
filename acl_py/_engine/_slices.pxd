from acl_py._engine._output cimport output_size
from acl_py._engine._plan cimport Plan
from acl_py._engine._product cimport Product
from acl_py._engine._scratch cimport padded
from acl_py.runtime._crew cimport Crew


cdef enum:  # The join adds up a tile of at most this size at a time.
    JOIN_ROWS = 16
    JOIN_COLS = 256

cdef struct Join:
    Product* product
    const Plan* plan
    Crew* crew
    char* shared
    char* scratch              # This is the first thread's own scratch.
    Py_ssize_t scratch_stride  # The bytes from one thread's scratch to the next one's.
    const char** sets          # The sets of sums that some thread wrote.
    Py_ssize_t set_count

cdef void describe_slices(Product* slices, const Product* product, const Plan* plan, char* sums) noexcept nogil
cdef void join_slices(Join* join) noexcept nogil


cdef inline int sum_size(const Product* product) noexcept nogil:
    return 8 if product.wide else 4


cdef inline Py_ssize_t slice_size(const Product* product) noexcept nogil:
    """The bytes of one set of sums, which lie in C order."""
    return product.batches * product.m * product.n * sum_size(product)


cdef inline Py_ssize_t join_tile_size() noexcept nogil:
    return 8 * JOIN_ROWS * padded(JOIN_COLS)


cdef inline Py_ssize_t join_scratch_size(const Product* product) noexcept nogil:
    return join_tile_size() + output_size(product, JOIN_ROWS, JOIN_COLS)
