"""The way back from a packed matrix to the values that it was made from."""

from acl_py._engine._pack cimport MATRICES, hire_for_panels, panels_in, schedule_panels
from acl_py._engine._product cimport panel_at, size_of
from acl_py._engine._rules cimport b_shift_of, flip_of
from acl_py._ukernels._contract cimport acl_outlier, acl_target
from acl_py.runtime._crew cimport Crew, crew_dismiss, crew_stopped
from acl_py.runtime._threads cimport DEFAULT_THREADS
from acl_py.runtime._window cimport Extent, Span


cdef enum:
    DEPTH_PER_STEP = 128  # A step's rows of the result stay in cache while its panels fill them.

cdef struct Unpacking:
    const Packed* packed
    char* plain
    Crew crew


cdef void _restore_outliers(
    const Packed* packed, Py_ssize_t panel, Py_ssize_t first_line, const acl_target* to
) noexcept nogil:
    """A guarded method left zeros in their places. The target is some of the panel's lines, over all of K."""
    cdef acl_outlier outlier
    cdef Py_ssize_t i, line, depth
    if not packed.outlier_starts:
        return
    for i in range(packed.outlier_starts[panel], packed.outlier_starts[panel + 1]):
        outlier = packed.outliers[i]
        line = outlier.column - first_line
        depth = 4 * <Py_ssize_t>outlier.quad + outlier.lane
        if 0 <= line < to.lines:
            to.data[line * to.line_stride + depth * to.depth_stride] = outlier.value ^ to.flip


cdef acl_target _place_of(const Unpacking* unpacking, Py_ssize_t matrix, Py_ssize_t panel) noexcept nogil:
    """Where a whole panel goes in the result."""
    cdef const Packed* packed = unpacking.packed
    cdef int size = size_of(packed.element)
    cdef Py_ssize_t first_col = panel % packed.panels * packed.method.nr
    return acl_target(
        data=unpacking.plain + (matrix * packed.k * packed.n + first_col) * size,
        lines=min(<Py_ssize_t>packed.method.nr, packed.n - first_col), depth=packed.k,
        line_stride=size, depth_stride=packed.n * size, flip=flip_of(b_shift_of(packed.element)),
    )


cdef void _unpack_part(void* argument, const Extent* part, int thread_id, int team_size) noexcept nogil:
    cdef Unpacking* unpacking = <Unpacking*>argument
    cdef const Packed* packed = unpacking.packed
    cdef Py_ssize_t matrix = part.spans[<int>MATRICES].start
    cdef Span panels = panels_in(packed, part)
    cdef Py_ssize_t depth = 0
    cdef Py_ssize_t panel
    cdef acl_target to
    while depth < packed.k:
        if crew_stopped(&unpacking.crew, thread_id):
            return
        for panel in range(panels.start, panels.end):
            to = _place_of(unpacking, matrix, panel)
            to.data += depth * to.depth_stride
            to.depth = min(packed.k - depth, <Py_ssize_t>DEPTH_PER_STEP)
            packed.method.unpack_b(panel_at(packed, panel, depth), 0, &to)
        depth += DEPTH_PER_STEP
    for panel in range(panels.start, panels.end):
        to = _place_of(unpacking, matrix, panel)
        _restore_outliers(packed, panel, 0, &to)


cdef Status unpack_all(const Packed* packed, char* plain) noexcept nogil:
    """Write the original values to a C-ordered array."""
    cdef Unpacking unpacking
    unpacking.packed = packed
    unpacking.plain = plain
    hire_for_panels(&unpacking.crew, packed, DEFAULT_THREADS, True)
    schedule_panels(&unpacking.crew, packed, _unpack_part, &unpacking)
    return crew_dismiss(&unpacking.crew)


cdef void unpack_column(const Packed* packed, Py_ssize_t col, char* line) noexcept nogil:
    """Write the original values of one column of a single 8-bit matrix."""
    cdef Py_ssize_t panel = col // packed.method.nr
    cdef Py_ssize_t first_line = col % packed.method.nr
    cdef acl_target to = acl_target(data=line, lines=1, depth=packed.k, line_stride=0, depth_stride=1,
                                    flip=flip_of(b_shift_of(packed.element)))
    packed.method.unpack_b(panel_at(packed, panel, 0), first_line, &to)
    _restore_outliers(packed, panel, first_line, &to)
