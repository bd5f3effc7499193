from acl_py._ukernels._contract cimport acl_isa, acl_method
from acl_py._engine._product cimport Product


cdef enum:
    MAX_BLOCK_DEPTH = 32768  # the raw sums of one block always fit int32

cdef struct Plan:
    const acl_isa* isa
    const acl_method* method
    int a_shift, b_shift              # what packing adds to the values
    bint needs_row_sums, needs_col_sums
    Py_ssize_t rows, cols, depth      # of a block
    Py_ssize_t most_rows, depth_blocks
    bint keeps_a                      # the packed rows span all of K, so they serve every block of columns
    Py_ssize_t a_stride, b_stride     # between panels in scratch
    Py_ssize_t acc_stride
    Py_ssize_t b_size                 # of a reshaped block; its column sums follow its panels
    # Offsets in one thread's scratch, which starts with packed A.
    Py_ssize_t b_at, acc_at, wide_at, row_sums_at, col_sums_at, new_sums_at, output_at, scratch_size

cdef void plan_blocks(Plan* plan, const Product* product, Py_ssize_t depth, Py_ssize_t cols) noexcept nogil
cdef void plan_scratch(Plan* plan, const Product* product, bint reshapes_privately) noexcept nogil
cdef Py_ssize_t panel_size(Py_ssize_t depth, int width, int size) noexcept nogil
cdef Py_ssize_t col_unit(const acl_method* method, Py_ssize_t cols) noexcept nogil
cdef Py_ssize_t even_block(Py_ssize_t count, Py_ssize_t most, Py_ssize_t multiple) noexcept nogil
