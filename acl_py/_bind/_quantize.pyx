"""Describes arrays to the passes between float32 and quantized values.

All arrays are C-ordered and aligned. Scales (float32) and zero points (int32) have the same shape,
which has the values' length or 1 on each axis.
"""

import numpy as np

from libc.stdint cimport int32_t

from acl_py._engine._quantize cimport (
    DEQUANTIZE,
    FIND_RANGE,
    QUANTIZE,
    QUANTIZE_ROWS,
    VALUES_PER_MICROSECOND,
    VALUES_PER_PART,
    Action,
    Pass,
    choose_scale,
    run_pass,
)
from acl_py._ukernels._contract cimport acl_run
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._crew cimport threads_worth
from acl_py.runtime._integers cimport ceil_div
from acl_py.runtime._status cimport NOT_FINITE, OVERFLOW, Status, raise_for
from acl_py.runtime._threads cimport checked_threads

cnp.import_array()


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
    job.loops, job.part_size = machine().isa.loops, VALUES_PER_PART
    job.whole = acl_run(real.data, values.data, cnp.PyArray_SIZE(real), job.parameter_strides[0], <float*>scale.data,
                        <int32_t*>zero.data, cnp.PyArray_ITEMSIZE(values), cnp.PyArray_ISSIGNED(values))


cdef int _threads_for(const Pass* job, int threads) noexcept:
    return threads_worth(<double>job.whole.count / VALUES_PER_MICROSECOND, threads)


cdef int _run(Pass* job, Action action, int threads, str name) except -1:
    cdef Status status
    job.action = action
    with nogil:
        status = run_pass(job, threads)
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
    job.part_size = x.shape[1] * ceil_div(VALUES_PER_PART, x.shape[1])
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
        if not choose_scale(lows[i], highs[i], symmetric, job.whole.is_signed, <float*>scale.data + i,
                            <int32_t*>zero.data + i):
            _raise_for(OVERFLOW, name)


def convert(str name, cnp.ndarray real, cnp.ndarray values, cnp.ndarray scale, cnp.ndarray zero, bint to_values,
            threads):
    """Fill `values` from `real`, or the other way round."""
    cdef Pass job
    _describe(&job, real, values, scale, zero)
    _run(&job, QUANTIZE if to_values else DEQUANTIZE, _threads_for(&job, checked_threads("threads", threads)), name)
