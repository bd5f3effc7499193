"""A dynamically quantized linear layer."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from acl_py import _stored
from acl_py._bind import _values
from acl_py._bind._arrays import read_array
from acl_py._bind._checks import checked_integer
from acl_py._bind._values import Activation
from acl_py.functions._linear._block_weights import BlockWeights
from acl_py.functions._linear._call import LinearCall
from acl_py.functions._linear._inputs import InputTransform, row_slabs
from acl_py.functions._linear._weights import ChannelWeights, Weights, check_matrix, one_per_output

_NONE_IN_FORMAT_1 = ("block_size", "zero_point", "offset", "rotate", "float_columns")
# Bytes that were viewed as another type of the same size would pass every other check, as other numbers.
_FLOAT_FIELDS = ("scale", "offset", "bias", "float_weight", "activation")


def checked_bits(bits: object) -> int:
    count = checked_integer("bits", bits, 4, 8)
    if count not in (4, 8):
        raise ValueError(f"bits must be 4 or 8, not {count}")
    return count


def restore_from_arrays(kind: str, arrays: Mapping[str, Any], restore: Callable[..., object]) -> None:
    """Call `restore` with the fields that a layer of this kind gave as arrays."""
    if not isinstance(arrays, Mapping):
        raise TypeError(f"arrays must be a dict from {kind}.to_arrays(), not {type(arrays).__name__}")
    _stored.from_arrays(kind, {name: read_array(f"{name}", arrays[name]) for name in arrays}, restore)


def _check_float_fields(fields: Mapping[str, object]) -> None:
    for name in _FLOAT_FIELDS:
        value = fields.get(name)
        if isinstance(value, np.ndarray) and value.dtype.kind != "f":
            raise ValueError(f"{name} must hold floating-point numbers, not {value.dtype}")


def _kind_of(bits: int, block_size: int | None) -> type[Weights]:
    return ChannelWeights if bits == 8 and block_size is None else BlockWeights


class Linear:
    """`activation(x @ weight.T + bias)` from floats to float32, through an exact 8-bit product.

    `weight`, shaped (out, in), is quantized once: symmetric int8 per output channel. Each call quantizes
    `x` to asymmetric uint8 per row, and keeps its leading axes.

    Two options save accuracy where a few inputs are far larger than the rest, as in language models.
    `rotate=64` mixes each run of 64 inputs before rounding, and `float_columns` lists inputs to leave in float32.

    With `bits=4` or a `block_size`, each block of a row's weights has a scale of its own, as has each run of 32 in `x`.
    """

    def __init__(
        self,
        weight: object,
        bias: ArrayLike | None = None,
        *,
        activation: Activation = None,
        rotate: int | None = None,
        float_columns: ArrayLike | None = None,
        bits: int = 8,
        block_size: int | None = None,
    ) -> None:
        bits, real = checked_bits(bits), _values.float_array("weight", weight)
        check_matrix("weight", real)
        shape = real.shape[0], real.shape[1]
        transform = InputTransform(shape, rotate, float_columns)
        kind = _kind_of(bits, block_size)
        weights = kind.quantize(shape, lambda rows: transform.applied_to(real[rows]), bits, block_size)
        self._set(weights, bias, activation, transform, real[:, transform.float_columns])

    @classmethod
    def from_quantized(
        cls,
        values: object,
        scale: ArrayLike,
        zero_point: ArrayLike | None = 0,
        *,
        offset: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        activation: Activation = None,
        bits: int = 8,
        block_size: int | None = None,
    ) -> "Linear":
        """A layer whose weight is `scale * (values - zero_point) + offset`, for int8 or uint8 `values` (out, in).

        Each parameter is a scalar or has one value per output, or with `block_size` one per block. The integers are
        kept as they are. With `bits=4` they are 0 to 15 or -8 to 7, and blocks are 32 long by default.
        """
        bits = checked_bits(bits)
        weights = _kind_of(bits, block_size).from_quantized(values, scale, zero_point, offset, bits, block_size)
        return cls._of(weights, bias, activation)

    @classmethod
    def _of(cls, weights: Weights, bias: object, activation: Activation) -> "Linear":
        layer = cls.__new__(cls)
        layer._set(weights, bias, activation, InputTransform(weights.shape, None, None), None)
        return layer

    def _set(
        self, weights: Weights, bias: object, activation: Activation, transform: InputTransform, float_weight: object
    ) -> None:
        outputs = weights.shape[0]
        shape = outputs, len(transform.float_columns)
        floats = np.empty((outputs, 0)) if float_weight is None else _values.real_array("float_weight", float_weight)
        if floats.shape != shape:
            raise ValueError(f"float_weight must have shape {shape}, not {floats.shape}")
        self._weights, self._transform = weights, transform
        self._bias = None if bias is None else _values.checked_floats("bias", one_per_output("bias", bias, outputs))
        self._activation = _values.checked_activation(activation)
        self._call = LinearCall(self._bias, self._activation, transform, _values.checked_floats("float_weight", floats))
        weights.bind(self._call)

    def _with_bias(self, bias: object) -> "Linear":
        layer = Linear.__new__(Linear)
        layer._set(self._weights, bias, self._activation, self._transform, self._call.float_weight)
        return layer

    def _followed_by(self, factor: NDArray[Any], addend: NDArray[Any], activation: Activation) -> "Linear":
        """`activation(self(x) * factor + addend)`, with the same packed weights. This one must have no activation."""
        if not isinstance(self._weights, ChannelWeights):
            raise ValueError("only a layer with a scale for each output can take a factor for each")
        bias = addend if self._bias is None else self._bias * factor + addend
        float_weight = self._call.float_weight * factor[:, None]
        layer = Linear.__new__(Linear)
        layer._set(self._weights.times(factor), bias, activation, self._transform, float_weight)
        return layer

    @property
    def in_features(self) -> int:
        return self._weights.shape[1]

    @property
    def out_features(self) -> int:
        return self._weights.shape[0]

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        parts = self._weights, self._bias, self._transform.factors, self._call.float_weight
        return sum(part.nbytes for part in parts if part is not None)

    def __call__(self, x: object, *, out: Any = None, threads: int | None = None) -> NDArray[np.float32]:
        return self._call.run(x, out, threads)

    def dequantize(self, rows: ArrayLike | slice | None = None) -> NDArray[np.float32]:
        """The float32 weight that it stands for, or `weight[rows]` without the rest: an embedding look-up."""
        indices = _checked_rows(rows, self.out_features)
        flat, result = indices.reshape(-1), np.empty((indices.size, self.in_features), np.float32)
        for some in row_slabs(*result.shape):
            result[some] = self._weights.dequantize(flat[some])
            self._transform.undo(result[some], self._call.float_weight[flat[some]])
        return result.reshape(*indices.shape, self.in_features)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """All of the layer as plain arrays, for `from_arrays` in this or any later release, on any CPU."""
        return _stored.to_arrays(self._fields())

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "Linear":
        """The layer that gave these arrays from `to_arrays`."""
        layer = cls.__new__(cls)
        restore_from_arrays("Linear", arrays, layer._restore)
        return layer

    def _fields(self) -> dict[str, Any]:
        has_floats = len(self._transform.float_columns) > 0
        return {
            **self._weights.fields(),
            "bits": self._weights.bits,
            "block_size": self._weights.block_size,
            "in_features": self.in_features,
            "bias": self._bias,
            "activation": self._activation,
            "rotate": self._transform.rotate,
            "float_columns": self._transform.float_columns if has_floats else None,
            "float_weight": self._call.float_weight if has_floats else None,
        }

    def _restore(self, **fields: Any) -> None:
        _check_float_fields(fields)
        fields["bits"] = checked_bits(fields["bits"])
        bias, activation, rotate, columns, float_weight = (
            fields.pop(name) for name in ("bias", "activation", "rotate", "float_columns", "float_weight")
        )
        inputs = fields["in_features"]
        weights = _kind_of(fields["bits"], fields["block_size"]).from_fields(**fields)
        if type(inputs) is not int or weights.shape[1] != inputs:
            raise ValueError(f"in_features is {inputs!r}, but weight has {weights.shape[1]} inputs")
        transform = InputTransform(weights.shape, rotate, columns)
        if columns is not None and not np.array_equal(columns, transform.float_columns):
            raise ValueError("float_columns must be in ascending order")
        self._set(weights, bias, activation, transform, float_weight)

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self._fields()
        is_plain = all(fields[name] is None for name in _NONE_IN_FORMAT_1)
        if is_plain and fields["weight"].dtype == np.int8 and _values.fits_format_1(self._activation, fields["scale"]):
            return _stored.reduce("Linear", **{key: fields[key] for key in ("weight", "scale", "bias", "activation")})
        return _stored.reduce("Linear", 2, **fields)

    def __repr__(self) -> str:
        options = {
            "rotate": self._transform.rotate,
            "float_columns": self._transform.float_columns.tolist(),
            "bits": self._weights.block_size and self._weights.bits,
            "block_size": self._weights.block_size,
        }
        return (
            f"Linear(in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self._bias is not None}, activation={self._activation!r}"
            f"{''.join(f', {name}={value}' for name, value in options.items() if value)})"
        )


def _checked_rows(rows: object, outputs: int) -> NDArray[np.intp]:
    if rows is None or isinstance(rows, slice):
        return np.arange(*(rows or slice(None)).indices(outputs))
    indices = read_array("rows", rows)
    if indices.size and indices.dtype.kind not in "iu":
        raise TypeError(f"rows must hold integers, not {indices.dtype}")
    wrapped = np.empty(indices.shape, np.intp)
    for extreme in (indices.min(), indices.max()) if indices.size else ():
        if not -outputs <= int(extreme) < outputs:
            raise IndexError(f"rows holds {extreme}, but the layer has {outputs} rows")
    wrapped[...] = indices
    return np.remainder(wrapped, outputs, out=wrapped)


def _load(**fields: Any) -> Linear:
    layer = Linear.__new__(Linear)
    layer._restore(**fields)
    return layer


def _load_format_1(weight: NDArray[Any], scale: object, bias: object, activation: Activation) -> Linear:
    _check_float_fields({"scale": scale, "bias": bias})
    return Linear._of(ChannelWeights("weight", weight, scale, None, None), bias, activation)


_stored.register("Linear", _load_format_1, _load)
