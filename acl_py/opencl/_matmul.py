"""The 8-bit product on an OpenCL device."""

from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import ArrayLike, DTypeLike
from pyopencl.array import Array

import acl_py
from acl_py._bind._arguments import describe_matmul
from acl_py._bind._stages import Dequantize, Requantize

from ._dispatcher import Dispatcher, choose_dispatcher
from ._operands import pack_panels
from ._output_terms import output_terms
from ._packed_matrix import PackedMatrix, check_threads, plain_matrix
from ._product import enqueue_product
from ._views import AnyArray, Shape, as_operand, deliver, on_device, output_view, view_of


def matmul(
    a: Any,
    b: Any,
    *,
    a_zero_point: ArrayLike = 0,
    b_zero_point: ArrayLike = 0,
    bias: ArrayLike | None = None,
    stage: Requantize | Dequantize | None = None,
    dtype: DTypeLike | None = None,
    out: AnyArray | None = None,
    accumulate: bool = False,
    threads: int | None = None,
    queue: cl.CommandQueue | None = None,
) -> Any:
    """Compute ``(a - a_zero_point) @ (b - b_zero_point) + bias``, to the same bits as `acl_py.matmul`.

    `a`, `b` and `out` may also be pyopencl arrays, and `b` a matrix from `acl_py.opencl.pack`. Without
    `out`, the result is a pyopencl array if `a` or `b` is one, and otherwise a NumPy array. With all
    three on the device the call does not wait, unless the sums might overflow and must be checked.

    `queue` defaults to that of the first argument on a device, or else to `default_queue()`. `threads`
    is accepted so that one call suits both back ends, and has no effect.
    """
    check_threads(threads)
    if isinstance(a, PackedMatrix | acl_py.PackedMatrix):
        raise TypeError("a must be a plain array: only b can be a PackedMatrix")
    a = as_operand(a, "a")
    b = b if isinstance(b, PackedMatrix) else plain_matrix(b)
    description = describe_matmul(
        a,
        b,
        a_zero_point=a_zero_point,
        b_zero_point=b_zero_point,
        bias=bias,
        stage=stage,
        dtype=dtype,
        out=out,
        accumulate=accumulate,
    )
    residents = on_device(a=a, b=b, out=out)
    if isinstance(b, PackedMatrix):
        residents["b"] = b
    dispatcher = choose_dispatcher(queue, residents)

    with dispatcher.managing_memory():
        if out is None:
            result = _new_result(dispatcher, description.result_shape, description.result_dtype, (a, b))
        else:
            result = as_operand(out, "out")
        if result.size == 0:
            return result
        out_view = output_view(dispatcher, result, "out", keep_contents=accumulate)
        a_view, out_matrices = view_of(dispatcher, a, "a"), out_view
        if len(b.shape) == 1:
            out_matrices = out_matrices.with_new_axis(len(out_matrices.shape))
        if len(a.shape) == 1:
            a_view = a_view.with_new_axis(0)
            out_matrices = out_matrices.with_new_axis(len(out_matrices.shape) - 1)
        if isinstance(b, PackedMatrix):
            panels = b._panels
        else:
            panels = pack_panels(dispatcher, view_of(dispatcher, b, "b"), dispatcher.scratch)
        terms = output_terms(description, stage, accumulate)
        deliver(dispatcher, out_view, result, enqueue_product(dispatcher, a_view, panels, out_matrices, terms))
    return result


def _new_result(dispatcher: Dispatcher, shape: Shape, dtype: np.dtype[Any], operands: tuple[Any, ...]) -> AnyArray:
    for operand in operands:
        if isinstance(operand, Array):
            return Array(dispatcher.queue, shape, dtype, allocator=operand.allocator)
    return np.empty(shape, dtype)
