"""Checks a method against the CPU before its first use, where it relies on more than OpenCL 1.2 promises."""

import functools
from typing import Any

import numpy as np
import pyopencl as cl

import acl_py
from acl_py._bind._arguments import describe_matmul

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
_DEPTH = 1168


@functools.lru_cache(maxsize=CACHED_PROGRAMS)
def try_method(
    context: cl.Context, device: cl.Device, method: Method, a_dtype: np.dtype[Any], b_dtype: np.dtype[Any]
) -> None:
    """Raise UnfitInstructions unless it is exact on a batch of whole and ragged tiles."""
    rng = np.random.default_rng(0)
    a = rng.integers(0, 256, (2, method.rows + 3, _DEPTH), np.uint8).view(a_dtype)
    b = rng.integers(0, 256, (2, _DEPTH, method.columns + 5), np.uint8).view(b_dtype)
    expected = acl_py.matmul(a, b, a_zero_point=3, b_zero_point=5, threads=1)
    form, parameters = output_terms(describe_matmul(a, b, a_zero_point=3, b_zero_point=5), None, accumulate=False)

    # On a queue of its own it waits for none of the caller's work. With one compute unit a group takes many tiles.
    dispatcher = Dispatcher(cl.CommandQueue(context, device))
    dispatcher.compute_units = 1
    planner = Planner(dispatcher, given=6)
    a_slot, b_slot, out_slot = planner.given[:3]
    panels = plan_packing(planner, input_view(b_slot, b, "b"), planner.scratch)
    out_view = dense_view(out_slot, expected.dtype, expected.shape)
    geometry = plan_product(planner, method, input_view(a_slot, a, "a"), panels, out_view, form)

    result = ~expected
    buffers = [input_buffer(dispatcher, array) for array in (a, b, result)]
    try:
        planner.plan.run(dispatcher, [*buffers, None, *product_arguments(dispatcher, geometry, parameters)], ())
        dispatcher.download(result, buffers[-1])
    except cl.Error as error:
        raise UnfitInstructions(method.instructions, f"{method.kernel} does not run: {error}") from None
    if not np.array_equal(result, expected):
        raise UnfitInstructions(method.instructions, f"{method.kernel} gave a wrong product")
