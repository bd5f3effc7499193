"""The everyday products."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport uint32_t

from acl_py._bind._arguments cimport Arguments, bind_matmul, new_arguments
from acl_py._bind._tiny cimport try_tiny_product
from acl_py._engine._product cimport COL_BIAS
from acl_py._engine._run cimport Options, plain_options
from acl_py.runtime._threads cimport checked_threads

cnp.import_array()

cdef object _FLOAT32 = np.dtype(np.float32), _ZERO = 0


cdef object _run(Arguments arguments, dtype, out, const Options* options):
    result = arguments.bind_result(dtype)
    arguments.run(options)
    if out is not None:
        return out
    return result if arguments.result_ndim else result[()]


cdef inline bint _is_nonzero(const float* value) noexcept:
    """By its bits, since the caller's mode may compare a subnormal equal to 0."""
    return (<const uint32_t*>value)[0] & 0x7FFFFFFF


def matmul(a, b, *, a_zero_point=0, b_zero_point=0, bias=None, stage=None, dtype=None, out=None, accumulate=False,
           threads=None):
    """Return `(a - a_zero_point) @ (b - b_zero_point) + bias`, exactly.

    `a` and `b` are int8 or uint8, shaped as for `numpy.matmul`; `b` may be a `PackedMatrix`. A 1-D
    `a_zero_point` is per row, a 1-D `b_zero_point` or `bias` per column. The result is int32, int64 if
    `dtype` or `out` says so, or what `stage` (a `Requantize` or `Dequantize`) makes of it. A value that
    does not fit raises OverflowError, except that `accumulate=True` adds to `out` and wraps;
    `accumulate="checked"` adds and raises.
    """
    cdef Options options = plain_options(checked_threads("threads", threads), True)
    if (a_zero_point is _ZERO and b_zero_point is _ZERO and bias is None and stage is None and dtype is None
            and accumulate is False):
        result = try_tiny_product(a, b, out)
        if result is not None:
            return result
    cdef Arguments arguments = new_arguments("out", True)
    dtype = bind_matmul(arguments, a, b, a_zero_point, b_zero_point, bias, stage, dtype, out, accumulate)
    return _run(arguments, dtype, out, &options)


def gemm(a, b, *, alpha=1.0, beta=0.0, bias=None, activation=None, out=None, threads=None):
    """Return float32 `activation(alpha * a @ b + beta * out + bias)`.

    `b` may be a `PackedMatrix`. `activation` is None, "relu", "relu6", `(low, high)`, "gelu", "gelu_tanh" or
    "silu". With `beta` 0, `out` is never read.
    """
    cdef Options options = plain_options(checked_threads("threads", threads), True)
    cdef Arguments arguments = new_arguments("out", True)
    arguments.bind_matrices(a, b, out, False, True)
    arguments.bind_factors(alpha, beta)
    if out is None and _is_nonzero(&arguments.product.stage.float_beta):
        raise ValueError("beta other than 0 needs out")
    if bias is not None:
        arguments.bind_floats(COL_BIAS, "bias", bias)
    arguments.bind_activation(activation)
    return _run(arguments, _FLOAT32, out, &options)
