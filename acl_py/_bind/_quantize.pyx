"""Threaded passes between float32 and quantized values.

All arrays are C-ordered and aligned. Scales (float32) and zero points (int32) have the same shape,
which has the values' length or 1 on each axis.
"""

import numpy as np

from libc.math cimport isfinite, rintf
from libc.stdint cimport int32_t

from acl_py._ukernels._contract cimport acl_loops, acl_run
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._crew cimport Crew, crew_dismiss, crew_fail, crew_hire, crew_share, threads_worth
from acl_py.runtime._integers cimport ceil_div
from acl_py.runtime._status cimport NOT_FINITE, OVERFLOW, Status, raise_for
from acl_py.runtime._threads cimport checked_threads

cnp.import_array()

cdef enum:
    MAX_AXES = 64
    VALUES_PER_ITEM = 16384
    VALUES_PER_MICROSECOND = 3000

cdef enum Action:
    FIND_RANGE, QUANTIZE, DEQUANTIZE, QUANTIZE_ROWS

cdef struct Pass:
    Action action
    Crew crew
    const acl_loops* loops
    acl_run whole
    Py_ssize_t item_size, parameters
    # Neighbouring axes are merged where the parameters vary along both or neither; the innermost is first.
    int ndim
    Py_ssize_t[MAX_AXES] shape, parameter_strides
    float* ranges  # for each thread, the lows and then the highs


cdef bint _choose_scale(float low, float high, bint symmetric, bint is_signed, float* scale,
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
        if finite and _choose_scale(low, high, False, False, <float*>run.scale, <int32_t*>run.zero_point):
            job.loops.quantize(run)
        elif finite:
            crew_fail(&job.crew, OVERFLOW)
    if not finite:
        crew_fail(&job.crew, NOT_FINITE)


cdef void _run_item(void* argument, Py_ssize_t item, int thread_id) noexcept nogil:
    cdef Pass* job = <Pass*>argument
    cdef Py_ssize_t at = item * job.item_size, end = min(at + job.item_size, job.whole.count), parameter, rest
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


cdef void _describe(Pass* job, cnp.ndarray real, cnp.ndarray values, cnp.ndarray scale, cnp.ndarray zero) noexcept:
    cdef Py_ssize_t stride
    cdef int axis
    job.ndim, job.parameters = 0, 1
    job.shape[0], job.parameter_strides[0] = 1, 0
    for axis in range(real.ndim - 1, -1, -1):
        if real.shape[axis] == 1:
            continue
        stride = job.parameters if scale.shape[axis] != 1 else 0
        job.parameters *= scale.shape[axis]
        if job.ndim and (stride == 0) == (job.parameter_strides[job.ndim - 1] == 0):
            job.shape[job.ndim - 1] *= real.shape[axis]
        else:
            job.shape[job.ndim], job.parameter_strides[job.ndim] = real.shape[axis], stride
            job.ndim += 1
    job.loops, job.item_size = machine().isa.loops, VALUES_PER_ITEM
    job.whole = acl_run(real.data, values.data, cnp.PyArray_SIZE(real), job.parameter_strides[0], <float*>scale.data,
                        <int32_t*>zero.data, cnp.PyArray_ITEMSIZE(values), cnp.PyArray_ISSIGNED(values))


cdef int _threads_for(const Pass* job, int threads) noexcept:
    return threads_worth(<double>job.whole.count / VALUES_PER_MICROSECOND, threads)


cdef int _run(Pass* job, Action action, int threads, str name) except -1:
    cdef Status status
    job.action = action
    with nogil:
        crew_hire(&job.crew, threads, job.whole.count > 1000 * VALUES_PER_MICROSECOND)
        crew_share(&job.crew, ceil_div(job.whole.count, job.item_size), _run_item, job)
        status = crew_dismiss(&job.crew)
    return _raise_for(status, name)


cdef int _raise_for(Status status, str name) except -1:
    if status == NOT_FINITE:
        raise ValueError(f"{name} holds NaN or infinity in float32, which cannot be quantized")
    if status == OVERFLOW:
        raise ValueError(f"the range of {name} overflows float32")
    return raise_for(status)


cdef int quantize_rows(cnp.ndarray x, cnp.ndarray values, cnp.ndarray scale, cnp.ndarray zero, int threads) except -1:
    """Asymmetric uint8 for each row of a matrix with columns, in one pass while the row is in cache."""
    cdef Pass job
    _describe(&job, x, values, scale, zero)
    job.ndim, job.whole.step = 2, 0
    job.shape[0], job.shape[1], job.parameter_strides[0], job.parameter_strides[1] = x.shape[1], x.shape[0], 0, 1
    job.item_size = x.shape[1] * ceil_div(VALUES_PER_ITEM, x.shape[1])
    return _run(&job, QUANTIZE_ROWS, _threads_for(&job, threads), "x")


def choose_scales(str name, cnp.ndarray x, cnp.ndarray values, cnp.ndarray scale, cnp.ndarray zero, bint symmetric,
                  threads):
    """Fill `scale` and `zero` from the range of `x`, for the type of `values`."""
    cdef Pass job
    _describe(&job, x, values, scale, zero)
    # Each thread has its own ranges, which must stay small beside x.
    cdef int count = min(_threads_for(&job, checked_threads("threads", threads)),
                         max(1, job.whole.count // (8 * max(job.parameters, 1))))
    cdef cnp.ndarray ranges = np.zeros((count, 2, job.parameters), np.float32)
    cdef Py_ssize_t i, thread
    cdef float* lows = <float*>ranges.data
    cdef float* highs = lows + job.parameters
    job.ranges = lows
    _run(&job, FIND_RANGE, count, name)
    for i in range(job.parameters):
        for thread in range(1, count):
            lows[i] = min(lows[i], lows[2 * thread * job.parameters + i])
            highs[i] = max(highs[i], highs[2 * thread * job.parameters + i])
        if not _choose_scale(lows[i], highs[i], symmetric, job.whole.is_signed, <float*>scale.data + i,
                             <int32_t*>zero.data + i):
            _raise_for(OVERFLOW, name)


def convert(str name, cnp.ndarray real, cnp.ndarray values, cnp.ndarray scale, cnp.ndarray zero, bint to_values,
            threads):
    """Fill `values` from `real`, or the other way round."""
    cdef Pass job
    _describe(&job, real, values, scale, zero)
    _run(&job, QUANTIZE if to_values else DEQUANTIZE, _threads_for(&job, checked_threads("threads", threads)), name)
