from acl_py._engine._plan cimport Plan, Wishes
from acl_py._engine._product cimport Product
from acl_py._ukernels._contract cimport ACL_MERGE_OVERREAD, acl_method
from acl_py._ukernels._isa cimport Machine
from acl_py.runtime._integers cimport ceil_div, round_up


cdef enum:
    CACHE_LINE = 64
    COLUMN_VECTORS = 6  # that the output keeps in scratch
    ROW_VECTORS = 3

cdef Py_ssize_t choose_blocks(
    Plan* plan, const Product* product, const Wishes* wishes, const Machine* machine
) noexcept nogil
cdef void lay_out_scratch(Plan* plan, const Product* product) noexcept nogil
cdef void lay_out_small(Plan* plan, const Product* product) noexcept nogil
cdef void lay_out_in_place(Plan* plan, const Product* product, const Machine* machine) noexcept nogil


cdef inline Py_ssize_t spaced(Py_ssize_t size) noexcept nogil:
    """A stride for rows or panels: never a multiple of 16 cache lines, so that they fall in different cache sets."""
    cdef Py_ssize_t lines = ceil_div(size, CACHE_LINE)
    return (lines + (lines % 16 == 0)) * CACHE_LINE


cdef inline Py_ssize_t padded(Py_ssize_t cols) noexcept nogil:
    """The elements of a column vector, or a staged row, in the output's scratch."""
    return round_up(cols, 16) + ACL_MERGE_OVERREAD


cdef inline Py_ssize_t even_block(Py_ssize_t count, Py_ssize_t most, Py_ssize_t multiple) noexcept nogil:
    """A block size near `most` that cuts `count` into about equal blocks."""
    if count > most:
        count = ceil_div(count, ceil_div(count, max(most - most % multiple, multiple)))
    return round_up(max(count, 1), multiple)


cdef inline Py_ssize_t col_unit(const acl_method* method, Py_ssize_t cols) noexcept nogil:
    """What to round a share of about `cols` columns to. Kernels take up to four panels at once."""
    return method.nr * (4 if cols >= 4 * method.nr else 2 if cols >= 2 * method.nr else 1)


cdef inline Py_ssize_t tallest_strip(const Plan* plan) noexcept nogil:
    return plan.strip_rows + plan.strip_slack
