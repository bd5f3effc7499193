# What the passes share that are not products: their threads, their memory, and their parts of the input.
from acl_py._engine._run cimport Options
from acl_py._engine.conv._convolution cimport Convolution, pixels_in
from acl_py.runtime._crew cimport Crew, crew_hire, threads_worth
from acl_py.runtime._durations cimport POLLS_MICROSECONDS
from acl_py.runtime._integers cimport ceil_div
from acl_py.runtime._memory cimport pool_take
from acl_py.runtime._scheduler cimport WindowTask, schedule_each
from acl_py.runtime._window cimport Extent, Span


cdef enum:
    VALUES_PER_PART = 8192


cdef inline void hire_for(Crew* crew, double nanoseconds, const Options* options) noexcept nogil:
    """For a pass that would take one thread that long."""
    cdef double microseconds = nanoseconds / 1000
    cdef bint polls_signals = options.polls_signals and microseconds > POLLS_MICROSECONDS
    crew_hire(crew, threads_worth(microseconds, options.threads), polls_signals)


cdef inline char* take_memory(const Options* options, double size) noexcept nogil:
    """The size is a double because that of a broadcast input may be too large to count. Returns NULL on failure."""
    return pool_take(options.pool, <Py_ssize_t>size) if size < 2.0 ** 52 else NULL


cdef inline Py_ssize_t pixels_per_part(Py_ssize_t channels) noexcept nogil:
    return ceil_div(VALUES_PER_PART, channels)


cdef inline void schedule_pixels(
    Crew* crew, const Convolution* conv, Py_ssize_t channels, WindowTask task, void* context
) noexcept nogil:
    """Each part is some of the input's pixels (dimension 0) in one image (dimension 1)."""
    cdef Extent window
    window.ndim = 2
    window.spans[0] = Span(0, pixels_in(conv), pixels_per_part(channels))
    window.spans[1] = Span(0, conv.images, 1)
    if pixels_in(conv):
        schedule_each(crew, &window, task, context)
