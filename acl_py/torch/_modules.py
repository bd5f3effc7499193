"""The modules. Pickles of whole models name this file, so it never moves."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling, is_dynamo_compiling

import acl_py
from acl_py.torch import _handles, _operators
from acl_py.torch._tracing import graph_may_outlive_model, has_tangent, is_eager
from acl_py.torch._weight import READ_ONLY, ReadOnly, has_same_values

LAYER_PREFIX = "layer."  # of a layer's arrays in a state_dict
SIZE_BUFFERS = ("_first_byte", "_other_bytes")


def _stand_in(dtype: torch.dtype) -> Tensor:
    """What a state_dict holds under the float weight's name.

    transformers fills a missing weight at random, but refuses one of the wrong shape. So a loader that does not know
    of our layers fails, rather than giving other weights.
    """
    return torch.zeros(1, dtype=dtype, device="cpu")


def is_stand_in(shape: Sequence[int]) -> bool:
    return tuple(shape) == (1,)


class _ReadOnlyWeights(nn.Module):
    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("weight", "bias"):
            super().__setattr__(name, value)
        elif not has_same_values(getattr(self, name), value):
            raise RuntimeError(READ_ONLY)


class Linear(_ReadOnlyWeights):
    """An `acl_py.Linear` as a module, for inference on the CPU. Its result has the float type of its input."""

    _label: str | None = None

    def __init__(self, layer: acl_py.Linear) -> None:
        if not isinstance(layer, acl_py.Linear):
            raise TypeError(f"layer must be an acl_py.Linear, not {type(layer).__name__}")
        super().__init__()
        self.in_features, self.out_features = layer.in_features, layer.out_features
        self._hold(layer)
        # It follows the model through `to`, and gives `weight`, `bias` and looked-up rows their type. It is a
        # parameter, because that is where other code looks for a module's type and device.
        self._like = nn.Parameter(torch.empty(0, dtype=torch.float32, device="cpu"), requires_grad=False)

    def _hold(self, layer: acl_py.Linear) -> None:
        self._layer = layer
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
    def layer(self) -> acl_py.Linear:
        return self._layer

    @property
    def weight(self) -> Tensor:
        """Read-only, shaped (out, in), and dequantized only if its values are used."""
        if is_dynamo_compiling():  # which cannot make the subclass, but drops operations whose results are not used
            return self._all_rows()
        return ReadOnly.lazy((self.out_features, self.in_features), self._like.dtype, self._all_rows)

    @property
    def bias(self) -> Tensor | None:
        if self._bias is None:
            return None
        values = self._bias.to(self._like.dtype, copy=True)
        return values if is_compiling() or type(values) is not Tensor else ReadOnly.holding(values)

    def _all_rows(self) -> Tensor:
        return self._look_up(torch.arange(self.out_features, device="cpu"))

    def _look_up(self, rows: Tensor) -> Tensor:
        _operators.check_device(rows)
        if is_eager(rows):
            return _operators.run_look_up(self._layer, rows).to(self._like.dtype)
        found: Tensor = _operators.look_up(rows, self._graph_handle(), self.in_features)
        return found.to(self._like.dtype)

    def forward(self, input: Tensor) -> Tensor:
        if not isinstance(input, (Tensor, torch.fx.Proxy)):  # torch.compile of old versions cannot trace a union
            raise TypeError(f"input must be a tensor, not {type(input).__name__}")
        if isinstance(input, Tensor) and input.is_nested:
            return self._forward_nested(input)
        if is_eager(input):
            if has_tangent(input):
                raise RuntimeError(_operators.NO_GRADIENTS)
            if input.is_cpu and not input.requires_grad:
                return _operators.run_linear(self._layer, input)
            # What only derives from parameters passes, until a backward pass reaches it.
            is_asked = input.requires_grad and input.is_leaf and not isinstance(input, nn.Parameter)
            if is_asked and torch.is_grad_enabled():
                raise RuntimeError(_operators.NO_GRADIENTS)
        if not isinstance(input, torch.fx.Proxy):
            _operators.check_device(input)
        result: Tensor = _operators.linear(input, self._graph_handle(), self.out_features)
        return result

    def _forward_nested(self, x: Any) -> Tensor:
        """`nn.TransformerEncoder` makes a nested tensor of a padded batch if its first layer is in float."""
        if x.layout is torch.jagged:
            return torch.nested.nested_tensor_from_jagged(
                self.forward(x.values()), x.offsets(), x.lengths(), x._ragged_idx
            )
        return torch.nested.as_nested_tensor([self.forward(each) for each in x.unbind()])

    def extra_repr(self) -> str:
        return repr(self._layer).removeprefix("Linear(").removesuffix(")")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if "_like" in self._buffers:  # as the first release pickled it
            self._like = nn.Parameter(self._like, requires_grad=False)
        self._hold(self._layer)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination[prefix + "weight"] = _stand_in(self._like.dtype)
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
        others = _without_stand_in(state, prefix)
        unexpected += [key for key in others if key.startswith(prefix) and not key.startswith(start)]
        if not arrays:
            missing.append(start + "weight")
            return
        try:
            layer = acl_py.Linear.from_arrays(arrays)
            check_shape(layer, (self.out_features, self.in_features))
        except (TypeError, ValueError) as error:
            errors.append(f"{start}*: {error}")
        else:
            self._hold(layer)


class OutputLayer(Linear, nn.Linear):  # type: ignore[misc,override]
    """The output layer of a model of transformers whose input embedding is in float.

    `resize_token_embeddings` changes that embedding first, and then accepts no other class for the output layer. It
    reads this one's weight, and puts a float layer in its place.
    """


def _without_stand_in(state: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {key: value for key, value in state.items() if key != prefix + "weight" or not is_stand_in(value.shape)}


def check_shape(layer: acl_py.Linear, shape: tuple[int, ...]) -> None:
    if (layer.out_features, layer.in_features) != shape:
        raise ValueError(f"its weight has shape {(layer.out_features, layer.in_features)}, but the model's has {shape}")


class Embedding(_ReadOnlyWeights):
    """Looks its rows up in a `Linear`: the output layer that it is tied to, or else a child of its own."""

    table: Linear
    embed_scale: Tensor | float | None

    def __init__(self, original: nn.Module, table: Linear, owns_table: bool) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = table.out_features, table.in_features
        self.padding_idx = original.padding_idx
        scale = getattr(original, "embed_scale", None)  # transformers' ScaledWordEmbedding classes have one
        if isinstance(scale, Tensor):
            self.register_buffer("embed_scale", scale, persistent=False)
        else:
            self.embed_scale = scale
        if owns_table:
            self.table = table
        else:
            self.__dict__["table"] = table  # not a child, so that it is stored once

    @property
    def weight(self) -> Tensor:
        return self.table.weight

    def forward(self, input: Tensor) -> Tensor:
        rows, scale = self.table._look_up(input), self.embed_scale
        return rows if scale is None else rows * (scale.to(rows.dtype) if isinstance(scale, Tensor) else scale)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination[prefix + "weight"] = _stand_in(self.table._like.dtype)

    def _load_from_state_dict(self, state: Mapping[str, Any], prefix: str, *others: Any) -> None:
        super()._load_from_state_dict(_without_stand_in(state, prefix), prefix, *others)

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}"
