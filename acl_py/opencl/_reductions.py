"""Row sums of A and column sums of B on a device."""

from abc import abstractmethod
from typing import Any

import pyopencl as cl

from acl_py._bind._checks import A_INTERLEAVE, B_INTERLEAVE, check_reduction

from ._dispatcher import Dispatcher
from ._kernel import DeviceKernel, as_tensors
from ._line_sums import Lines, columns_of, enqueue_line_sums, rows_of
from ._views import View, check_output, deliver, input_view, output_view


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
        check_output(arguments["dst"], "dst")
        tensors = as_tensors(src=arguments["src"], dst=arguments["dst"])
        checked = check_reduction(cls._operand, **arguments | tensors)
        return checked.k, checked.scalar, bool(arguments["is_reshaped"])

    @abstractmethod
    def _lines(self, source: View, is_reshaped: bool) -> Lines: ...

    def _enqueue(self, dispatcher: Dispatcher, tensors: dict[str, Any], checked: tuple[int, int, bool]) -> None:
        k, scalar, is_reshaped = checked
        if tensors["dst"].size == 0:
            return
        sums = output_view(dispatcher, tensors["dst"], "dst", keep_contents=False)
        source = input_view(dispatcher, tensors["src"], "src", sums)
        event = enqueue_line_sums(dispatcher, source, self._lines(source, is_reshaped), sums, k, scalar)
        deliver(dispatcher, sums, tensors["dst"], event)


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
