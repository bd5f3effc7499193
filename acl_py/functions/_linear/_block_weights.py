"""The weights of a Linear that have a scale for each block of inputs."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acl_py._bind import _slabs, _values
from acl_py._bind._arrays import read_array
from acl_py._bind._checks import checked_integer
from acl_py._ukernels._block_layout import COLS, RUN, Layout, Panels, Parts
from acl_py.functions._linear import _block_fitting
from acl_py.functions._linear._block_matrix import BlockMatrix
from acl_py.functions._linear._call import LinearCall
from acl_py.functions._linear._weights import RealRows, check_matrix
from acl_py.runtime._floats import StandardFloats

# The K-quants of GGUF share a float16 scale among this many inputs, and give each block an integer factor.
SUPER_BLOCK = 256
_WEIGHTS_AT_ONCE = 1 << 18
# Up to here no piece's term is infinite, so no sum is NaN.
_LARGEST_PARAMETER = 2.0**100


def _checked_block_size(block_size: object) -> int:
    size = RUN if block_size is None else checked_integer("block_size", block_size, 16, 1 << 30)
    if size != 16 and size % RUN:
        raise ValueError(f"block_size must be 16 or a multiple of {RUN}, not {size}")
    return size


def _row_slabs(rows: int, inputs: int) -> Iterator[slice]:
    """Whole panels, few enough to stay in the cache between NumPy's passes."""
    step = COLS * max(1, _WEIGHTS_AT_ONCE // (COLS * inputs))
    return (slice(first, min(first + step, rows)) for first in range(0, rows, step))


def _spread(name: str, value: object, shape: tuple[int, int]) -> NDArray[Any]:
    """A parameter with two axes, which broadcasts to one item for each block."""
    array = _values.real_array(name, value)
    if array.size != 1 and array.shape not in (shape[:1], (shape[0], 1), shape):
        raise ValueError(
            f"{name} must be a scalar, or have shape {shape[:1]}, one per output, or {shape}, one per block, "
            f"not {array.shape}"
        )
    return array if array.shape == shape else array.reshape(-1, 1)


def _is_float16(array: NDArray[np.float32]) -> bool:
    return all((_slabs.copied(array[slab], np.float16) == array[slab]).all() for slab in _slabs.slabs(array.shape))


def _stored_array(name: str, value: object, dtype: str, shape: tuple[int, int]) -> NDArray[Any]:
    array = read_array(name, value)
    if array.dtype != dtype or array.shape != shape:
        raise ValueError(f"{name} must be {dtype} of shape {shape}, not {array.dtype} of shape {array.shape}")
    return array


def _is_too_large(array: NDArray[np.float32]) -> bool:
    return not all((np.abs(array[slab]) <= _LARGEST_PARAMETER).all() for slab in _slabs.slabs(array.shape))


def _bits_needed(bits: int, largest: int) -> int:
    """AVX2 is quicker with bytes that need only 5 or 6 bits."""
    return 4 if bits == 4 else max(5, largest.bit_length())


def check_parts(parts: Parts) -> None:
    for name in "scale", "offset":
        if name in parts and not np.isfinite(parts[name]).all():
            raise ValueError(f"its {name}s hold NaN or infinity")
        if name in parts and parts[name].dtype == np.float32 and _is_too_large(parts[name]):
            raise ValueError(f"its {name}s go beyond 2**100")


class BlockWeights:
    """`scale * (values - zero_point) + offset`, with one of each parameter for a block.

    `parts_of(rows)` gives those rows in `layout`. It is asked for a few at a time, so little else is in memory.
    """

    def __init__(
        self, shape: tuple[int, int], block_size: int, layout: Layout, parts_of: Callable[[slice], Parts]
    ) -> None:
        self._panels = Panels(layout, *shape)
        self.shape, self.bits, self.nbytes = shape, 4 if layout.bits == 4 else 8, self._panels.data.nbytes
        self.block_size: int | None = block_size
        with StandardFloats():
            for rows in _row_slabs(*shape):
                self._panels.write(rows.start, parts_of(rows))

    @classmethod
    def _of_blocks(
        cls,
        shape: tuple[int, int],
        bits: int,
        block_size: int,
        unsigned: Callable[[slice], NDArray[np.uint8]],
        parameters: dict[str, NDArray[Any]],
    ) -> "BlockWeights":
        """Take the smallest layout that holds the parameters exactly. `bits` and the zero point go with `unsigned`."""
        zero_point, blocks = parameters.pop("zero_point"), -(-shape[1] // block_size)
        if "offset" in parameters and not parameters["offset"].any():
            del parameters["offset"]
        with StandardFloats():
            float_size = 2 if all(map(_is_float16, parameters.values())) else 4
        lowest, highest = _slabs.extremes(zero_point)
        common = lowest if bits == 4 or lowest == highest else 128
        if lowest != highest:
            parameters["zero"] = zero_point - common
        piece = min(block_size, RUN)
        depth = -(-shape[1] // piece) * piece
        group = math.gcd(block_size, depth, SUPER_BLOCK)

        def parts_of(rows: slice) -> Parts:
            block_of_group = np.arange(0, depth, group) // block_size
            values = np.pad(unsigned(rows), [(0, 0), (0, depth - shape[1])])
            spread = {name: np.broadcast_to(each, (shape[0], blocks))[rows] for name, each in parameters.items()}
            return {"values": values} | {name: each[:, block_of_group] for name, each in spread.items()}

        layout = Layout(bits, piece, group, float_size, common, "zero" in parameters, "offset" in parameters)
        return cls(shape, block_size, layout, parts_of)

    @classmethod
    def quantize(cls, shape: tuple[int, int], real: RealRows, bits: int, block_size: object) -> "BlockWeights":
        size, (outputs, inputs) = _checked_block_size(block_size), shape
        fitted, is_narrow = np.empty((2, outputs, -(-inputs // size)), np.float32), True
        with StandardFloats():
            for rows in _row_slabs(outputs, inputs):
                fitted[:, rows] = _block_fitting.fit(real(rows), bits, size)
                if _is_too_large(fitted[:, rows]):
                    _values.checked_floats("weight", real(rows))
                    raise ValueError("weight is too large for blocks, whose scales and offsets go up to 2**100")
                is_narrow = is_narrow and _block_fitting.fits_float16(fitted[:, rows], bits)
            scale, offset = _slabs.copied(_slabs.copied(fitted, np.float16), np.float32) if is_narrow else fitted
        zero_point = np.uint8(128 if bits == 8 else 0)

        def unsigned(rows: slice) -> NDArray[np.uint8]:
            scales, offsets = (np.repeat(part[rows], min(size, inputs), 1)[:, :inputs] for part in (scale, offset))
            return _block_fitting.rounded(real(rows), scales, offsets, bits).view(np.uint8) ^ zero_point

        parameters = {"scale": scale, "offset": offset, "zero_point": np.full((1, 1), zero_point, np.int32)}
        return cls._of_blocks((outputs, inputs), bits, size, unsigned, parameters)

    @classmethod
    def from_quantized(
        cls, values: object, scale: object, zero_point: object, offset: object, bits: int, block_size: object
    ) -> "BlockWeights":
        size, array = _checked_block_size(block_size), read_array("values", values)
        limits = np.iinfo(_values.checked_dtype("the dtype of values", array.dtype, ("int8", "uint8")))
        check_matrix("values", array)
        low, high, shift = limits.min, limits.max, -limits.min
        lowest, highest = _slabs.extremes(array)
        if bits == 4:
            low, high, shift = max(low, -8), 15, 8 * (lowest < 0)
            if lowest < -8 or highest + shift > 15:
                raise ValueError(f"with bits=4, values must be 0 to 15 or -8 to 7, but are {lowest} to {highest}")
        parameters = _checked_parameters(array.shape, size, scale, zero_point, offset, low, high)
        parameters["zero_point"] = parameters["zero_point"] + shift
        needed = _bits_needed(bits, highest + shift)
        return cls._of_blocks(
            array.shape, needed, size, lambda rows: array[rows].view(np.uint8) + np.uint8(shift), parameters
        )

    @classmethod
    def from_fields(cls, *, bits: int, block_size: object, in_features: int, **fields: Any) -> "BlockWeights":
        names = ["offset", "offset_factor", "scale", "scale_factor", "weight", "zero_point"]
        if not set(fields) <= set(names):
            raise ValueError(f"its weights must have the fields {names}, not {sorted(fields)}")
        size, inputs = _checked_block_size(block_size), checked_integer("in_features", in_features, 1, 1 << 62)
        weight = read_array("weight", fields["weight"])
        check_matrix("weight", weight)
        shape = len(weight), inputs
        _stored_array("weight", weight, "uint8", (len(weight), -(-inputs * bits // 8)))
        if bits == 4 and inputs % 2 and (weight[:, -1] > 15).any():
            raise ValueError(f"in_features is {inputs}, but weight has {inputs + 1} inputs")

        def unsigned(rows: slice) -> NDArray[np.uint8]:
            some = weight[rows]
            return some if bits == 8 else np.stack([some & 15, some >> 4], axis=-1).reshape(len(some), -1)[:, :inputs]

        needed = _bits_needed(bits, _slabs.extremes(weight)[1])
        if fields.get("scale_factor") is None and fields.get("offset_factor") is None:
            _check_stored_shapes(fields, (len(weight), -(-inputs // size)))
            given = fields["scale"], fields["zero_point"], fields["offset"]
            parameters = _checked_parameters(shape, size, *given, *_stored_zero_points(bits))
            return cls._of_blocks(shape, needed, size, unsigned, parameters)
        layout, parts = _checked_super_blocks(shape, needed, size, fields)
        return cls(shape, size, layout, lambda rows: {"values": unsigned(rows)} | {n: parts[n][rows] for n in parts})

    def fields(self) -> dict[str, Any]:
        """Values are unsigned; of two that share a byte, the first is in the low half."""
        layout, (outputs, inputs) = self._panels.layout, self.shape
        step = 1 if layout.has_factors or not self.block_size else self.block_size // layout.group
        fields: dict[str, Any] = {}
        for rows in _row_slabs(outputs, inputs) if outputs else [slice(0)]:
            parts = self._panels.read(np.arange(outputs)[rows])
            values = parts.pop("values")
            values = values if self.bits == 8 else values[:, ::2] | values[:, 1::2] << 4
            some = {"weight": values[:, : -(-inputs * self.bits // 8)]} | {n: parts[n][:, ::step] for n in parts}
            for name, part in some.items():
                fields.setdefault(name, np.empty((outputs, part.shape[1]), part.dtype))[rows] = part
        zero_point = np.add(fields.pop("zero", np.zeros((1, 1), np.int8)), layout.zero_point, dtype=np.int16)
        return {"offset": None, "zero_point": zero_point.astype(np.uint8 if self.bits == 8 else np.int8)} | fields

    def dequantize(self, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        layout, parts = self._panels.layout, self._panels.read(rows)
        shape = len(rows), self._panels.depth // layout.group, layout.group // layout.piece, layout.piece

        def parameter(name: str) -> NDArray[np.float32]:
            value = parts[name].astype(np.float32)[:, :, None, None]
            return value * parts[f"{name}_factor"].reshape(*shape[:3], 1) if f"{name}_factor" in parts else value

        with StandardFloats(), np.errstate(over="ignore"):
            real = parts["values"].reshape(shape).astype(np.float32)
            real -= layout.zero_point + (parameter("zero") if layout.has_zeros else 0)
            real *= parameter("scale")
            if layout.has_offsets:
                real += parameter("offset")
        return np.ascontiguousarray(real.reshape(len(rows), self._panels.depth)[:, : self.shape[1]])

    def bind(self, call: LinearCall) -> None:
        BlockMatrix(self._panels, *self.shape).bind(call)


def _stored_zero_points(bits: int) -> tuple[int, int]:
    """The least and the greatest. Those of signed 4-bit values were raised by 8 along with the values."""
    return (-8, 23) if bits == 4 else (0, 255)


def _check_stored_shapes(fields: dict[str, Any], blocks: tuple[int, int]) -> None:
    """An argument may broadcast over the blocks, but a stored field that would do so has been cut."""
    allowed: dict[str, list[object]] = {"scale": [blocks], "offset": [blocks, None], "zero_point": [blocks, (1, 1)]}
    for name, shapes in allowed.items():
        shape = None if fields[name] is None else np.shape(fields[name])
        if shape not in shapes:
            raise ValueError(f"{name} must have shape {blocks}, one per block, not {shape}")


def _checked_parameters(
    shape: tuple[int, ...], block_size: int, scale: object, zero_point: object, offset: object, low: int, high: int
) -> dict[str, NDArray[Any]]:
    blocks = shape[0], -(-shape[1] // block_size)
    zeros = _spread("zero_point", 0 if zero_point is None else zero_point, blocks)
    floats = {"scale": scale} if offset is None else {"scale": scale, "offset": offset}
    checked = {name: _values.checked_floats(name, _spread(name, value, blocks)) for name, value in floats.items()}
    for name, array in checked.items():
        if _is_too_large(array):
            raise ValueError(f"{name} must be at most 2**100 in size for weights in blocks")
    return checked | {"zero_point": _values.checked_integers("zero_point", zeros, low, high, np.int16)}


def _checked_super_blocks(
    shape: tuple[int, int], bits: int, block_size: int, fields: dict[str, Any]
) -> tuple[Layout, Parts]:
    outputs, inputs = shape
    if inputs % SUPER_BLOCK or block_size > RUN:
        raise ValueError("scale_factor does not go with its in_features and block_size")
    zero_point = _stored_array("zero_point", fields["zero_point"], "int8" if bits == 4 else "uint8", (1, 1)).item()
    checked_integer("zero_point", zero_point, *_stored_zero_points(bits))
    has_offsets = fields["offset"] is not None
    parts = {}
    for name in ("scale", "offset") if has_offsets or fields.get("offset_factor") is not None else ("scale",):
        factor = f"{name}_factor"
        parts[name] = _stored_array(name, fields[name], "float16", (outputs, inputs // SUPER_BLOCK))
        parts[factor] = _stored_array(factor, fields[factor], "int8", (outputs, inputs // block_size))
    check_parts(parts)
    return Layout(bits, block_size, SUPER_BLOCK, 2, zero_point, has_offsets=has_offsets, has_factors=True), parts
