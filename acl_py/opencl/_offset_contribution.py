"""Adds the offsets' share to a raw int32 product on a device."""

from typing import Any

import numpy as np
import pyopencl as cl

from acl_py._bind._checks import OffsetContribution, check_offset_contribution

from ._dispatcher import Dispatcher
from ._kernel import DeviceKernel, as_tensors
from ._plans import NO_BUFFER, Planner
from ._programs import KernelSource
from ._transfers import deliver, events_of, input_buffer_apart, output_buffer
from ._views import View, divide_up, input_view, offsets_table, output_view

_ITEM_ELEMENTS = 16
_GROUP_ITEMS = 128
_TENSORS = ("mm_result", "vector_sum_col", "vector_sum_row")
_UNREAD = View(NO_BUFFER, np.dtype(np.int32), (0,), (0,))


class OffsetContributionKernel(DeviceKernel):
    """In place, ``mm_result[m, n] += a_offset * col[n] + b_offset * row[m] + a_offset * b_offset * k``.

    Offsets are added: each is minus a zero point. They are compiled into the kernel, so each new pair costs
    a compilation. For offsets that change from call to call, give `matmul` the zero points instead.
    """

    @classmethod
    def validate(
        cls, mm_result: Any, vector_sum_col: Any, vector_sum_row: Any, k: int, a_offset: int, b_offset: int
    ) -> None:
        """Raise if `configure` would."""
        tensors = dict(zip(_TENSORS, (mm_result, vector_sum_col, vector_sum_row), strict=True))
        cls._check(tensors | {"k": k, "a_offset": a_offset, "b_offset": b_offset})

    def configure(
        self,
        mm_result: Any,
        vector_sum_col: Any,
        vector_sum_row: Any,
        k: int,
        a_offset: int,
        b_offset: int,
        *,
        queue: cl.CommandQueue | None = None,
    ) -> None:
        """`vector_sum_col` may be None if `a_offset` is 0, and `vector_sum_row` if `b_offset` is 0."""
        tensors = dict(zip(_TENSORS, (mm_result, vector_sum_col, vector_sum_row), strict=True))
        self._configure(tensors, {"k": k, "a_offset": a_offset, "b_offset": b_offset}, queue)

    @classmethod
    def _check(cls, arguments: dict[str, Any]) -> OffsetContribution:
        return check_offset_contribution(**arguments | as_tensors(**{name: arguments[name] for name in _TENSORS}))

    def _enqueue(self, dispatcher: Dispatcher, tensors: dict[str, Any], checked: OffsetContribution) -> None:
        batches, m, n, _, k, a_offset, b_offset = checked
        mm_result, column_sums, row_sums = (tensors[name] for name in _TENSORS)
        if mm_result.size == 0 or a_offset == b_offset == 0:
            return
        planner = Planner(dispatcher, given=3)
        result = output_view(planner.given[0], mm_result, "mm_result")
        columns = input_view(planner.given[1], column_sums, "vector_sum_col") if a_offset else _UNREAD
        rows = input_view(planner.given[2], row_sums, "vector_sum_row") if b_offset else _UNREAD

        options = (("A_OFFSET", _uint(a_offset)), ("B_OFFSET", _uint(b_offset)), ("ITEM_ROWS", _ITEM_ELEMENTS))
        kernel = planner.compile(KernelSource("offset_contribution", ("offset_contribution",), options, _GROUP_ITEMS))
        offsets = offsets_table(planner, result.batch_offsets(2), columns.batch_offsets(1), rows.batch_offsets(1))
        placements = (result.start, *result.steps[-2:], columns.start, columns.steps[-1], rows.start, rows.steps[-1])
        planner.launch(
            kernel,
            divide_up(batches * divide_up(m, _ITEM_ELEMENTS) * n, kernel.items),
            (result.slot, columns.slot, rows.slot, offsets),
            (*placements, batches, m, n, k),
        )

        output = output_buffer(dispatcher, mm_result, keep_contents=True)
        buffers = (
            output,
            input_buffer_apart(dispatcher, column_sums, output) if a_offset else None,
            input_buffer_apart(dispatcher, row_sums, output) if b_offset else None,
        )
        deliver(dispatcher, output, mm_result, planner.plan.run(dispatcher, buffers, events_of(*tensors.values())))


def _uint(value: int) -> str:
    return f"{value % 2**32}u"
