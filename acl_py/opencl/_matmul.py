"""The 8-bit product on an OpenCL device."""

from collections.abc import Hashable
from typing import Any, Literal

import numpy as np
import pyopencl as cl
from numpy.typing import ArrayLike, DTypeLike
from pyopencl.array import Array

import acl_py
from acl_py._bind._stages import Dequantize, Requantize
from acl_py.runtime._threads import read_threads

from ._call import Call, Operands, new_result, plan_call
from ._devices import is_portable_forced
from ._dispatcher import Dispatcher, Events, Launch, choose_dispatcher
from ._packed_matrix import PackedMatrix, plain_matrix
from ._recurring import identify, read_bias, recall, remember
from ._replays import record, replay
from ._transfers import as_operand, as_output, can_read_in_place, deliver, input_buffer, output_buffer
from ._views import AnyArray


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
    accumulate: bool | Literal["checked"] = False,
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
    # A launch takes about 10 microseconds, and so does a small product: every step on the way there counts.
    if threads is not None:
        read_threads(threads)
    given_bias = None if bias is None else read_bias(bias)
    # Besides the arrays and the environment, `options` and `contents` hold all that the checks and the plan depend on,
    # apart from the values of the bias. A call that differs from an earlier one only in those needs few checks.
    contents: list[bytes] = []
    options: tuple[Any, ...] = (
        a_zero_point if type(a_zero_point) is int else identify("a_zero_point", a_zero_point, contents),
        b_zero_point if type(b_zero_point) is int else identify("b_zero_point", b_zero_point, contents),
        None if given_bias is None else given_bias.kind,
        stage,
        dtype,
        accumulate,
        type(accumulate),
    )
    if out is not None and replay(a, b, out, queue, options, contents, given_bias):
        return out

    if not isinstance(a, Array):
        if isinstance(a, PackedMatrix | acl_py.PackedMatrix):
            raise TypeError("a must be a plain array: only b can be a PackedMatrix")
        a = as_operand(a, "a")
    if not isinstance(b, PackedMatrix):
        b = plain_matrix(b)
    target = None if out is None else as_output(out, "out")
    residents: dict[str, Any] = {}
    events: list[Events] = []
    in_place = can_read_in_place(a, target)
    layouts = (
        _note("a", a, residents, events),
        _note("b", b, residents, events),
        _note("out", target, residents, events),
        in_place,
    )
    dispatcher, is_portable = choose_dispatcher(queue, residents), is_portable_forced()
    key = layouts, options, is_portable
    with dispatcher:
        call = recall(dispatcher, key, contents, given_bias)
        if call is None:
            terms: dict[str, Any] = {"a_zero_point": a_zero_point, "b_zero_point": b_zero_point, "bias": bias}
            terms |= {"stage": stage, "dtype": dtype, "accumulate": accumulate}
            call = plan_call(dispatcher, Operands(a, b, target, in_place), layouts, is_portable, terms)
            remember(dispatcher, key, contents, given_bias, call)
        result = new_result(dispatcher, call.result, a, b) if target is None else target
        launches = _run(dispatcher, call, a, b, result, bool(accumulate), events)
    if launches and len(residents) == 3 and isinstance(b, PackedMatrix) and call.overflow_message is None:
        record(a, b, residents["out"], queue, options, contents, given_bias, dispatcher, call, launches)
    return result if out is None else out


def _note(name: str, operand: Any, residents: dict[str, Any], events: list[Events]) -> Hashable:
    """Return an operand's layout. If it is on a device, add it to `residents` and its events to `events`."""
    if isinstance(operand, Array):
        residents[name] = operand
        events.append(operand.events)
        return operand.shape, operand.dtype, operand.strides, operand.offset
    if isinstance(operand, PackedMatrix):
        residents[name] = operand
        events.append(operand._events)
        return operand._layout
    return None if operand is None else (operand.shape, operand.dtype, operand.strides)


def _run(
    dispatcher: Dispatcher, call: Call, a: AnyArray, b: Any, out: AnyArray, accumulate: bool, events: list[Events]
) -> list[Launch]:
    if call.plan is None:
        return []
    b_buffer, column_sums = b._buffers if isinstance(b, PackedMatrix) else (input_buffer(dispatcher, b), None)
    output = output_buffer(dispatcher, out, accumulate)
    flag = None if call.overflow_message is None else dispatcher.upload_table(np.zeros(1, np.int64))
    given = input_buffer(dispatcher, a), b_buffer, column_sums, output, flag, *call.arguments[:2]
    launches = call.plan.bind(dispatcher, given)
    written = dispatcher.enqueue(launches, events)
    if flag is not None:
        overflowed = np.empty(1, np.int64)
        dispatcher.download(overflowed, flag)
        if overflowed[0]:
            raise OverflowError(call.overflow_message)
    deliver(dispatcher, output, out, written)
    return launches
