"""Threaded passes between float32 and quantized values."""

from libc.float cimport FLT_MAX
from libc.math cimport fabsf

from acl_py._ukernels._contract cimport acl_source
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._crew cimport crew_dismiss, crew_fail, crew_hire
from acl_py.runtime._integers cimport ceil_div
from acl_py.runtime._scheduler cimport schedule_each
from acl_py.runtime._status cimport NOT_FINITE
from acl_py.runtime._window cimport Extent, Span


cdef enum:
    VALUES_PER_PART = 16384
    SHORT_STRETCH = 32    # With fewer values, a loop would spend its time on starting and ending.
    TURNED_VALUES = 1024  # Short stretches are transposed on the stack, this many values at a time.

cdef struct RowsPass:
    Crew crew
    const acl_rows* rows
    bint is_signed


cdef bint scales_for_ranges(
    const float* lows, const float* highs, Py_ssize_t count, bint symmetric, bint is_signed, float* scales,
    int32_t* zeros
) noexcept nogil:
    """The ranges include 0. Returns whether all are finite. Its loops have no branches, so that they vectorise."""
    cdef float steps = 127 if symmetric else 255
    cdef float whole = 1 << 23  # Floats this large are integers, so adding it rounds.
    cdef int32_t shift = 128 * is_signed
    cdef int32_t is_finite = True
    cdef Py_ssize_t i
    if symmetric:
        for i in range(count):
            scales[i] = max(fabsf(lows[i]), highs[i])
            zeros[i] = 128 - shift
    else:
        for i in range(count):
            scales[i] = highs[i] - lows[i]
    for i in range(count):
        is_finite &= scales[i] <= FLT_MAX
        scales[i] = scales[i] / steps + <float>(scales[i] / steps == 0)  # A scale of 0 becomes 1.
    if is_finite and not symmetric:
        for i in range(count):
            zeros[i] = min(<int32_t>(whole - lows[i] / scales[i] - whole), 255) - shift
    return is_finite


cdef void _process(Pass* job, acl_stretch* values, Py_ssize_t parameter, int thread_id) noexcept nogil:
    """`parameter` is the index of the first value's scale and zero point."""
    cdef float* lows
    cdef bint finite = True
    values.scale = job.whole.scale + parameter
    values.zero_point = job.whole.zero_point + parameter
    if job.action == FIND_RANGE:
        lows = job.ranges + 2 * thread_id * job.parameters + parameter
        finite = job.loops.find_range(values, lows, lows + job.parameters)
    elif job.action == QUANTIZE:
        finite = job.loops.quantize(values)
    else:
        job.loops.dequantize(values)
    if not finite:
        crew_fail(&job.crew, NOT_FINITE)


cdef inline bint _has_short_stretches(const Pass* job) noexcept nogil:
    return job.ndim > 1 and 0 < job.shape[0] < min(job.shape[1], <Py_ssize_t>SHORT_STRETCH)


cdef inline void _transpose(
    const Pass* job, char* to, const char* values, Py_ssize_t rows, Py_ssize_t cols, int size
) noexcept nogil:
    cdef acl_source source = acl_source(values, rows, cols, cols * size, size, 0)
    job.loops.copy(&source, to, size, rows * size, size)


cdef void _process_turned(Pass* job, const acl_stretch* given, Py_ssize_t parameter, int thread_id) noexcept nogil:
    """Transpose several short stretches, so that the loops go along the next axis."""
    cdef float[<int>TURNED_VALUES] real
    cdef int32_t[<int>TURNED_VALUES] quantized
    cdef Py_ssize_t width = job.shape[0]
    cdef Py_ssize_t height = given.count // width
    cdef Py_ssize_t i
    cdef acl_stretch column = given[0]
    column.count = height
    column.step = job.parameter_strides[1]
    if job.action == DEQUANTIZE:
        _transpose(job, <char*>quantized, given.quantized, height, width, column.size)
    else:
        _transpose(job, <char*>real, given.real, height, width, 4)
    for i in range(width):
        column.real = <char*>(real + i * height)
        column.quantized = <char*>quantized + i * height * column.size
        _process(job, &column, parameter + i * job.parameter_strides[0], thread_id)
    if job.action == DEQUANTIZE:
        _transpose(job, given.real, <char*>real, width, height, 4)
    elif job.action == QUANTIZE:
        _transpose(job, given.quantized, <char*>quantized, width, height, column.size)


cdef inline Py_ssize_t _parameter_of(const Pass* job, Py_ssize_t value) noexcept nogil:
    cdef Py_ssize_t parameter = 0
    cdef int axis
    for axis in range(job.ndim):
        parameter += value % job.shape[axis] * job.parameter_strides[axis]
        value //= job.shape[axis]
    return parameter


cdef void _run_part(void* argument, const Extent* part, int thread_id, int team_size) noexcept nogil:
    cdef Pass* job = <Pass*>argument
    cdef bint turns = _has_short_stretches(job)
    cdef Py_ssize_t longest = job.shape[0] * (job.shape[1] if turns else 1)
    cdef Py_ssize_t at = part.spans[0].start
    cdef Py_ssize_t unit = SHORT_STRETCH * job.shape[0]  # Its columns are long enough for the loops.
    cdef acl_stretch values = job.whole
    while at < part.spans[0].end:
        values.count = min(longest - at % longest, part.spans[0].end - at)
        values.real = job.whole.real + 4 * at
        values.quantized = job.whole.quantized + values.size * at
        if turns:
            values.count = min(values.count, TURNED_VALUES // unit * unit)
            _process_turned(job, &values, _parameter_of(job, at), thread_id)
        else:
            _process(job, &values, _parameter_of(job, at), thread_id)
        at += values.count


cdef Status run_pass(Pass* job, int threads) noexcept nogil:
    cdef Py_ssize_t step = VALUES_PER_PART // 4 * job.shape[0] if _has_short_stretches(job) else VALUES_PER_PART
    cdef bint takes_a_millisecond = job.whole.count > 1000 * VALUES_PER_MICROSECOND
    cdef Extent window
    window.ndim = 1
    window.spans[0] = Span(0, job.whole.count, step)
    crew_hire(&job.crew, threads, takes_a_millisecond)
    schedule_each(&job.crew, &window, _run_part, job)
    return crew_dismiss(&job.crew)


cdef bint _round_symmetrically(const acl_rows* rows, const acl_loops* loops) noexcept nogil:
    cdef float low, high
    cdef int32_t zero
    cdef Py_ssize_t row
    cdef acl_stretch values = acl_stretch(NULL, NULL, rows.depth, 0, NULL, &zero, 1, True)
    for row in range(rows.rows):
        values.real = <char*>rows.real + row * rows.real_stride
        values.quantized = rows.quantized + row * rows.quantized_stride
        values.scale = rows.scale + row
        low = high = 0
        if not loops.find_range(&values, &low, &high):
            return False
        scales_for_ranges(&low, &high, 1, True, True, rows.scale + row, &zero)
        loops.quantize(&values)
        if rows.zero_point:
            rows.zero_point[row] = zero
    return True


cdef void _run_rows(void* argument, const Extent* part, int thread_id, int team_size) noexcept nogil:
    cdef RowsPass* job = <RowsPass*>argument
    cdef const acl_loops* loops = machine().isa.loops
    cdef Py_ssize_t first = part.spans[0].start
    cdef acl_rows some = job.rows[0]
    some.rows = part.spans[0].end - first
    some.real += first * some.real_stride
    some.quantized += first * some.quantized_stride
    some.scale += first
    if some.zero_point:
        some.zero_point += first
    if not (_round_symmetrically(&some, loops) if job.is_signed else loops.quantize_rows(&some)):
        crew_fail(&job.crew, NOT_FINITE)


cdef Status quantize_each_row(const acl_rows* rows, bint is_signed, int threads) noexcept nogil:
    cdef RowsPass job
    cdef Extent window
    job.rows = rows
    job.is_signed = is_signed
    window.ndim = 1
    window.spans[0] = Span(0, rows.rows, ceil_div(VALUES_PER_PART, rows.depth))
    crew_hire(&job.crew, threads_for_values(rows.rows * rows.depth, threads), False)
    schedule_each(&job.crew, &window, _run_rows, &job)
    return crew_dismiss(&job.crew)
