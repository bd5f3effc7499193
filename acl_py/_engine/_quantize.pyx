"""Threaded passes between float32 and quantized values."""

from libc.math cimport isfinite, rintf

from acl_py.runtime._crew cimport crew_dismiss, crew_fail, crew_hire
from acl_py.runtime._scheduler cimport schedule_each
from acl_py.runtime._status cimport NOT_FINITE, OVERFLOW
from acl_py.runtime._window cimport Extent, Span


cdef bint choose_scale(float low, float high, bint symmetric, bint is_signed, float* scale,
                       int32_t* zero) noexcept nogil:
    """`low` and `high` include 0. Returns whether the range is finite."""
    cdef float steps = 127 if symmetric else 255, width = max(-low, high) if symmetric else high - low
    scale[0] = width / steps
    if scale[0] == 0:
        scale[0] = 1
    zero[0] = 128 if symmetric else <int32_t>rintf(min(-low / scale[0], steps))
    zero[0] -= 128 * is_signed
    return isfinite(width)


cdef void _process(Pass* job, acl_run* run, Py_ssize_t parameter, int thread_id) noexcept nogil:
    cdef float low = 0, high = 0
    cdef float* lows
    cdef bint finite = True
    if job.action == FIND_RANGE:
        lows = job.ranges + 2 * thread_id * job.parameters + parameter
        finite = job.loops.find_range(run, lows, lows + job.parameters)
    elif job.action == DEQUANTIZE:
        job.loops.dequantize(run)
    elif job.action == QUANTIZE:
        finite = job.loops.quantize(run)
    else:
        finite = job.loops.find_range(run, &low, &high)
        if finite and choose_scale(low, high, False, False, <float*>run.scale, <int32_t*>run.zero_point):
            job.loops.quantize(run)
        elif finite:
            crew_fail(&job.crew, OVERFLOW)
    if not finite:
        crew_fail(&job.crew, NOT_FINITE)


cdef void _run_part(void* argument, const Extent* part, int thread_id, int team_size) noexcept nogil:
    cdef Pass* job = <Pass*>argument
    cdef Py_ssize_t at = part.spans[0].start, end = part.spans[0].end, parameter, rest
    cdef acl_run run = job.whole
    cdef int axis
    while at < end:
        parameter, rest = 0, at
        for axis in range(job.ndim):
            parameter += rest % job.shape[axis] * job.parameter_strides[axis]
            rest //= job.shape[axis]
        run.count = min(job.shape[0] - at % job.shape[0], end - at)
        run.real, run.quantized = job.whole.real + 4 * at, job.whole.quantized + run.size * at
        run.scale, run.zero_point = job.whole.scale + parameter, job.whole.zero_point + parameter
        _process(job, &run, parameter, thread_id)
        at += run.count


cdef Status run_pass(Pass* job, int threads) noexcept nogil:
    cdef Extent window
    window.ndim, window.spans[0] = 1, Span(0, job.whole.count, job.part_size)
    crew_hire(&job.crew, threads, job.whole.count > 1000 * VALUES_PER_MICROSECOND)
    schedule_each(&job.crew, &window, _run_part, job)
    return crew_dismiss(&job.crew)
