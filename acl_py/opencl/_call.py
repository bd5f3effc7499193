"""Checks a call of `matmul`, and plans all of it."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from pyopencl.array import Array, empty_like

from acl_py._bind._arguments import describe_matmul

from ._devices import Instructions
from ._dispatcher import Dispatcher
from ._methods import choose_method
from ._operands import aligned_rows, plan_packing
from ._output_terms import OutputTerms, output_terms
from ._packed_matrix import PackedMatrix
from ._plans import Plan, Planner
from ._product import fold_batches, plan_product
from ._programs import UnfitInstructions
from ._trial import try_method
from ._views import AnyArray, Shape, dense_view, input_view, output_view


class Call(NamedTuple):
    """The plan is given the buffers of A, B, a packed B's column sums, the result and the overflow flag."""

    plan: Plan
    result_shape: Shape
    result_dtype: np.dtype[Any]
    # None if the sums surely fit, or may wrap.
    overflow_message: str | None
    # For a new result on the device. Copying an Array's layout is ten times as quick as having it checked.
    template: Array | None

    def new_result(self, a: object, b: Any) -> Any:
        if self.template is None:
            return np.empty(self.result_shape, self.result_dtype)
        return empty_like(self.template, allocator=(a if isinstance(a, Array) else b).allocator)


def plan_call(
    dispatcher: Dispatcher,
    a: AnyArray,
    b: AnyArray | PackedMatrix,
    out: AnyArray | None,
    a_in_place: bool,
    is_portable: bool,
    options: dict[str, Any],
) -> Call:
    description = describe_matmul(a, b, out=out, **options)
    terms = output_terms(description, options["stage"], options["accumulate"])
    shape, dtype, template = description.result_shape, description.result_dtype, None
    if out is None and (isinstance(a, Array) or isinstance(b, Array)):
        template = Array(dispatcher.queue, shape, dtype, data=dispatcher.scratch(1))
    call = Call(Plan([], []), shape, dtype, description.overflow_message if terms.checks_range else None, template)
    if 0 in shape:
        return call
    while True:
        instructions = Instructions.PORTABLE if is_portable else dispatcher.instructions
        try:
            return call._replace(plan=_plan(dispatcher, instructions, call, terms, a, b, out, a_in_place))
        except UnfitInstructions as unfit:
            assert unfit.instructions.fallback is not None
            dispatcher.instructions = unfit.instructions.fallback
            message = f"using {dispatcher.instructions.value} on {dispatcher.device.name!r}, because {unfit}"
            warnings.warn(message, RuntimeWarning, stacklevel=3)


def _plan(
    dispatcher: Dispatcher,
    instructions: Instructions,
    call: Call,
    terms: OutputTerms,
    a: AnyArray,
    b: AnyArray | PackedMatrix,
    out: AnyArray | None,
    a_in_place: bool,
) -> Plan:
    planner = Planner(dispatcher, given=5)
    a_slot, b_slot, column_sums, out_slot, overflow_flag = planner.given
    a_view = input_view(a_slot, a, "a")
    if out is None:
        out_view = dense_view(out_slot, call.result_dtype, call.result_shape)
    else:
        out_view = output_view(out_slot, out, "out")
    if b.ndim == 1:
        out_view = out_view.with_new_axis(len(out_view.shape))
    if a.ndim == 1:
        a_view, out_view = a_view.with_new_axis(0), out_view.with_new_axis(len(out_view.shape) - 1)

    if isinstance(b, PackedMatrix):
        panels = b._panels._replace(slot=b_slot, column_sums=column_sums)
    else:
        panels = plan_packing(planner, input_view(b_slot, b, "b"), planner.scratch)
    a_view, out_view, terms = fold_batches(aligned_rows(planner, a_view, a_in_place), panels, out_view, terms)

    method = choose_method(instructions, dispatcher.compute_units, a_view, out_view)
    if method.instructions.fallback is not None:
        try_method(dispatcher.context, dispatcher.device, method, a_view.dtype, panels.dtype)
    plan_product(planner, method, a_view, panels, out_view, terms, overflow_flag)
    return planner.plan
