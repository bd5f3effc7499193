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
    SHORT_RUN = 32        # values; a shorter run would spend its time on starting and ending
    TURNED_VALUES = 1024  # of a block of short runs, on the stack

cdef struct RowsPass:
    Crew crew
    const acl_rows* rows
    bint is_signed


cdef bint scales_for_ranges(
    const float* lows, const float* highs, Py_ssize_t count, bint symmetric, bint is_signed, float* scales,
    int32_t* zeros
) noexcept nogil:
    """The ranges include 0. Returns whether all are finite. Its loops have no branches, so that they vectorise."""
    cdef float steps = 127 if symmetric else 255, whole = 1 << 23  # floats this large are integers
    cdef int32_t shift = 128 * is_signed, is_finite = True
    cdef Py_ssize_t i
    if symmetric:
        for i in range(count):
            scales[i], zeros[i] = max(fabsf(lows[i]), highs[i]), 128 - shift
    else:
        for i in range(count):
            scales[i] = highs[i] - lows[i]
    for i in range(count):
        is_finite &= scales[i] <= FLT_MAX
        scales[i] = scales[i] / steps + <float>(scales[i] / steps == 0)
    for i in range(count if is_finite and not symmetric else 0):
        zeros[i] = min(<int32_t>(whole - lows[i] / scales[i] - whole), 255) - shift
    return is_finite


cdef void _process(Pass* job, acl_stretch* run, Py_ssize_t parameter, int thread_id) noexcept nogil:
    cdef float* lows
    cdef bint finite = True
    run.scale, run.zero_point = job.whole.scale + parameter, job.whole.zero_point + parameter
    if job.action == FIND_RANGE:
        lows = job.ranges + 2 * thread_id * job.parameters + parameter
        finite = job.loops.find_range(run, lows, lows + job.parameters)
    elif job.action == QUANTIZE:
        finite = job.loops.quantize(run)
    else:
        job.loops.dequantize(run)
    if not finite:
        crew_fail(&job.crew, NOT_FINITE)


cdef inline bint _has_short_runs(const Pass* job) noexcept nogil:
    return job.ndim > 1 and 0 < job.shape[0] < min(job.shape[1], <Py_ssize_t>SHORT_RUN)


cdef inline void _transpose(
    const Pass* job, char* to, const char* values, Py_ssize_t rows, Py_ssize_t cols, int size
) noexcept nogil:
    cdef acl_source source = acl_source(values, rows, cols, cols * size, size, 0)
    job.loops.copy(&source, to, size, rows * size, size)


cdef void _process_turned(Pass* job, const acl_stretch* block, Py_ssize_t parameter, int thread_id) noexcept nogil:
    """Transposes a block of short runs, so that the loops go along the next axis."""
    cdef float[<int>TURNED_VALUES] real
    cdef int32_t[<int>TURNED_VALUES] quantized
    cdef Py_ssize_t width = job.shape[0], runs = block.count // width, i
    cdef acl_stretch run = block[0]
    run.count, run.step = runs, job.parameter_strides[1]
    if job.action == DEQUANTIZE:
        _transpose(job, <char*>quantized, block.quantized, runs, width, run.size)
    else:
        _transpose(job, <char*>real, block.real, runs, width, 4)
    for i in range(width):
        run.real, run.quantized = <char*>(real + i * runs), <char*>quantized + i * runs * run.size
        _process(job, &run, parameter + i * job.parameter_strides[0], thread_id)
    if job.action == DEQUANTIZE:
        _transpose(job, block.real, <char*>real, width, runs, 4)
    elif job.action == QUANTIZE:
        _transpose(job, block.quantized, <char*>quantized, width, runs, run.size)


cdef void _run_part(void* argument, const Extent* part, int thread_id, int team_size) noexcept nogil:
    cdef Pass* job = <Pass*>argument
    cdef Py_ssize_t at = part.spans[0].start, end = part.spans[0].end, parameter, rest
    cdef bint turns = _has_short_runs(job)
    cdef Py_ssize_t stretch = job.shape[0] * (job.shape[1] if turns else 1)
    cdef acl_stretch run = job.whole
    cdef int axis
    while at < end:
        parameter, rest = 0, at
        for axis in range(job.ndim):
            parameter += rest % job.shape[axis] * job.parameter_strides[axis]
            rest //= job.shape[axis]
        run.count = min(stretch - at % stretch, end - at)
        run.real, run.quantized = job.whole.real + 4 * at, job.whole.quantized + run.size * at
        if turns:
            run.count = min(run.count, TURNED_VALUES // (32 * job.shape[0]) * 32 * job.shape[0])
            _process_turned(job, &run, parameter, thread_id)
        else:
            _process(job, &run, parameter, thread_id)
        at += run.count


cdef Status run_pass(Pass* job, int threads) noexcept nogil:
    cdef Extent window
    cdef Py_ssize_t step = VALUES_PER_PART // 4 * job.shape[0] if _has_short_runs(job) else VALUES_PER_PART
    window.ndim, window.spans[0] = 1, Span(0, job.whole.count, step)
    crew_hire(&job.crew, threads, job.whole.count > 1000 * VALUES_PER_MICROSECOND)
    schedule_each(&job.crew, &window, _run_part, job)
    return crew_dismiss(&job.crew)


cdef bint _round_symmetrically(const acl_rows* rows, const acl_loops* loops) noexcept nogil:
    cdef float low, high
    cdef int32_t zero
    cdef Py_ssize_t row
    cdef acl_stretch run = acl_stretch(NULL, NULL, rows.depth, 0, NULL, &zero, 1, True)
    for row in range(rows.rows):
        run.real, run.scale, low, high = <char*>rows.real + row * rows.real_stride, rows.scale + row, 0, 0
        run.quantized = rows.quantized + row * rows.quantized_stride
        if not loops.find_range(&run, &low, &high):
            return False
        scales_for_ranges(&low, &high, 1, True, True, rows.scale + row, &zero)
        loops.quantize(&run)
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
    some.zero_point = some.zero_point + first if some.zero_point else NULL
    if not (_round_symmetrically(&some, loops) if job.is_signed else loops.quantize_rows(&some)):
        crew_fail(&job.crew, NOT_FINITE)


cdef Status quantize_each_row(const acl_rows* rows, bint is_signed, int threads) noexcept nogil:
    cdef RowsPass job
    cdef Extent window
    job.rows, job.is_signed = rows, is_signed
    window.ndim, window.spans[0] = 1, Span(0, rows.rows, ceil_div(VALUES_PER_PART, rows.depth))
    crew_hire(&job.crew, threads_for_values(rows.rows * rows.depth, threads), False)
    schedule_each(&job.crew, &window, _run_rows, &job)
    return crew_dismiss(&job.crew)
