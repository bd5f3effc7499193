"""What the device's reduction and offset kernels share: configure once, then run."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyopencl as cl

from acl_py.runtime._kernel import check_layouts, layouts_of, rebind

from ._dispatcher import Dispatcher, choose_dispatcher
from ._transfers import as_operand, as_output, on_device

_OPTIONAL = ("vector_sum_col", "vector_sum_row")
_OUTPUTS = ("dst", "mm_result")


class _Configuration(NamedTuple):
    tensors: dict[str, Any]
    options: dict[str, Any]
    dispatcher: Dispatcher


def as_tensors(**arguments: Any) -> dict[str, Any]:
    return {name: _as_tensor(value, name) for name, value in arguments.items()}


def _as_tensor(value: Any, name: str) -> Any:
    if value is None and name in _OPTIONAL:
        return None
    return as_output(value, name) if name in _OUTPUTS else as_operand(value, name)


class DeviceKernel(ABC):
    _configuration: _Configuration | None = None

    @property
    def name(self) -> str:
        return type(self).__name__

    @classmethod
    @abstractmethod
    def _check(cls, arguments: dict[str, Any]) -> Any:
        """Raise for bad arguments, and return what `_enqueue` needs to know of good ones."""

    @abstractmethod
    def _enqueue(self, dispatcher: Dispatcher, tensors: dict[str, Any], checked: Any) -> None: ...

    def _configure(self, arguments: dict[str, Any], options: dict[str, Any], queue: cl.CommandQueue | None) -> None:
        self._check(arguments | options)
        tensors = as_tensors(**arguments)
        self._configuration = _Configuration(tensors, options, choose_dispatcher(queue, on_device(**tensors)))

    def run(self, *, tensors: Mapping[str, Any] | Sequence[Any] | None = None) -> None:
        """Enqueue the whole kernel. It waits only to copy NumPy arrays to or from the device.

        `tensors` replaces configured arrays, for this run, by others of the same shape and dtype: a dict
        by argument name, or a tuple of them all in order.
        """
        if self._configuration is None:
            raise RuntimeError(f"{self.name} is not configured: call configure() first")
        configured, options, dispatcher = self._configuration
        arguments = rebind(self, configured, tensors)
        checked = self._check(arguments | options)
        bound = as_tensors(**arguments)
        check_layouts(layouts_of(configured), bound)
        dispatcher = choose_dispatcher(dispatcher.queue, on_device(**bound))
        with dispatcher:
            self._enqueue(dispatcher, bound, checked)
