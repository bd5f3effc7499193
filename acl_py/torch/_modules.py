"""The modules. Pickles of whole models name this file, so it never moves."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import acl_py
from acl_py.torch import _operators
from acl_py.torch._handles import Layer
from acl_py.torch._holder import Holder, ReadOnlyWeights, stand_in, without_stand_in
from acl_py.torch._tracing import is_eager

# A tuple, since old versions of torch.compile cannot trace a union.
_INPUT_TYPES = (Tensor, torch.fx.Proxy)


class Linear(Holder):
    """An `acl_py.Linear` as a module, for inference on the CPU. Its result has the float type of its input."""

    _layer: acl_py.Linear

    def __init__(self, layer: acl_py.Linear) -> None:
        if not isinstance(layer, acl_py.Linear):
            raise TypeError(f"layer must be an acl_py.Linear, not {type(layer).__name__}")
        super().__init__(layer)
        self.in_features, self.out_features = layer.in_features, layer.out_features

    @property
    def layer(self) -> acl_py.Linear:
        return self._layer

    def _all_rows(self) -> Tensor:
        return self._look_up(torch.arange(self.out_features, device="cpu"))

    def _look_up(self, rows: Tensor) -> Tensor:
        _operators.check_device(rows)
        if is_eager(rows):
            return _operators.run_look_up(self._layer, rows).to(self._like.dtype)
        found: Tensor = _operators.look_up(rows, self._graph_handle(), self.in_features)
        return found.to(self._like.dtype)

    def forward(self, input: Tensor) -> Tensor:
        if not isinstance(input, _INPUT_TYPES):
            raise TypeError(f"input must be a tensor, not {type(input).__name__}")
        if isinstance(input, Tensor) and input.is_nested:
            return self._forward_nested(input)
        if self._can_call_directly(input):
            return _operators.run_layer(self._layer, input)
        result: Tensor = _operators.linear(input, self._graph_handle(), self.out_features)
        return result

    def _forward_nested(self, x: Any) -> Tensor:
        """`nn.TransformerEncoder` makes a nested tensor of a padded batch if its first layer is in float."""
        if x.layout is torch.jagged:
            return torch.nested.nested_tensor_from_jagged(
                self.forward(x.values()), x.offsets(), x.lengths(), x._ragged_idx
            )
        return torch.nested.as_nested_tensor([self.forward(each) for each in x.unbind()])


class OutputLayer(Linear, nn.Linear):  # type: ignore[misc,override]
    """The output layer of a model of transformers whose input embedding is in float.

    `resize_token_embeddings` changes that embedding first, and then accepts no other class for the output layer. It
    reads this one's weight, and puts a float layer in its place.
    """


class Embedding(ReadOnlyWeights):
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

    def parameters(self, recurse: bool = True) -> Iterator[nn.Parameter]:
        """Other code looks here for its type and device, also where its table is not a child."""
        return self.table.parameters() if recurse else iter(())

    def forward(self, input: Tensor) -> Tensor:
        rows, scale = self.table._look_up(input), self.embed_scale
        return rows if scale is None else rows * (scale.to(rows.dtype) if isinstance(scale, Tensor) else scale)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination[prefix + "weight"] = stand_in(self.table._like.dtype)

    def _load_from_state_dict(self, state: Mapping[str, Any], prefix: str, *others: Any) -> None:
        super()._load_from_state_dict(without_stand_in(state, prefix), prefix, *others)

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}"


class Conv(Holder):
    """In the place of an `nn.Conv1d` or `nn.Conv2d`, with PyTorch's order of axes.

    It holds an `acl_py.Conv`, or for a 1 x 1 kernel an `acl_py.Linear`, which can keep a few channels in float.

    As in PyTorch, the result has its channels last in memory only if the input has, because code may `view` it.
    With `prefers_channels_last` it always has, which saves this layer and the next one a transposition.
    """

    def __init__(self, layer: Layer, original: Any, prefers_channels_last: bool) -> None:
        super().__init__(layer)
        self.in_channels, self.out_channels, self.groups = original.in_channels, original.out_channels, original.groups
        self.kernel_size, self.stride, self.dilation = original.kernel_size, original.stride, original.dilation
        self.padding = original.padding
        self._is_pointwise = isinstance(layer, acl_py.Linear)
        self._prefers_channels_last = prefers_channels_last

    @property
    def layer(self) -> Layer:
        layer: Layer = self._layer
        return layer

    def _weight_shape(self) -> tuple[int, ...]:
        return self.out_channels, self.in_channels // self.groups, *self.kernel_size

    def _all_rows(self) -> Tensor:
        values = torch.from_numpy(self._layer.dequantize()).movedim(-1, 1)
        return values.reshape(self._weight_shape()).to(self._like.dtype).contiguous()

    def _result_length(self, axis: int, length: int) -> int:
        if self.padding == "same":
            return length
        padding = 0 if self.padding == "valid" else self.padding[axis]
        reach = self.dilation[axis] * (self.kernel_size[axis] - 1) + 1
        result: int = (length + 2 * padding - reach) // self.stride[axis] + 1
        return result

    def _result_space(self, input: Tensor) -> list[int]:
        return [self._result_length(axis, length) for axis, length in enumerate(input.shape[2:])]

    def _channels_first_room(self, input: Tensor) -> NDArray[np.float32]:
        """The layer writes through this view several times as fast as PyTorch would transpose its result."""
        space = [max(length, 0) for length in self._result_space(input)]  # The layer refuses too small an input.
        return np.moveaxis(np.empty((len(input), self.out_channels, *space), np.float32), 1, -1)

    def forward(self, input: Tensor) -> Tensor:
        return self._convolve(input, None)

    def _convolve(self, input: Tensor, ending: _operators.Ending | None) -> Tensor:
        if not isinstance(input, Tensor):
            raise TypeError(f"input must be a tensor, not {type(input).__name__}")
        axes = len(self.kernel_size)
        if input.ndim not in (axes + 1, axes + 2) or input.shape[-axes - 1] != self.in_channels:
            raise ValueError(
                f"input must have {self.in_channels} channels and then {axes} axes, not shape {tuple(input.shape)}"
            )
        if input.ndim == axes + 1:
            return self._convolve(input[None], ending)[0]
        has_channels_last = axes == 2 and input.stride(1) == 1 and not input.is_contiguous()
        gives_channels_last = has_channels_last or self._prefers_channels_last
        x = input.movedim(1, -1)
        if self._is_pointwise:
            x = x[(slice(None), *[slice(None, None, step) for step in self.stride])]
        if self._can_call_directly(input) and not (ending and ending.addend.requires_grad):
            out = None if gives_channels_last else self._channels_first_room(input)
            result = _operators.run_layer(self._layer, x, ending, out)
        else:
            shape = [input.shape[0], *self._result_space(input), self.out_channels]
            result = _operators.conv(x, self._graph_handle(), shape, *ending or ())
        result = result.movedim(-1, 1)
        return result if gives_channels_last else result.contiguous()
