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


cdef inline Span split_span(Span span, Py_ssize_t index, Py_ssize_t total) noexcept nogil:
    cdef Py_ssize_t count = iterations(span)
    return Span(
        min(span.end, span.start + span.step * share_start(count, index, total)),
        min(span.end, span.start + span.step * share_start(count, index + 1, total)),
        span.step,
    )
