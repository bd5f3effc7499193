# What a part of a plan's window stands for.
#
# A symmetric product computes only its lower triangle, so a grid would have empty parts above the diagonal. Instead its
# rows are cut into bands, and the columns of the window go through each band in turn, as far as the diagonal:
#
#     ┌───┐
#     │ 0 │
#     ├───┴───┐            ┌───┬───────┬───────────┐
#     │   1   │       ──►  │ 0 │   1   │     2     │
#     ├───────┴───┐        └───┴───────┴───────────┘
#     │     2     │
#     └───────────┘
#
# A part that crosses from one band to the next is then several rectangles of the result. Any other part is one.
from acl_py._engine._plan cimport BATCHES, COLS, ROWS, SLICES, Plan
from acl_py._engine._product cimport Product
from acl_py.runtime._integers cimport ceil_div
from acl_py.runtime._window cimport Extent, Span


cdef struct Part:
    Span cols, rows, batches
    Py_ssize_t slice

# Start with zeros, and call `next_rectangle`.
cdef struct Rectangle:
    Span cols, rows
    Py_ssize_t bands_seen, width_seen


cdef inline Part part_in(const Plan* plan, const Extent* window) noexcept nogil:
    """A kernel's window has no dimension for slices."""
    cdef Part part
    part.cols = window.spans[<int>ROWS if plan.has_rows_first else <int>COLS]
    part.rows = window.spans[<int>COLS if plan.has_rows_first else <int>ROWS]
    part.batches = window.spans[<int>BATCHES]
    part.slice = window.spans[<int>SLICES].start if window.ndim > SLICES else 0
    return part


cdef inline Span depths_of(const Plan* plan, const Product* product, Py_ssize_t slice) noexcept nogil:
    return Span(slice * plan.slice_depth, min((slice + 1) * plan.slice_depth, product.k), 1)


cdef inline Py_ssize_t width_of_bands(Py_ssize_t n, Py_ssize_t band_rows) noexcept nogil:
    """The columns in the window of a symmetric product."""
    cdef Py_ssize_t bands = ceil_div(n, band_rows)
    return bands * (bands - 1) // 2 * band_rows + n


cdef inline bint next_rectangle(
    const Plan* plan, const Product* product, const Part* part, Rectangle* rectangle
) noexcept nogil:
    """Move on to the part's next rectangle, and return whether there is one."""
    cdef Py_ssize_t first_row, band_start
    if not product.is_symmetric:
        rectangle.cols = part.cols
        rectangle.rows = part.rows
        rectangle.bands_seen += 1
        return rectangle.bands_seen == 1
    while rectangle.width_seen < part.cols.end:
        first_row = rectangle.bands_seen * plan.band_rows
        band_start = rectangle.width_seen
        rectangle.rows = Span(first_row, min(first_row + plan.band_rows, product.m), 1)
        rectangle.bands_seen += 1
        rectangle.width_seen += rectangle.rows.end
        if rectangle.width_seen > part.cols.start:
            rectangle.cols = Span(max(part.cols.start - band_start, 0),
                                  min(part.cols.end - band_start, rectangle.rows.end), 1)
            return True
    return False
