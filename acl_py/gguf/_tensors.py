"""Turns mapped tensors into layers and arrays."""

import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import gguf
import numpy as np
from numpy.typing import NDArray

from acl_py._bind import _slabs
from acl_py._ukernels._block_layout import Parts
from acl_py.functions._linear import Linear
from acl_py.functions._linear._block_weights import BlockWeights, check_parts
from acl_py.functions._linear._inputs import row_slabs
from acl_py.gguf._container import Tensor, read_model, shape_of
from acl_py.gguf._types import BLOCK_TYPES
from acl_py.runtime._floats import StandardFloats

# Which rows of a tensor to take, or None for all as they lie.
Order: TypeAlias = NDArray[np.intp] | None

_FLOAT_TYPES = ("F32", "F16", "BF16", "F64")
_INTEGER_TYPES = ("I8", "I16", "I32", "I64")


def stays_quantized(tensor: Tensor) -> bool:
    """Whether it becomes a `Linear`."""
    shape = shape_of(tensor)
    return tensor.tensor_type.name in BLOCK_TYPES and len(shape) == 2 and shape[1] > 0


def _is_quantized(tensor: Tensor) -> bool:
    return tensor.tensor_type.name not in (*_FLOAT_TYPES, *_INTEGER_TYPES)


def _check_dequantizable(tensor: Tensor) -> None:
    kind = tensor.tensor_type
    try:
        gguf.quants.dequantize(np.zeros((1, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8), kind)
    except NotImplementedError:
        raise ValueError(f"tensor {tensor.name}: its type is {kind.name}, which gguf cannot dequantize") from None


def check_types(tensors: Iterable[Tensor]) -> None:
    """Before any is converted: refuse a type that nothing reads, and warn once of those that lose their small size."""
    widened = [tensor for tensor in tensors if _is_quantized(tensor) and not stays_quantized(tensor) and tensor.n_bytes]
    for tensor in widened:
        _check_dequantizable(tensor)
    if widened:
        kinds = ", ".join(sorted({f"{len(tensor.shape)}-D {tensor.tensor_type.name}" for tensor in widened}))
        before = sum(tensor.n_bytes for tensor in widened)
        after = sum(4 * tensor.n_elements for tensor in widened)
        warnings.warn(
            f"{len(widened)} quantized tensors ({kinds}), starting with {widened[0].name}, are loaded as float32, "
            f"which takes {after / 1e6:.3g} MB of memory for {before / 1e6:.3g} MB of the file",
            stacklevel=3,
        )


def _dequantized(tensor: Tensor) -> NDArray[np.float32]:
    real = np.empty(shape_of(tensor), np.float32)
    if real.size == 0:
        return real
    rows = real.reshape(-1, real.shape[-1])
    data = tensor.data.reshape(len(rows), -1)
    with StandardFloats(), np.errstate(all="ignore"):
        for some in row_slabs(*rows.shape):
            rows[some] = gguf.quants.dequantize(data[some], tensor.tensor_type)
            if not np.isfinite(rows[some]).all():
                raise ValueError(f"tensor {tensor.name}: its scales hold NaN or infinity")
    return real


def _array(tensor: Tensor) -> NDArray[Any]:
    if _is_quantized(tensor):
        return _dequantized(tensor)
    if tensor.tensor_type.name == "BF16":
        bits = _slabs.copied(tensor.data.view(np.uint16), np.uint32)
        bits <<= 16
        return bits.view(np.float32).reshape(shape_of(tensor))
    dtype = np.float32 if tensor.tensor_type.name in _FLOAT_TYPES else tensor.data.dtype
    return _slabs.copied(tensor.data, dtype).reshape(shape_of(tensor))


def stacked(tensors: Sequence[Tensor], orders: Sequence[Order], bias: object = None) -> Linear:
    """One layer with the rows of all these matrices, which must stay quantized and have one type and one width."""
    kind, inputs = BLOCK_TYPES[tensors[0].tensor_type.name], shape_of(tensors[0])[1]
    matrices = [each.data if order is None else each.data[order] for each, order in zip(tensors, orders, strict=True)]
    data = matrices[0] if len(matrices) == 1 else np.concatenate(matrices)

    def parts_of(rows: slice) -> Parts:
        parts = kind.parts_of(data[rows])
        check_parts(parts)
        return parts

    try:
        weights = BlockWeights((len(data), inputs), kind.layout.piece, kind.layout_for(data), parts_of)
    except ValueError as error:
        raise ValueError(f"tensor {' or '.join(tensor.name for tensor in tensors)}: {error}") from error
    return Linear._of(weights, bias, None)


def convert(tensor: Tensor, order: Order = None) -> Linear | NDArray[Any]:
    """A layer if the tensor stays quantized, and otherwise an array of its own memory."""
    if stays_quantized(tensor):
        return stacked([tensor], [order])
    return _array(tensor) if order is None else _array(tensor)[order]


def load(path: str | os.PathLike[str]) -> dict[str, Linear | NDArray[Any]]:
    """Map the name of each tensor to a `Linear` if it is a quantized matrix, and otherwise to an array.

    Arrays are float32, but integers keep their type. No weight is rounded again. A matrix of a type that `Linear`
    cannot hold comes as float32, with a warning. For a model in several files, give the first.
    """
    source = Path(path)
    try:
        _, tensors = read_model(source)
        check_types(tensors)
        return {tensor.name: convert(tensor) for tensor in tensors}
    except ValueError as error:
        raise ValueError(f"cannot load {source}: {error}") from error
