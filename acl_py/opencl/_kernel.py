"""What the device's reduction and offset kernels share: configure once, then run."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyopencl as cl

from ._dispatcher import Dispatcher, choose_dispatcher
from ._views import as_operand, on_device

_OPTIONAL = ("vector_sum_col", "vector_sum_row")


class _Configuration(NamedTuple):
    tensors: dict[str, Any]
    options: dict[str, Any]
    queue: cl.CommandQueue


def as_tensors(**arguments: Any) -> dict[str, Any]:
    return {
        name: None if value is None and name in _OPTIONAL else as_operand(value, name)
        for name, value in arguments.items()
    }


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
        self._configuration = _Configuration(tensors, options, choose_dispatcher(queue, on_device(**tensors)).queue)

    def run(self, *, tensors: Mapping[str, Any] | Sequence[Any] | None = None) -> None:
        """Enqueue the whole kernel. It waits only to copy NumPy arrays to or from the device.

        `tensors` replaces configured arrays, for this run, by others of the same shape and dtype: a dict
        by argument name, or a tuple of them all in order.
        """
        if self._configuration is None:
            raise RuntimeError(f"{self.name} is not configured: call configure() first")
        configured, options, queue = self._configuration
        arguments = configured if tensors is None else _rebind(configured, tensors)
        checked = self._check(arguments | options)
        bound = as_tensors(**arguments)
        for name, array in bound.items():
            if _layout(array) != _layout(configured[name]):
                raise ValueError(f"{name} was configured as {_layout(configured[name])}, but is now {_layout(array)}")
        dispatcher = choose_dispatcher(queue, on_device(**bound))
        with dispatcher.managing_memory():
            self._enqueue(dispatcher, bound, checked)


def _rebind(configured: dict[str, Any], tensors: Mapping[str, Any] | Sequence[Any]) -> dict[str, Any]:
    names = ", ".join(configured)
    if isinstance(tensors, tuple | list):
        if len(tensors) != len(configured):
            raise ValueError(f"tensors must hold {len(configured)} arrays ({names}), not {len(tensors)}")
        return dict(zip(configured, tensors, strict=True))
    if not isinstance(tensors, Mapping):
        raise TypeError(f"tensors must be a dict, a tuple or None, not {type(tensors).__name__}")
    if unknown := tensors.keys() - configured.keys():
        raise ValueError(f"tensors names {unknown.pop()!r}, but the kernel has only {names}")
    return {**configured, **tensors}


def _layout(array: Any) -> object:
    return None if array is None else (array.shape, array.dtype)
