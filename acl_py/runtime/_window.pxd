from acl_py.runtime._integers cimport ceil_div, share_start


cdef enum:
    MAX_DIMENSIONS = 6

cdef struct Span:
    Py_ssize_t start, end, step

cdef struct Extent:
    int ndim
    Span[MAX_DIMENSIONS] spans

cdef class Window:
    cdef Extent extent

cdef Window window_of(const Extent* extent)


cdef inline Py_ssize_t iterations(Span span) noexcept nogil:
    return ceil_div(span.end - span.start, span.step)


cdef inline bint is_empty(const Extent* extent) noexcept nogil:
    cdef int dimension
    for dimension in range(extent.ndim):
        if extent.spans[dimension].start == extent.spans[dimension].end:
            return True
    return False


cdef inline Span _some_iterations(Span span, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    return Span(min(span.end, span.start + span.step * first), min(span.end, span.start + span.step * end), span.step)


cdef inline Span split_span(Span span, Py_ssize_t index, Py_ssize_t total) noexcept nogil:
    """Part `index` of `total`. The larger parts come first."""
    cdef Py_ssize_t count = iterations(span)
    return _some_iterations(span, share_start(count, index, total), share_start(count, index + 1, total))


cdef inline Span spread_span(Span span, Py_ssize_t index, Py_ssize_t total) noexcept nogil:
    """The same, but the larger parts are spread out, so that any few consecutive ones add up to about the same."""
    cdef Py_ssize_t size = iterations(span) // total
    cdef Py_ssize_t rest = iterations(span) % total
    cdef Py_ssize_t start = size * index + rest * index // total
    cdef Py_ssize_t end = size * (index + 1) + rest * (index + 1) // total
    return _some_iterations(span, start, end)
