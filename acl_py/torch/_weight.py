"""What `.weight` gives to models that read it."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

_VIEWS = (torch.ops.aten.detach.default, torch.ops.aten.alias.default)
# These bypass the dispatcher, and would read memory that is not there.
_READS = ("numpy", "__array__", "__dlpack__", "tolist", "__repr__", "__deepcopy__")
_READERS = tuple(getattr(torch.Tensor, name) for name in _READS)
# These would change a temporary copy.
_WRITERS = (torch.Tensor.__setitem__, torch.Tensor.data.__set__)  # type: ignore[attr-defined]
_READ_ONLY = "a quantized weight cannot be changed: change the float model, and quantize it again"


class QuantizedWeight(torch.Tensor):
    """A tensor with a shape and a type but no memory. Any operation on it dequantizes it first.

    Being a subclass, it also turns off the fused float path of `nn.TransformerEncoderLayer`.
    """

    values_of: Callable[[], torch.Tensor]

    def __new__(cls, shape: tuple[int, int], dtype: torch.dtype, values_of: Callable[[], torch.Tensor]) -> Any:
        weight = torch.Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device=torch.device("cpu"))
        weight.values_of = values_of
        return weight

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _WRITERS and isinstance(args[0], cls):
            raise RuntimeError(_READ_ONLY)
        if func in _READERS:
            return func(args[0].values_of(), *args[1:], **kwargs or {})
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if func in _VIEWS:
            return cls(args[0].shape, args[0].dtype, args[0].values_of)
        if func._schema.is_mutable and any(isinstance(target, cls) for target in tree_leaves((args[0], kwargs))):
            raise RuntimeError(_READ_ONLY)
        args, kwargs = tree_map_only(cls, lambda weight: weight.values_of(), (args, kwargs or {}))
        return func(*args, **kwargs)
