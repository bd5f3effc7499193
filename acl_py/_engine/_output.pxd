from libc.stdint cimport int32_t, int64_t

from acl_py._engine._plan cimport Plan
from acl_py._engine._product cimport Product, Tile, Views
from acl_py._ukernels._contract cimport acl_loops, acl_merge
from acl_py.runtime._status cimport Status


cdef struct Output:
    const Product* product
    const Views* views
    const acl_loops* loops
    int a_shift, b_shift  # what packing added to the values of A and B, and so to their zero points
    bint is_swapped       # the sink expects the transposed product's tiles
    int thread_id
    # In scratch.
    int32_t* column_vectors
    int32_t* row_vectors
    char* staged
    Py_ssize_t column_room, row_room, staged_rows
    # Of the selected columns.
    Py_ssize_t first_col
    const int64_t* col_sums
    const void* start     # their one term, where the kernel finishes the sums
    acl_merge merge

cdef void output_init(
    Output* output, const Product* product, const Plan* plan, const Views* views, char* scratch, int thread_id
) noexcept nogil
cdef void output_select_columns(Output* output, Py_ssize_t first, Py_ssize_t cols, const int64_t* sums) noexcept nogil
cdef const int32_t* output_row_start(Output* output, const Tile* strip, const int64_t* row_sums) noexcept nogil
cdef Status output_write(Output* output, const Tile* sums, const int64_t* row_sums) noexcept nogil
cdef Status output_write_finished(Output* output, const Tile* values) noexcept nogil
