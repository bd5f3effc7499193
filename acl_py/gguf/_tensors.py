"""Turns mapped tensors into layers and arrays."""

import math
import os
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from acl_py._bind import _slabs
from acl_py._ukernels._block_layout import Parts
from acl_py.functions._linear import Linear
from acl_py.functions._linear._block_weights import BlockWeights, check_finite
from acl_py.gguf._container import read_model
from acl_py.gguf._types import BLOCK_TYPES

_FLOAT_TYPES = ("F32", "F16", "BF16", "F64")


def _shape_of(tensor: gguf.ReaderTensor) -> tuple[int, ...]:
    return tuple(reversed(tensor.shape.tolist()))


def check_type(tensor: gguf.ReaderTensor) -> None:
    if tensor.tensor_type.name not in (known := [*BLOCK_TYPES, *_FLOAT_TYPES]):
        raise ValueError(f"tensor {tensor.name}: its type is {tensor.tensor_type.name}, not one of {', '.join(known)}")


def _floats(tensor: gguf.ReaderTensor) -> NDArray[np.float32]:
    if tensor.tensor_type.name != "BF16":
        return _slabs.copied(tensor.data, np.float32)
    bits = _slabs.copied(tensor.data.view(np.uint16), np.uint32)
    bits <<= 16
    return bits.view(np.float32)


def _layer(tensor: gguf.ReaderTensor, order: NDArray[np.intp] | None) -> Linear:
    kind, (*outer, inputs) = BLOCK_TYPES[tensor.tensor_type.name], _shape_of(tensor)
    if not inputs:
        raise ValueError("its rows are empty")
    data = tensor.data.reshape(math.prod(outer), tensor.data.shape[-1])

    def parts_of(rows: slice) -> Parts:
        parts = kind.parts_of(data[rows if order is None else order[rows]])
        check_finite(parts)
        return parts

    return Linear._of(BlockWeights((len(data), inputs), kind.layout.piece, kind.layout, parts_of), None, None)


def convert(tensor: gguf.ReaderTensor, order: NDArray[np.intp] | None = None) -> Linear | NDArray[np.float32]:
    """With `order`, the result's rows are those rows of a matrix or a vector."""
    if tensor.tensor_type.name in _FLOAT_TYPES:
        return _floats(tensor) if order is None else _floats(tensor)[order]
    try:
        layer = _layer(tensor, order)
    except ValueError as error:
        raise ValueError(f"tensor {tensor.name}: {error}") from error
    return layer if len(tensor.shape) == 2 else layer.dequantize().reshape(_shape_of(tensor))


def load(path: str | os.PathLike[str]) -> dict[str, Linear | NDArray[np.float32]]:
    """Map the name of each tensor to a `Linear` if it is a quantized matrix, and otherwise to a float32 array.

    No weight is rounded again. For a model in several files, give the first.
    """
    source = Path(path)
    try:
        _, tensors = read_model(source)
        for tensor in tensors:
            check_type(tensor)
        return {tensor.name: convert(tensor) for tensor in tensors}
    except ValueError as error:
        raise ValueError(f"cannot load {source}: {error}") from error
