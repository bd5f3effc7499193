"""Quantize, multiply and dequantize in one call."""

import numpy as np

cimport numpy as cnp

from acl_py._bind._arguments cimport Arguments, new_arguments
from acl_py._bind._packed_matrix cimport PackedMatrix
from acl_py._bind._quantize cimport quantize_rows
from acl_py._engine._product cimport A_ZERO, COL_BIAS, COL_SCALE, ROW_SCALE, UINT8
from acl_py._engine._rules cimport Extremes, needs_wide, range_of, set_dequantize
from acl_py._engine._run cimport Options, plain_options
from acl_py.runtime._threads cimport checked_threads

from acl_py.functions._quantization import as_float32

cnp.import_array()

cdef object _FLOAT32 = np.dtype(np.float32)


def apply_linear(x, PackedMatrix weights not None, scale, bias, float low, float high, threads):
    cdef Options options = plain_options(checked_threads("threads", threads), True)
    cdef cnp.ndarray real
    if cnp.PyArray_CheckExact(x) and (<cnp.ndarray>x).descr is _FLOAT32 and cnp.PyArray_ISCARRAY_RO(x):
        real = x
    else:
        real = as_float32("x", x)
    shape = (<object>real).shape
    if real.ndim == 0 or real.shape[real.ndim - 1] != weights.packed.k:
        raise ValueError(f"x must end in an axis of length {weights.packed.k}, not shape {shape}")
    if real.ndim != 2:
        real = real.reshape(-1, weights.packed.k)

    cdef cnp.npy_intp[2] per_row = [real.shape[0], 1]
    values = cnp.PyArray_EMPTY(2, real.shape, cnp.NPY_UINT8, False)
    row_scale = cnp.PyArray_EMPTY(2, per_row, cnp.NPY_FLOAT32, False)
    row_zero = cnp.PyArray_EMPTY(2, per_row, cnp.NPY_INT32, False)
    quantize_rows(real, values, row_scale, row_zero, options.threads)

    cdef Arguments arguments = new_arguments("out", True)
    arguments.bind_matrices(values, weights, None, True, False)
    arguments.bind_integers(A_ZERO, "zero_point", row_zero, range_of(UINT8))
    arguments.bind_floats(ROW_SCALE, "scale", row_scale)
    arguments.bind_floats(COL_SCALE, "scale", scale)
    if bias is not None:
        arguments.bind_floats(COL_BIAS, "bias", bias)
    set_dequantize(&arguments.product.stage, low, high)
    arguments.product.wide = needs_wide(&arguments.product, range_of(UINT8), Extremes(0, 0), Extremes(0, 0))
    result = arguments.bind_result(_FLOAT32)
    arguments.run(&options)
    return result if len(shape) == 2 else result.reshape(shape[:-1] + (weights.packed.n,))
