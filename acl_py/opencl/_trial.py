"""Checks a method against the CPU before its first use, where it relies on more than OpenCL 1.2 promises."""

import contextlib
import functools
import itertools
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import pyopencl as cl

import acl_py
from acl_py._bind._arguments import describe_matmul

from ._devices import Instructions
from ._dispatcher import Dispatcher
from ._methods import Method
from ._operands import plan_packing
from ._output_terms import output_terms
from ._parameters import product_arguments
from ._plans import Planner
from ._product import plan_product
from ._programs import CACHED_PROGRAMS, UnfitInstructions
from ._transfers import input_buffer
from ._views import dense_view, input_view

# More than once round the longest ring of stages, and ragged.
TRIAL_DEPTH = 1168

Planned = TypeVar("Planned")


def plan_with_fallback(dispatcher: Dispatcher, is_portable: bool, plan: Callable[[Instructions], Planned]) -> Planned:
    """Plan with the queue's instructions. Any that fail give way to their fallback, for good and with a warning."""
    while True:
        try:
            return plan(Instructions.PORTABLE if is_portable else dispatcher.instructions)
        except UnfitInstructions as unfit:
            assert unfit.instructions.fallback is not None
            dispatcher.instructions = unfit.instructions.fallback
            message = f"using {dispatcher.instructions.value} on {dispatcher.device.name!r}, because {unfit}"
            warnings.warn(message, RuntimeWarning, stacklevel=_calls_from_outside())


def _calls_from_outside() -> int:
    """Return the `stacklevel` at which the caller's warning names the user's line."""
    frames = traceback.walk_stack(sys._getframe(1))
    inside = itertools.takewhile(lambda step: step[0].f_globals.get("__name__", "").startswith("acl_py."), frames)
    return 1 + len(list(inside))


@contextlib.contextmanager
def trial_of(method: Method, context: cl.Context, device: cl.Device) -> Iterator[Dispatcher]:
    """Give the dispatcher for a trial, and blame the method's instructions for any error of the driver in it."""
    # On a queue of its own it waits for none of the caller's work. With one compute unit a group takes many tiles.
    dispatcher = Dispatcher(cl.CommandQueue(context, device))
    dispatcher.compute_units = 1
    try:
        with dispatcher:
            yield dispatcher
    except cl.Error as error:
        raise UnfitInstructions(method.instructions, f"{method.kernel} does not run: {error}") from None


@functools.lru_cache(maxsize=CACHED_PROGRAMS)
def try_method(
    context: cl.Context, device: cl.Device, method: Method, a_dtype: np.dtype[Any], b_dtype: np.dtype[Any]
) -> None:
    """Raise UnfitInstructions unless it is exact on a batch of whole and ragged tiles."""
    rng = np.random.default_rng(0)
    a = rng.integers(0, 256, (2, method.rows + 3, TRIAL_DEPTH), np.uint8).view(a_dtype)
    b = rng.integers(0, 256, (2, TRIAL_DEPTH, method.columns + 5), np.uint8).view(b_dtype)
    expected = acl_py.matmul(a, b, a_zero_point=3, b_zero_point=5, threads=1)
    form, parameters = output_terms(describe_matmul(a, b, a_zero_point=3, b_zero_point=5), None, accumulate=False)

    result = ~expected
    with trial_of(method, context, device) as dispatcher:
        planner = Planner(dispatcher, given=6)
        a_slot, b_slot, out_slot = planner.given[:3]
        panels = plan_packing(planner, input_view(b_slot, b, "b"), planner.scratch)
        out_view = dense_view(out_slot, expected.dtype, expected.shape)
        geometry = plan_product(planner, method, input_view(a_slot, a, "a"), panels, out_view, form)
        buffers = [input_buffer(dispatcher, array) for array in (a, b, result)]
        tables, product, _ = product_arguments(dispatcher, geometry, parameters)
        planner.plan.run(dispatcher, [*buffers, None, tables, product], ())
        dispatcher.download(result, buffers[-1])
    if not np.array_equal(result, expected):
        raise UnfitInstructions(method.instructions, f"{method.kernel} gave a wrong product")
