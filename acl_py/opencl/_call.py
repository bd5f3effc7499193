"""Checks a call of `matmul`, and plans all of it."""

from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyopencl.array import Array, empty_like

from acl_py._bind._arguments import describe_matmul

from ._devices import Instructions
from ._dispatcher import Dispatcher
from ._methods import choose_method
from ._operands import aligned_rows, plan_packing
from ._output_terms import OutputForm, output_terms
from ._packed_matrix import PackedMatrix
from ._parameters import NO_VALUES, Arguments, Geometry, product_arguments
from ._plans import Plan, Planner
from ._product import fold_batches, plan_product
from ._trial import plan_with_fallback, try_method
from ._views import AnyArray, Shape, dense_view, input_view, output_view


class Operands(NamedTuple):
    a: AnyArray
    b: AnyArray | PackedMatrix
    out: AnyArray | None
    a_in_place: bool


class Result(NamedTuple):
    shape: Shape
    dtype: np.dtype[Any]


class Call(NamedTuple):
    """The plan is given the buffers of A, B, a packed B's column sums, the result and the overflow flag, and then
    the first two of `arguments`."""

    result: Result
    plan: Plan | None = None
    arguments: Arguments = Arguments(None, b"", NO_VALUES)
    # None if the sums surely fit, or may wrap.
    overflow_message: str | None = None
    # The plan serves every bias whose size is below this.
    bias_limit: int = 0

    def with_bias(self, dispatcher: Dispatcher, bias: int | NDArray[Any]) -> "Call | None":
        """Return the call with another bias of the same shape and type, or None if that needs checks of its own."""
        if not isinstance(bias, int) and bias.size == 1:
            bias = int(bias.item())
        if isinstance(bias, int):
            size = abs(bias)
        elif bias.ndim == 1 and self.plan is not None:
            # These take a fifth of the time of min and max.
            size = max(-bias.item(bias.argmin()), bias.item(bias.argmax()))
        else:
            return None
        if size >= self.bias_limit:
            return None
        return Call(self.result, self.plan, self.arguments.with_bias(dispatcher, bias), None, self.bias_limit)

    @property
    def nbytes(self) -> int:
        """The memory that it holds beyond its plan's: the tables on the device, and their values on the host."""
        return 2 * self.arguments.table_values.nbytes


def plan_call(
    dispatcher: Dispatcher, operands: Operands, layouts: Hashable, is_portable: bool, options: dict[str, Any]
) -> Call:
    """`layouts` stands for all that matters of `operands`. Calls that differ only in values share a plan."""
    description = describe_matmul(operands.a, operands.b, out=operands.out, **options)
    result = Result(description.result_shape, description.result_dtype)
    if 0 in result.shape:
        return Call(result)
    form, parameters = output_terms(description, options["stage"], options["accumulate"])
    key = layouts, is_portable, result, form
    planned = dispatcher.calls.recall(key, [])
    if planned is None:
        planned = plan_with_fallback(dispatcher, is_portable, partial(_plan, dispatcher, operands, result, form))
        plan, geometry = planned
        dispatcher.calls.keep(key, [], planned, plan.table_bytes + geometry.batch_table.nbytes)
    plan, geometry = planned
    arguments = product_arguments(dispatcher, geometry, parameters)
    if form.checks_range:
        return Call(result, plan, arguments, description.overflow_message)
    # Whatever the zero points, a smaller bias cannot take a sum out of int32.
    return Call(result, plan, arguments, bias_limit=2**31 - description.k * 255 * 255)


def _plan(
    dispatcher: Dispatcher, operands: Operands, result: Result, form: OutputForm, instructions: Instructions
) -> tuple[Plan, Geometry]:
    a, b, out, a_in_place = operands
    planner = Planner(dispatcher, given=7)
    a_slot, b_slot, column_sums, out_slot = planner.given[:4]
    a_view = input_view(a_slot, a, "a")
    out_view = dense_view(out_slot, result.dtype, result.shape) if out is None else output_view(out_slot, out, "out")
    if b.ndim == 1:
        out_view = out_view.with_new_axis(len(out_view.shape))
    if a.ndim == 1:
        a_view, out_view = a_view.with_new_axis(0), out_view.with_new_axis(len(out_view.shape) - 1)

    if isinstance(b, PackedMatrix):
        panels = b._panels._replace(slot=b_slot, column_sums=column_sums)
    else:
        panels = plan_packing(planner, input_view(b_slot, b, "b"), planner.scratch)
    a_view, out_view, folded_shape = fold_batches(aligned_rows(planner, a_view, a_in_place), panels, out_view, form)

    method = choose_method(instructions, dispatcher.compute_units, a_view, out_view.shape)
    if method.instructions.fallback is not None:
        try_method(dispatcher.context, dispatcher.device, method, a_view.dtype, panels.dtype)
    geometry = plan_product(planner, method, a_view, panels, out_view, form)
    return planner.plan, geometry._replace(folded_shape=folded_shape)


def new_result(dispatcher: Dispatcher, result: Result, a: object, b: object) -> Any:
    """It is on the device if an operand is, and then has that one's allocator."""
    resident = a if isinstance(a, Array) else b
    if not isinstance(resident, Array):
        return np.empty(result.shape, result.dtype)
    template = dispatcher.calls.recall(result, [])
    if template is None:
        template = Array(dispatcher.queue, result.shape, result.dtype, data=dispatcher.scratch(1))
        dispatcher.calls.keep(result, [], template, 0)
    # Copying an Array's layout is ten times as quick as having it checked.
    return empty_like(template, allocator=resident.allocator)
