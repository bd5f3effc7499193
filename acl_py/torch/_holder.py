"""What the modules that hold a layer have in common."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling, is_dynamo_compiling

import acl_py
from acl_py.torch import _handles, _operators
from acl_py.torch._handles import Layer
from acl_py.torch._tracing import graph_may_outlive_model, has_tangent, is_eager
from acl_py.torch._weight import READ_ONLY, ReadOnly, has_same_values

LAYER_PREFIX = "layer."  # of a layer's arrays in a state_dict
SIZE_BUFFERS = ("_first_byte", "_other_bytes")


def stand_in(dtype: torch.dtype) -> Tensor:
    """What a state_dict holds under the float weight's name.

    transformers fills a missing weight at random, but refuses one of the wrong shape. So a loader that does not know
    of our layers fails, rather than giving other weights.
    """
    return torch.zeros(1, dtype=dtype, device="cpu")


def is_stand_in(shape: Sequence[int]) -> bool:
    return tuple(shape) == (1,)


def without_stand_in(state: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {key: value for key, value in state.items() if key != prefix + "weight" or not is_stand_in(value.shape)}


def weight_shape(layer: Layer) -> tuple[int, ...]:
    """As PyTorch has it: (out, in), or (out, in // groups, *kernel)."""
    if isinstance(layer, acl_py.Linear):
        return layer.out_features, layer.in_features
    outputs, *kernel, inputs = layer._filters.shape
    return outputs, inputs, *kernel


def check_shape(layer: Layer, shape: tuple[int, ...]) -> None:
    if weight_shape(layer) != shape:
        raise ValueError(f"its weight has shape {weight_shape(layer)}, but the model's has {shape}")


def check_fit(layer: Layer, present: Layer) -> None:
    """Whether `layer` can take the other's place. A convolution has a stride and a padding of its own."""
    check_shape(layer, weight_shape(present))
    if isinstance(layer, acl_py.Conv) and isinstance(present, acl_py.Conv):
        check_settings(layer, present._settings())


def check_settings(layer: acl_py.Conv, settings: Mapping[str, object]) -> None:
    if layer._settings() != settings:
        raise ValueError(f"it has {layer._settings()}, but the model's has {settings}")


class ReadOnlyWeights(nn.Module):
    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("weight", "bias"):
            super().__setattr__(name, value)
        elif not has_same_values(getattr(self, name), value):
            raise RuntimeError(READ_ONLY)


class Holder(ReadOnlyWeights):
    """A module around one layer."""

    _label: str | None = None

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self._hold(layer)
        # It follows the model through `to`, and gives `weight`, `bias` and looked-up rows their type. It is a
        # parameter, because that is where other code looks for a module's type and device.
        self._like = nn.Parameter(torch.empty(0, dtype=torch.float32, device="cpu"), requires_grad=False)

    def _hold(self, layer: Layer) -> None:
        self._layer: Any = layer
        self._name, self._handle = _handles.register(layer)
        self._bias = None if layer._bias is None else torch.from_numpy(layer._bias.copy())
        # One byte, repeated: code that adds up a model's tensors then finds the layer's true size. The byte is also a
        # buffer by itself, since torch.export warns of a view whose base it cannot find.
        byte = torch.zeros(1, dtype=torch.uint8, device="cpu")
        for name, tensor in zip(SIZE_BUFFERS, [byte, byte.expand(max(layer.nbytes - 1, 0))], strict=True):
            self.register_buffer(name, tensor, persistent=False)
        self._set_label(self._label)

    def _set_label(self, label: str | None) -> None:
        self._label = label
        if label is not None:
            _handles.labels[self._layer] = label

    def _graph_handle(self) -> Tensor:
        return _handles.whole_handle(self._name) if graph_may_outlive_model() else self._handle

    @property
    def weight(self) -> Tensor:
        """Read-only, and dequantized only if its values are used."""
        if is_dynamo_compiling():  # which cannot make the subclass, but drops operations whose results are not used
            return self._all_rows()
        return ReadOnly.lazy(self._weight_shape(), self._like.dtype, self._all_rows)

    @property
    def bias(self) -> Tensor | None:
        if self._bias is None:
            return None
        values = self._bias.to(self._like.dtype, copy=True)
        return values if is_compiling() or type(values) is not Tensor else ReadOnly.holding(values)

    def _weight_shape(self) -> tuple[int, ...]:
        return weight_shape(self._layer)

    def _all_rows(self) -> Tensor:
        """The whole weight in float."""
        raise NotImplementedError

    def _can_call_directly(self, x: Tensor) -> bool:
        """Whether the dispatcher can be left out. It is an error to ask for gradients."""
        if is_eager(x):
            if has_tangent(x):
                raise RuntimeError(_operators.NO_GRADIENTS)
            if x.is_cpu and not x.requires_grad:
                return True
            # What only derives from parameters passes, until a backward pass reaches it.
            is_asked = x.requires_grad and x.is_leaf and not isinstance(x, nn.Parameter)
            if is_asked and torch.is_grad_enabled():
                raise RuntimeError(_operators.NO_GRADIENTS)
        if not isinstance(x, torch.fx.Proxy):
            _operators.check_device(x)
        return False

    def extra_repr(self) -> str:
        return repr(self._layer).partition("(")[2].removesuffix(")")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if "_like" in self._buffers:  # as the first release pickled it
            self._like = nn.Parameter(self._like, requires_grad=False)
        self._hold(self._layer)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination[prefix + "weight"] = stand_in(self._like.dtype)
        for field, array in self._layer.to_arrays().items():
            destination[prefix + LAYER_PREFIX + field] = torch.from_numpy(array)

    def _load_from_state_dict(
        self,
        state: Mapping[str, Any],
        prefix: str,
        metadata: object,
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        start = prefix + LAYER_PREFIX
        arrays = {key.removeprefix(start): value for key, value in state.items() if key.startswith(start)}
        others = without_stand_in(state, prefix)
        unexpected += [key for key in others if key.startswith(prefix) and not key.startswith(start)]
        if not arrays:
            missing.append(start + "weight")
            return
        try:
            layer = _handles.layer_from_arrays(arrays)
            check_fit(layer, self._layer)
        except (TypeError, ValueError) as error:
            errors.append(f"{start}*: {error}")
        else:
            self._hold(layer)
