"""Adds the offsets' share to a raw int32 product on a device."""

from typing import Any

import numpy as np
import pyopencl as cl

from acl_py._bind._checks import OffsetContribution, check_offset_contribution

from ._dispatcher import Dispatcher
from ._kernel import DeviceKernel, as_tensors
from ._programs import KernelSource
from ._views import View, check_output, deliver, divide_up, input_view, output_view, upload_offsets

_ITEM_ELEMENTS = 16
_GROUP_ITEMS = 128
_TENSORS = ("mm_result", "vector_sum_col", "vector_sum_row")
_UNREAD = View(None, np.dtype(np.int32), (0,), (0,))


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
        check_output(arguments["mm_result"], "mm_result")
        return check_offset_contribution(**arguments | as_tensors(**{name: arguments[name] for name in _TENSORS}))

    def _enqueue(self, dispatcher: Dispatcher, tensors: dict[str, Any], checked: OffsetContribution) -> None:
        batches, m, n, _, k, a_offset, b_offset = checked
        if tensors["mm_result"].size == 0 or a_offset == b_offset == 0:
            return
        result = output_view(dispatcher, tensors["mm_result"], "mm_result", keep_contents=True)
        columns = input_view(dispatcher, tensors["vector_sum_col"], "vector_sum_col", result) if a_offset else _UNREAD
        rows = input_view(dispatcher, tensors["vector_sum_row"], "vector_sum_row", result) if b_offset else _UNREAD

        options = (("A_OFFSET", _uint(a_offset)), ("B_OFFSET", _uint(b_offset)), ("ITEM_ROWS", _ITEM_ELEMENTS))
        offsets = upload_offsets(dispatcher, result.batch_offsets(2), columns.batch_offsets(1), rows.batch_offsets(1))
        placements = (result.start, *result.steps[-2:], columns.start, columns.steps[-1], rows.start, rows.steps[-1])
        event = dispatcher.launch(
            KernelSource("offset_contribution", ("offset_contribution",), options),
            divide_up(batches * divide_up(m, _ITEM_ELEMENTS) * n, _GROUP_ITEMS),
            _GROUP_ITEMS,
            (result.buffer, columns.buffer, rows.buffer, offsets, *placements, batches, m, n, k),
            (*result.events, *columns.events, *rows.events),
        )
        deliver(dispatcher, result, tensors["mm_result"], event)


def _uint(value: int) -> str:
    return f"{value % 2**32}u"
