"""What a Linear needs of its weights, and the kind that has a scale for each output."""

import copy
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from acl_py._bind import _values
from acl_py._bind._arrays import read_array
from acl_py._bind._packed_matrix import pack
from acl_py.functions._linear._call import LinearCall, unpack_columns
from acl_py.functions._linear._inputs import row_slabs
from acl_py.functions._quantization import quantize_named
from acl_py.runtime._floats import StandardFloats

# Gives some rows of the float weights. It is asked for a few at a time, so that no float32 copy of them all is made.
RealRows: TypeAlias = Callable[[slice], NDArray[np.float32]]


class Weights(Protocol):
    """A quantized matrix, shaped (out, in). It knows nothing of the rotation and the float columns."""

    shape: tuple[int, int]
    nbytes: int
    bits: int
    block_size: int | None

    @classmethod
    def quantize(cls, shape: tuple[int, int], real: RealRows, bits: int, block_size: Any) -> "Weights": ...

    @classmethod
    def from_quantized(
        cls, values: object, scale: object, zero_point: object, offset: object, bits: int, block_size: Any
    ) -> "Weights": ...

    @classmethod
    def from_fields(cls, *, bits: int, block_size: Any, in_features: int, **fields: Any) -> "Weights":
        """Undo `fields`, trusting nothing."""

    def fields(self) -> dict[str, Any]:
        """Plain arrays, or None, for storage."""

    def dequantize(self, rows: NDArray[np.intp]) -> NDArray[np.float32]: ...

    def bind(self, call: LinearCall) -> None:
        """Give `call` the packed matrix, its parameters and the way to round `x`."""


def check_matrix(name: str, array: NDArray[Any]) -> None:
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(f"{name} must have shape (out, in) with in above 0, not {array.shape}")


def one_per_output(name: str, value: object, outputs: int) -> NDArray[Any]:
    array = _values.real_array(name, value)
    if array.shape != (outputs,):
        raise ValueError(f"{name} must have shape {(outputs,)}, one per output, not {array.shape}")
    return array


def _spread(name: str, value: object, outputs: int) -> NDArray[Any]:
    array = _values.real_array(name, value)
    if array.size != 1 and array.shape not in ((outputs,), (outputs, 1)):
        raise ValueError(
            f"{name} must be a scalar or have shape {(outputs,)}, one per output, not {array.shape}; "
            "one for each block of inputs needs block_size"
        )
    return np.broadcast_to(array.reshape(-1), outputs)


class ChannelWeights:
    """`scale * (values - zero_point) + offset`, with 8-bit values and one of each parameter for an output."""

    bits = 8
    block_size: int | None = None

    def __init__(self, name: str, values: NDArray[Any], scale: object, zero_point: object, offset: object) -> None:
        limits = np.iinfo(_values.checked_dtype(f"the dtype of {name}", values.dtype, ("int8", "uint8")))
        check_matrix(name, values)
        outputs = len(values)
        self._scale = _values.checked_floats("scale", one_per_output("scale", scale, outputs))
        self._zero_point = self._offset = None
        if zero_point is not None:
            given = one_per_output("zero_point", zero_point, outputs)
            zeros = _values.checked_integers("zero_point", given, limits.min, limits.max)
            self._zero_point = zeros if zeros.any() else None
        if offset is not None:
            offsets = _values.checked_floats("offset", one_per_output("offset", offset, outputs))
            self._offset = offsets if offsets.any() else None
        self._packed = pack(values.T)
        self.shape = outputs, values.shape[1]
        parts = self._packed, self._scale, self._zero_point, self._offset
        self.nbytes = sum(part.nbytes for part in parts if part is not None)

    @classmethod
    def quantize(cls, shape: tuple[int, int], real: RealRows, bits: int, block_size: None) -> "ChannelWeights":
        values, scale = np.empty(shape, np.int8), np.empty(shape[0], np.float32)
        for rows in row_slabs(*shape):
            values[rows], scale[rows], _ = quantize_named("weight", real(rows), np.int8, 0)
        return cls("weight", values, scale, None, None)

    @classmethod
    def from_quantized(
        cls, values: object, scale: object, zero_point: object, offset: object, bits: int, block_size: None
    ) -> "ChannelWeights":
        array = read_array("values", values)
        check_matrix("values", array)
        given = {"zero_point": zero_point, "offset": offset}
        spread = [None if value is None else _spread(name, value, len(array)) for name, value in given.items()]
        return cls("values", array, _spread("scale", scale, len(array)), *spread)

    @classmethod
    def from_fields(cls, *, bits: int, block_size: None, in_features: int, **fields: Any) -> "ChannelWeights":
        if sorted(fields) != (expected := ["offset", "scale", "weight", "zero_point"]):
            raise ValueError(f"its weights must have the fields {expected}, not {sorted(fields)}")
        return cls("weight", read_array("weight", fields.pop("weight")), **fields)

    def times(self, factor: NDArray[Any]) -> "ChannelWeights":
        """With each output's weights multiplied by its factor."""
        weights = copy.copy(self)
        weights._scale = _values.checked_floats("scale", self._scale * factor)
        if self._offset is not None:
            weights._offset = _values.checked_floats("offset", self._offset * factor)
        return weights

    def fields(self) -> dict[str, Any]:
        values = unpack_columns(self._packed, np.arange(self.shape[0]))
        return {"weight": values, "scale": self._scale, "zero_point": self._zero_point, "offset": self._offset}

    def dequantize(self, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        real = unpack_columns(self._packed, rows).astype(np.float32)
        if self._zero_point is not None:
            real -= self._zero_point[rows, None]
        with StandardFloats(), np.errstate(over="ignore"):
            real *= self._scale[rows, None]
            if self._offset is not None:
                real += self._offset[rows, None]
        return real

    def bind(self, call: LinearCall) -> None:
        call.bind_channels(self._packed, self._scale, self._zero_point, self._offset)
