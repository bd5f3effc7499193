from libc.stdint cimport int32_t, int64_t

from acl_py._ukernels._contract cimport acl_loops, acl_merge
from acl_py._engine._product cimport Product, Views


cdef enum:
    MAX_STRIP_ROWS = 32

cdef struct Output:
    const Product* product
    const Views* views
    const acl_loops* loops
    int a_shift, b_shift  # what packing added to the values of A and B, and so to their zero points
    int32_t* vectors      # scratch of output_scratch_size(capacity) bytes
    Py_ssize_t capacity, first_col
    const int64_t* col_sums
    acl_merge merge

cdef Py_ssize_t output_scratch_size(Py_ssize_t cols) noexcept nogil
cdef void output_select_columns(Output* output, Py_ssize_t first, Py_ssize_t cols, const int64_t* sums) noexcept nogil
cdef void output_write(
    Output* output, const void* acc, Py_ssize_t stride, Py_ssize_t first_row, Py_ssize_t rows, const int64_t* sums
) noexcept nogil
cdef bint output_write_wide(Output* output, int64_t* acc, Py_ssize_t row, int64_t row_sum) noexcept nogil
