"""Describes arrays to the passes between float32 and quantized values.

All arrays are C-ordered and aligned. Scales (float32) and zero points (int32) have the same shape,
which has the values' length or 1 on each axis.
"""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int32_t

from acl_py._engine._quantize cimport (
    DEQUANTIZE,
    FIND_RANGE,
    QUANTIZE,
    Action,
    Pass,
    run_pass,
    scales_for_ranges,
    threads_for_values,
)
from acl_py._ukernels._contract cimport acl_stretch, acl_source
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._status cimport NOT_FINITE, Status, raise_for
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
    job.loops = machine().isa.loops
    job.whole = acl_stretch(
        real.data, values.data, cnp.PyArray_SIZE(real), job.parameter_strides[0], <float*>scale.data,
        <int32_t*>zero.data, cnp.PyArray_ITEMSIZE(values), cnp.PyArray_ISSIGNED(values),
    )


cdef int _threads_for(const Pass* job, threads) except -1:
    return threads_for_values(job.whole.count, checked_threads("threads", threads))


cdef int _run(Pass* job, Action action, int threads, str name) except -1:
    cdef Status status
    job.action = action
    with nogil:
        status = run_pass(job, threads)
    if status == NOT_FINITE:
        raise ValueError(f"{name} holds NaN or infinity in float32, which cannot be quantized")
    return raise_for(status)


def choose_scales(str name, cnp.ndarray x, cnp.ndarray values, cnp.ndarray scale, cnp.ndarray zero, bint symmetric,
                  threads):
    """Fill `scale` and `zero` from the range of `x`, for the type of `values`."""
    cdef Pass job
    _describe(&job, x, values, scale, zero)
    # Each thread has its own ranges, which must stay small beside x.
    cdef int count = min(_threads_for(&job, threads), max(1, job.whole.count // (8 * max(job.parameters, 1))))
    cdef cnp.ndarray ranges = np.zeros((count, 2, job.parameters), np.float32)
    job.ranges = <float*>ranges.data
    _run(&job, FIND_RANGE, count, name)
    for lows, highs in ranges[1:]:
        np.minimum(ranges[0, 0], lows, out=ranges[0, 0])
        np.maximum(ranges[0, 1], highs, out=ranges[0, 1])
    if not scales_for_ranges(job.ranges, job.ranges + job.parameters, job.parameters, symmetric, job.whole.is_signed,
                             <float*>scale.data, <int32_t*>zero.data):
        raise ValueError(f"the range of {name} overflows float32")


def convert(str name, cnp.ndarray real, cnp.ndarray values, cnp.ndarray scale, cnp.ndarray zero, bint to_values,
            threads):
    """Fill `values` from `real`, or the other way round."""
    cdef Pass job
    _describe(&job, real, values, scale, zero)
    _run(&job, QUANTIZE if to_values else DEQUANTIZE, _threads_for(&job, threads), name)


def copy_matrix(cnp.ndarray target, cnp.ndarray source):
    """Between layouts, for equal shapes and types. NumPy transposes an element at a time, and this a square."""
    cdef acl_source block = acl_source(source.data, source.shape[0], source.shape[1], source.strides[0],
                                       source.strides[1], 0)
    cdef int size = cnp.PyArray_ITEMSIZE(source)
    with nogil:
        machine().isa.loops.copy(&block, target.data, target.strides[0], target.strides[1], size)
