"""The squared norms of 8-bit vectors, plain or packed."""

from libc.stdint cimport int32_t
from libc.string cimport memset

from acl_py._engine._product cimport UINT8, lowest_of
from acl_py._engine._rules cimport flip_of
from acl_py._ukernels._contract cimport acl_outlier, acl_source, trailing_zeros
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._integers cimport ceil_div


cdef enum:
    LINES = 256  # at a time


cdef void _add_squares(acl_source source, int lines_per_total, int64_t* totals) noexcept nogil:
    """`lines_per_total` is a power of two."""
    cdef int32_t[LINES] sums
    cdef acl_source part = source
    cdef Py_ssize_t line = 0, depth, i
    cdef int shift = trailing_zeros(lines_per_total)
    while line < source.lines:
        part.lines, depth = min(<Py_ssize_t>LINES, source.lines - line), 0
        while depth < source.depth:
            part.data = source.data + line * source.line_stride + depth * source.depth_stride
            part.depth = min(<Py_ssize_t>LONGEST_NARROW_VECTOR, source.depth - depth)
            machine().isa.loops.sum_squares(&part, sums, NULL, NULL)
            for i in range(part.lines):
                totals[(line + i) >> shift] += sums[i]
            depth += part.depth
        line += LINES


cdef void _add_packed_squares(const Packed* packed, Py_ssize_t first, Py_ssize_t count, int64_t* totals) noexcept nogil:
    """A panel is laid out [depth / group][column][group], so each place in a group is a line."""
    cdef Py_ssize_t nr = packed.method.nr, group = packed.method.b_group, done = 0, panel, start, cols, i
    cdef acl_outlier outlier
    while done < count:
        panel, start = (first + done) // nr, (first + done) % nr
        cols = min(nr - start, count - done)
        _add_squares(acl_source(packed.data + panel * packed.panel_stride + start * group, cols * group,
                                ceil_div(packed.k, group), 1, nr * group, 0x80), group, totals + done)
        if packed.outlier_starts:
            for i in range(packed.outlier_starts[panel], packed.outlier_starts[panel + 1]):
                outlier = packed.outliers[i]
                if start <= outlier.column < start + cols:
                    totals[done + outlier.column - start] += outlier.value * outlier.value
        done += cols
    if packed.element == UINT8:  # packing took 128 off each value
        for i in range(count):
            totals[i] += 256 * packed.sums[first + i] + 128 * 128 * packed.k


cdef void find_squares(const Vectors* vectors, Py_ssize_t first, Py_ssize_t count, int64_t* squares) noexcept nogil:
    cdef View rows = vectors.rows
    memset(squares, 0, 8 * count)
    if vectors.packed:
        _add_packed_squares(vectors.packed, first, count, squares)
    else:
        _add_squares(acl_source(rows.data + first * rows.row_stride, count, vectors.depth, rows.row_stride,
                                rows.col_stride, flip_of(lowest_of(vectors.element))), 1, squares)
