"""Row sums of A and column sums of B on a device."""

from abc import abstractmethod
from typing import Any

import pyopencl as cl

from acl_py._bind._checks import A_INTERLEAVE, B_INTERLEAVE, check_reduction

from ._dispatcher import Dispatcher
from ._kernel import DeviceKernel, as_tensors
from ._line_sums import Lines, columns_of, plan_line_sums, rows_of
from ._plans import Planner
from ._transfers import deliver, events_of, input_buffer_apart, output_buffer
from ._views import View, input_view, output_view


class _ReductionKernel(DeviceKernel):
    _operand: str

    @classmethod
    def validate(
        cls, src: Any, dst: Any, *, k: int | None = None, is_reshaped: bool = False, scalar: int | None = None
    ) -> None:
        """Raise if `configure` would."""
        cls._check({"src": src, "dst": dst, "k": k, "is_reshaped": is_reshaped, "scalar": scalar})

    def configure(
        self,
        src: Any,
        dst: Any,
        *,
        k: int | None = None,
        is_reshaped: bool = False,
        scalar: int | None = None,
        queue: cl.CommandQueue | None = None,
    ) -> None:
        """Set int32 `dst` to receive the sums of the first `k` entries of 8-bit `src`, times `scalar`."""
        self._configure({"src": src, "dst": dst}, {"k": k, "is_reshaped": is_reshaped, "scalar": scalar}, queue)

    @classmethod
    def _check(cls, arguments: dict[str, Any]) -> tuple[int, int, bool]:
        tensors = as_tensors(src=arguments["src"], dst=arguments["dst"])
        checked = check_reduction(cls._operand, **arguments | tensors)
        return checked.k, checked.scalar, bool(arguments["is_reshaped"])

    @abstractmethod
    def _lines(self, source: View, is_reshaped: bool) -> Lines: ...

    def _enqueue(self, dispatcher: Dispatcher, tensors: dict[str, Any], checked: tuple[int, int, bool]) -> None:
        k, scalar, is_reshaped = checked
        src, dst = tensors["src"], tensors["dst"]
        if dst.size == 0:
            return
        planner = Planner(dispatcher, given=2)
        source, sums = input_view(planner.given[0], src, "src"), output_view(planner.given[1], dst, "dst")
        plan_line_sums(planner, source, self._lines(source, is_reshaped), sums, k, scalar)
        output = output_buffer(dispatcher, dst, keep_contents=False)
        buffers = input_buffer_apart(dispatcher, src, output), output
        deliver(dispatcher, output, dst, planner.plan.run(dispatcher, buffers, events_of(src, dst)))


class MatrixAReductionKernel(_ReductionKernel):
    """Sums each row of A. With `is_reshaped`, `src` is in the layout of `interleave4x4`."""

    _operand = "a"

    def _lines(self, source: View, is_reshaped: bool) -> Lines:
        return rows_of(source, A_INTERLEAVE if is_reshaped else 1)


class MatrixBReductionKernel(_ReductionKernel):
    """Sums each column of B. With `is_reshaped`, `src` is in the layout of `transpose1xw`."""

    _operand = "b"

    def _lines(self, source: View, is_reshaped: bool) -> Lines:
        return rows_of(source, B_INTERLEAVE) if is_reshaped else columns_of(source)
