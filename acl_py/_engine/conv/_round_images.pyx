"""A Conv that rounds each image with one scale, and convolves the bytes.

One pass finds each image's range, and a second rounds it into scratch. Both widen and rotate the pixels that they read,
which costs less than keeping them as floats in between.
"""

from libc.stdint cimport int32_t

from acl_py._engine._product cimport A_ZERO, ROW_SCALE, Product, parameter_view
from acl_py._engine._quantize cimport scales_for_ranges
from acl_py._engine._run cimport APART
from acl_py._engine.conv._convolution cimport channels_in, input_pixels, pixels_in, use_contiguous_x
from acl_py._engine.conv._exact cimport has_empty_result, run_convolution
from acl_py._engine.conv._passes cimport hire_for, pixels_per_part, schedule_pixels, take_memory
from acl_py._engine.conv._staging cimport Staging, are_adjacent_singles, stage_pixels, take_terms_of
from acl_py._ukernels._contract cimport acl_source, acl_stretch
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._crew cimport Crew, crew_dismiss, crew_fail
from acl_py.runtime._integers cimport ceil_div, round_up
from acl_py.runtime._memory cimport pool_return
from acl_py.runtime._status cimport NO_MEMORY, NOT_FINITE, OK
from acl_py.runtime._window cimport Extent


cdef struct Range:
    float low, high

cdef struct Rounding:
    const Convolution* conv
    Staging staging
    Crew crew
    Py_ssize_t parts         # of each image
    Py_ssize_t staged_size
    # These lie in one piece of memory, in this order.
    char* staged             # For each thread, a part's floats.
    Range* ranges            # For each part.
    float* scales            # This and the next have a value for each image.
    int32_t* zero_points
    char* rounded


cdef acl_stretch _floats_of(const Rounding* job, const Extent* part, int thread_id) noexcept nogil:
    """The part's values, rotated and adjacent, with their image's parameters and the place for their bytes."""
    cdef const Convolution* conv = job.conv
    cdef Py_ssize_t channels = channels_in(conv)
    cdef Py_ssize_t image = part.spans[1].start
    cdef Py_ssize_t first = part.spans[0].start
    cdef Py_ssize_t count = part.spans[0].end - first
    cdef Py_ssize_t done = 0
    cdef float* staged = <float*>(job.staged + thread_id * job.staged_size)
    cdef acl_source pixels = input_pixels(conv, image, first, count)
    cdef const char* real = pixels.data
    if job.staging.layer.input_factors or pixels.lines < count or not are_adjacent_singles(&job.staging, &pixels):
        real = <char*>staged
        while done < count:
            pixels = input_pixels(conv, image, first + done, count - done)
            stage_pixels(&job.staging, &pixels, staged + done * channels)
            done += pixels.lines
    return acl_stretch(<char*>real, job.rounded + (image * pixels_in(conv) + first) * channels, count * channels, 0,
                       job.scales + image, job.zero_points + image, 1, False)


cdef void _find_range(void* argument, const Extent* part, int thread_id, int team_size) noexcept nogil:
    cdef Rounding* job = <Rounding*>argument
    cdef acl_stretch values = _floats_of(job, part, thread_id)
    cdef Range found = Range(0, 0)
    if not job.staging.loops.find_range(&values, &found.low, &found.high):
        crew_fail(&job.crew, NOT_FINITE)
    job.ranges[part.spans[1].start * job.parts + part.spans[0].start // part.spans[0].step] = found


cdef void _choose_scales(Rounding* job) noexcept nogil:
    cdef const Range* part = job.ranges
    cdef Py_ssize_t image, _index
    cdef Range whole
    for image in range(job.conv.images):
        whole = Range(0, 0)
        for _index in range(job.parts):
            whole = Range(min(whole.low, part.low), max(whole.high, part.high))
            part += 1
        if not scales_for_ranges(&whole.low, &whole.high, 1, False, False, job.scales + image, job.zero_points + image):
            crew_fail(&job.crew, NOT_FINITE)


cdef void _round(void* argument, const Extent* part, int thread_id, int team_size) noexcept nogil:
    cdef Rounding* job = <Rounding*>argument
    cdef acl_stretch values = _floats_of(job, part, thread_id)
    if not job.staging.loops.quantize(&values):
        crew_fail(&job.crew, NOT_FINITE)


cdef bint _take_memory(Rounding* job, const Options* options) noexcept nogil:
    cdef const Convolution* conv = job.conv
    cdef Py_ssize_t channels = channels_in(conv)
    job.parts = ceil_div(pixels_in(conv), pixels_per_part(channels))
    job.staged_size = round_up(4 * pixels_per_part(channels) * channels, APART)
    cdef double per_image = (job.parts + 1.0) * sizeof(Range) + <double>pixels_in(conv) * channels
    job.staged = take_memory(options, job.crew.size * job.staged_size + conv.images * per_image + APART)
    if not job.staged:
        return False
    job.ranges = <Range*>(job.staged + job.crew.size * job.staged_size)
    job.scales = <float*>(job.ranges + conv.images * job.parts)
    job.zero_points = <int32_t*>(job.scales + conv.images)
    job.rounded = job.staged + round_up(<char*>(job.zero_points + conv.images) - job.staged, APART)
    return True


cdef Status _round_images(Rounding* job, const Options* options) noexcept nogil:
    """Afterwards `staged` is NULL, or memory to return."""
    cdef const Convolution* conv = job.conv
    cdef double values = <double>conv.images * pixels_in(conv) * channels_in(conv)
    hire_for(&job.crew, values * machine().rates.round_float * (2 if job.staging.layer.input_factors else 1), options)
    if not _take_memory(job, options):
        crew_fail(&job.crew, NO_MEMORY)
        return crew_dismiss(&job.crew)
    schedule_pixels(&job.crew, conv, channels_in(conv), _find_range, job)
    if job.crew.status == OK:
        _choose_scales(job)
        schedule_pixels(&job.crew, conv, channels_in(conv), _round, job)
    return crew_dismiss(&job.crew)


cdef void _describe_terms(Product* terms, const Rounding* job) noexcept nogil:
    cdef Py_ssize_t image_step = 4 if job.conv.images > 1 else 0
    take_terms_of(terms, job.staging.layer)
    terms.views.of[<int>A_ZERO] = parameter_view(A_ZERO, job.zero_points, image_step)
    terms.views.of[<int>ROW_SCALE] = parameter_view(ROW_SCALE, job.scales, image_step)


cdef Status run_rounding_images(
    const Layer* layer, const Convolution* conv, FloatType type, const Options* options
) noexcept nogil:
    cdef Convolution exact = conv[0]
    cdef Rounding job
    if has_empty_result(conv):
        return OK
    job.conv = conv
    job.staging = Staging(layer, machine().isa.loops, type, conv.filters.inputs)
    cdef Status status = _round_images(&job, options)
    if status == OK:
        use_contiguous_x(&exact, job.rounded, channels_in(conv))
        _describe_terms(exact.terms, &job)
        status = run_convolution(&exact, options)
    if job.staged:
        pool_return(options.pool, job.staged)
    return status
