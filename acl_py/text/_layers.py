"""The parts that encoders and decoders are both made of."""

import itertools
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from acl_py import Linear, quantize
from acl_py._ukernels._aligned import aligned, whole_lines_of
from acl_py.functions._linear._inputs import InputTransform, row_slabs
from acl_py.text._math import Floats, normalized, sum_of_rows

Ids: TypeAlias = NDArray[np.intp]

# The sample, the rotation and the rule for float columns define every model's weights, and so its results.
SAMPLE = (
    'When the fog lifted at 7:40, the ferry finally left, and Maria wrote to ask: "Is the museum open on Sundays?" '
    "It was not. Prices rose by 3% (see table 2), so we stayed home, baked bread and read about distant planets.",
    "Great!",
    "Rome",
    "No, never.",
    "12",
)
ROTATE = 64
MOST_FLOAT_COLUMNS = 8
OUTLIER_RATIO = 16


class Layer(Protocol):
    @property
    def nbytes(self) -> int: ...

    def __call__(self, x: Floats, *, out: Any = None, threads: int | None = None) -> Floats: ...


class LookUp(Protocol):
    """An embedding table. A `Linear` is one too."""

    @property
    def nbytes(self) -> int: ...

    def dequantize(self, rows: Ids) -> Floats: ...


class Table:
    """Int8, with a scale for each row. Rows are rotated first, since the commonest tokens have a few large values."""

    def __init__(self, weight: NDArray[Any]) -> None:
        self._rotation = InputTransform((len(weight), weight.shape[1]), ROTATE, None)
        self._values = np.empty(weight.shape, np.int8)
        self._scales = np.empty((len(weight), 1), np.float32)
        for rows in row_slabs(*weight.shape):
            self._values[rows], self._scales[rows, 0], _ = quantize(self._rotation.applied_to(weight[rows]), axis=0)
        self.nbytes = self._values.nbytes + self._scales.nbytes

    def dequantize(self, rows: Ids) -> Floats:
        real = self._values[rows].astype(np.float32)
        real *= self._scales[rows]
        self._rotation.undo(real, real[:, :0])
        return real


def float_columns(x: Floats) -> Ids:
    """The inputs that are so large on the sample that they would use up the 8 bits of the others."""
    # Each row is rounded with a scale of its own, so what counts is an input's share of the row.
    shares = sum_of_rows(np.square(normalized(x), dtype=np.float64))
    largest, others = np.split(np.argsort(-shares, kind="stable"), [min(MOST_FLOAT_COLUMNS, len(shares) // 2)])
    columns: Ids = largest[shares[largest] > OUTLIER_RATIO * sum_of_rows(shares[others]) / len(others)]
    return columns


class PendingLinear:
    """A layer that is quantized when the sample reaches it, since its float columns depend on what it gets."""

    nbytes = 0
    layer: Linear

    def __init__(self, build: Callable[[Ids], Linear]) -> None:
        self._build = build

    def __call__(self, x: Floats, *, out: Any = None, threads: int | None = None) -> Floats:
        self.layer = self._build(float_columns(x))
        return self.layer(x, out=out, threads=threads)


class Module:
    """A group of layers and arrays."""

    @property
    def nbytes(self) -> int:
        parts = [part for value in vars(self).values() for part in (value if isinstance(value, list) else [value])]
        distinct = {id(part): part for part in parts}
        return sum(getattr(part, "nbytes", 0) for part in distinct.values())

    def settle(self) -> None:
        """Once the sample has passed, put each finished layer in the place of the pending one."""
        vars(self).update({name: _settled(value) for name, value in vars(self).items()})


def _settled(part: object) -> object:
    if isinstance(part, list):
        return [_settled(each) for each in part]
    if isinstance(part, Module):
        part.settle()
    return part.layer if isinstance(part, PendingLinear) else part


class SideBySide(Module):
    """Layers that share an input, but cannot be one because their weights are of different types."""

    def __init__(self, layers: list[Layer], outputs: list[int]) -> None:
        self.layers = layers
        self._columns = [slice(*ends) for ends in itertools.pairwise([0, *itertools.accumulate(outputs)])]

    def __call__(self, x: Floats, *, out: Any = None, threads: int | None = None) -> Floats:
        for layer, columns in zip(self.layers, self._columns, strict=True):
            layer(x, out=out[:, columns], threads=threads)
        result: Floats = out
        return result


def buffers(rows: int, *widths: int) -> list[Floats]:
    """Empty matrices whose rows start on cache lines. Each pass has its own, so that threads can share a model."""
    strides = [whole_lines_of(width) for width in widths]
    memory = aligned(np.empty, (rows * sum(strides),), np.float32)
    start = 0
    matrices = []
    for width, stride in zip(widths, strides, strict=True):
        matrices.append(memory[start : start + rows * stride].reshape(rows, stride)[:, :width])
        start += rows * stride
    return matrices


def diagonals(values: NDArray[Any]) -> NDArray[Any]:
    """A view (heads, P, P) of `values` (heads, 2P - 1), in which [h, query, key] is values[h, key - query + P - 1]."""
    length = (values.shape[1] + 1) // 2
    return np.lib.stride_tricks.sliding_window_view(values, length, axis=1)[:, ::-1]
