"""What `.weight` and `.bias` give to models that read them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

_ALIASES = (torch.ops.aten.detach.default, torch.ops.aten.alias.default)
# These bypass the dispatcher, and would read memory that is not there.
_READS = ("numpy", "__array__", "__dlpack__", "tolist", "__repr__", "__format__", "__deepcopy__", "__reduce_ex__")
_READERS = tuple(getattr(Tensor, name) for name in _READS)
_SET_DATA = Tensor.data.__set__  # type: ignore[attr-defined]
READ_ONLY = "a quantized layer's weight and bias cannot be changed: change the float model, and quantize it again"


def _map(function: Callable[[Tensor], Any], value: Any) -> Any:
    """Apply `function` to each tensor in an operator's arguments or results."""
    if isinstance(value, list | tuple):
        return type(value)(_map(function, item) for item in value)
    if isinstance(value, dict):
        return {name: _map(function, item) for name, item in value.items()}
    return function(value) if isinstance(value, Tensor) else value


def _values(tensor: Tensor) -> Tensor:
    return tensor.values_of() if isinstance(tensor, ReadOnly) else tensor


def _refuse_writing(tensor: Tensor) -> None:
    if isinstance(tensor, ReadOnly):
        raise RuntimeError(READ_ONLY)


def has_same_values(tensor: Tensor | None, other: object) -> bool:
    """transformers 4 ties weights by assigning them again, which is allowed because it changes nothing."""
    if tensor is None or not isinstance(other, Tensor):
        return tensor is other
    if isinstance(tensor, ReadOnly) and isinstance(other, ReadOnly) and tensor.values_of == other.values_of:
        return True
    return tensor.shape == other.shape and tensor.dtype == other.dtype and torch.equal(tensor, other)


class ReadOnly(Tensor):
    """A copy of a layer's values. Writing to it, or to a view of it, is an error, since the layer would not change.

    Being a subclass, it also turns off the fused float path of `nn.TransformerEncoderLayer`.
    """

    values_of: Callable[[], Tensor]
    is_lazy = False

    @classmethod
    def holding(cls, values: Tensor) -> Tensor:
        tensor = Tensor._make_subclass(cls, values)
        tensor.values_of = lambda: values
        return tensor

    @classmethod
    def lazy(cls, shape: tuple[int, ...], dtype: torch.dtype, values_of: Callable[[], Tensor]) -> Tensor:
        """It has no memory, and asks for its values at each operation."""
        tensor = Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device=torch.device("cpu"))
        tensor.values_of = values_of
        tensor.is_lazy = True
        return tensor

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func == _SET_DATA and has_same_values(*args):
            return None
        if func in (Tensor.__setitem__, _SET_DATA):
            _refuse_writing(args[0])
        if func in _READERS:
            result = func(_values(args[0]), *args[1:], **kwargs or {})
            if isinstance(result, np.ndarray):
                result.flags.writeable = False
            return result
        # Tensor's own handler, called as Tensor, runs the function and leaves the results' types alone.
        return Tensor.__torch_function__(func, (), args, kwargs)  # type: ignore[no-untyped-call]

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if func in _ALIASES and args[0].is_lazy:
            return cls.lazy(args[0].shape, args[0].dtype, args[0].values_of)
        if func._schema.is_mutable:
            _map(_refuse_writing, (args[0], kwargs))
        result = func(*_map(_values, args), **_map(_values, kwargs or {}))
        return _map(cls.holding, result) if func.is_view else result
