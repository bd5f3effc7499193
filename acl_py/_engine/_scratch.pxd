from acl_py._engine._plan cimport Plan
from acl_py._engine._product cimport Product
from acl_py._ukernels._contract cimport ACL_MERGE_OVERREAD
from acl_py.runtime._integers cimport ceil_div, round_up


cdef enum:
    CACHE_LINE = 64

cdef void lay_out_scratch(Plan* plan, const Product* product) noexcept nogil
cdef void lay_out_join(Plan* plan, const Product* product) noexcept nogil


cdef inline Py_ssize_t spaced(Py_ssize_t size) noexcept nogil:
    """A stride for rows or panels. It is never a multiple of 16 cache lines, so that they fall in different sets."""
    cdef Py_ssize_t lines = ceil_div(size, CACHE_LINE)
    return (lines + (lines % 16 == 0)) * CACHE_LINE


cdef inline Py_ssize_t padded(Py_ssize_t cols) noexcept nogil:
    """The elements to allow for a row of that many columns, so that a merge may read past its end."""
    return round_up(cols, 16) + ACL_MERGE_OVERREAD
