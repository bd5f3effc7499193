"""The squared norms of 8-bit vectors, plain or packed."""

from libc.stdint cimport int32_t
from libc.string cimport memset

from acl_py._engine._product cimport UINT8, lowest_of, panel_at
from acl_py._engine._rules cimport flip_of
from acl_py._ukernels._contract cimport ACL_MAX_NR, acl_method, acl_outlier, acl_source
from acl_py._ukernels._isa cimport machine


cdef enum:
    LINES_AT_ONCE = 256
    DEPTH_AT_ONCE = 32768  # Up to here a sum of squares fits int32.


cdef void _add_plain_squares(const Vectors* vectors, Py_ssize_t first, Py_ssize_t count,
                             int64_t* totals) noexcept nogil:
    """For up to LINES_AT_ONCE vectors."""
    cdef View rows = vectors.rows
    cdef acl_source source = acl_source(rows.data + first * rows.row_stride, count, 0, rows.row_stride,
                                        rows.col_stride, flip_of(lowest_of(vectors.element)))
    cdef int32_t[LINES_AT_ONCE] squares
    cdef Py_ssize_t depth = 0
    cdef Py_ssize_t i
    while depth < vectors.depth:
        source.depth = min(<Py_ssize_t>DEPTH_AT_ONCE, vectors.depth - depth)
        machine().isa.loops.sum_squares(&source, squares, NULL, NULL)
        for i in range(count):
            totals[i] += squares[i]
        source.data += source.depth * source.depth_stride
        depth += source.depth


cdef void _find_panel_squares(const Packed* packed, Py_ssize_t panel, int64_t* totals) noexcept nogil:
    """Of every column of the panel, as it was before packing."""
    cdef const acl_method* method = packed.method
    cdef int32_t[<int>ACL_MAX_NR] squares
    cdef Py_ssize_t depth = 0
    cdef Py_ssize_t i
    cdef acl_outlier outlier
    memset(totals, 0, sizeof(int64_t) * method.nr)
    while depth < packed.k:
        method.square_b(panel_at(packed, panel, depth), min(<Py_ssize_t>DEPTH_AT_ONCE, packed.k - depth), squares)
        for i in range(method.nr):
            totals[i] += squares[i]
        depth += DEPTH_AT_ONCE
    if packed.outlier_starts:
        for i in range(packed.outlier_starts[panel], packed.outlier_starts[panel + 1]):
            outlier = packed.outliers[i]
            totals[outlier.column] += outlier.value * outlier.value
    if packed.element == UINT8:
        # Packing took 128 off each value, and (x + 128)² is x² + 256 x + 128².
        for i in range(method.nr):
            totals[i] += 256 * packed.sums[panel * method.nr + i] + 128 * 128 * packed.k


cdef void _find_packed_squares(const Packed* packed, Py_ssize_t first, Py_ssize_t count,
                               int64_t* squares) noexcept nogil:
    cdef int64_t[<int>ACL_MAX_NR] totals
    cdef Py_ssize_t width = packed.method.nr
    cdef Py_ssize_t panel, col
    for panel in range(first // width, (first + count + width - 1) // width):
        _find_panel_squares(packed, panel, totals)
        for col in range(max(first, panel * width), min(first + count, (panel + 1) * width)):
            squares[col - first] = totals[col - panel * width]


cdef void find_squares(const Vectors* vectors, Py_ssize_t first, Py_ssize_t count, int64_t* squares) noexcept nogil:
    cdef Py_ssize_t done = 0
    if vectors.packed:
        _find_packed_squares(vectors.packed, first, count, squares)
        return
    memset(squares, 0, sizeof(int64_t) * count)
    while done < count:
        _add_plain_squares(vectors, first + done, min(<Py_ssize_t>LINES_AT_ONCE, count - done), squares + done)
        done += LINES_AT_ONCE
