from libc.stdint cimport int32_t, int64_t

from acl_py._engine._product cimport Product, Tile, Views
from acl_py._engine._scratch cimport padded
from acl_py._ukernels._contract cimport ACL_SLACK, acl_loops, acl_merge
from acl_py.runtime._status cimport Status


cdef enum:  # The vectors of parameters that it gathers in scratch. A stage uses scales or shifts, never both.
    TERMS, SUMS, ZEROS, FACTORS, ADDENDS, LEFT_SHIFTS, COLUMN_VECTORS

cdef enum:
    ROW_ZEROS, ROW_TERMS, ROW_SCALES, ROW_VECTORS

cdef struct Output:
    const Product* product
    const Views* views
    const acl_loops* loops
    int thread_id
    # The sums that it is given.
    int a_shift, b_shift  # Packing added these to the values of A and B, and so to their zero points.
    Py_ssize_t depth      # They are over this much of K.
    bint is_swapped       # The sink expects the transposed product's tiles.
    # Its scratch.
    int32_t* column_vectors
    int32_t* row_vectors
    char* staged
    Py_ssize_t column_room, row_room, staged_rows
    # The selected columns.
    Py_ssize_t first_col
    const int64_t* col_sums
    const void* start     # Their one term, for a kernel that finishes the sums.
    acl_merge merge

cdef void output_init(
    Output* output, const Product* product, const acl_loops* loops, const Views* views, char* scratch,
    Py_ssize_t rows, Py_ssize_t cols, int thread_id
) noexcept nogil
cdef void output_select_columns(Output* output, Py_ssize_t first, Py_ssize_t cols, const int64_t* sums) noexcept nogil
cdef const int32_t* output_row_start(Output* output, const Tile* strip, const int64_t* row_sums) noexcept nogil
cdef const acl_merge* output_merge_into_c(Output* output, const Tile* sums) noexcept nogil
cdef Status output_write(Output* output, const Tile* sums, const int64_t* row_sums) noexcept nogil
cdef Status output_write_finished(Output* output, const Tile* values) noexcept nogil


cdef inline Py_ssize_t output_size(const Product* product, Py_ssize_t rows, Py_ssize_t cols) noexcept nogil:
    """The scratch for tiles of up to that size: the vectors, a staged tile, and for a sink that tile transposed."""
    cdef Py_ssize_t size = product.stage.out_size
    cdef Py_ssize_t vectors = 4 * COLUMN_VECTORS * padded(cols) + 4 * ROW_VECTORS * padded(rows)
    cdef Py_ssize_t turned = size * padded(rows) * cols if product.sink and rows > 1 else 0
    return vectors + size * rows * padded(cols) + turned + ACL_SLACK
