"""Strided arrays in device memory, and how NumPy and pyopencl arrays lie there."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyopencl.array import Array

from acl_py._bind._slabs import without_repeats

from ._plans import NO_BUFFER, Planner, Slot

AnyArray = NDArray[Any] | Array
Shape = tuple[int, ...]


class View(NamedTuple):
    """`start` and `steps` count elements."""

    slot: Slot
    dtype: np.dtype[Any]
    shape: Shape
    steps: Shape
    start: int = 0

    def with_new_axis(self, axis: int) -> "View":
        return self._replace(
            shape=(*self.shape[:axis], 1, *self.shape[axis:]),
            steps=(*self.steps[:axis], 0, *self.steps[axis:]),
        )

    def batch_offsets(self, inner_axes: int) -> NDArray[np.int64]:
        """Return the distance from `start` of each sub-array, in the shape of the leading axes."""
        offsets = np.zeros((), np.int64)
        for size, step in zip(self.shape[:-inner_axes], self.steps, strict=False):
            offsets = offsets[..., np.newaxis] + step * np.arange(size, dtype=np.int64)
        return offsets

    def as_one_matrix(self) -> "View | None":
        """Return the rows of all the matrices as one matrix, if they are evenly spaced."""
        axes = [(size, step) for size, step in zip(self.shape[:-1], self.steps, strict=False) if size != 1]
        if any(outer != size * step for (_, outer), (size, step) in itertools.pairwise(axes)):
            return None
        return self._replace(
            shape=(math.prod(self.shape[:-1]), self.shape[-1]),
            steps=(axes[-1][1] if axes else 0, self.steps[-1]),
        )


def contiguous_steps(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def dense_view(slot: Slot, dtype: np.dtype[Any], shape: Shape) -> View:
    return View(slot, dtype, shape, contiguous_steps(shape))


def travel_order(array: NDArray[Any]) -> list[int]:
    """The kernels take any steps, so transposed and broadcast arrays travel as they lie: with these axes."""
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def input_view(slot: Slot, array: AnyArray, name: str) -> View:
    if isinstance(array, Array):
        return _device_view(slot, array, name)
    if array.flags.c_contiguous:
        return dense_view(slot, array.dtype, array.shape)
    order = travel_order(array)
    dense_steps = dict(zip(order, contiguous_steps(without_repeats(array).transpose(order).shape), strict=True))
    steps = tuple(dense_steps[axis] if stride else 0 for axis, stride in enumerate(array.strides))
    return View(slot, array.dtype, array.shape, steps)


def output_view(slot: Slot, array: AnyArray, name: str) -> View:
    return _device_view(slot, array, name) if isinstance(array, Array) else dense_view(slot, array.dtype, array.shape)


def _device_view(slot: Slot, array: Array, name: str) -> View:
    itemsize = array.dtype.itemsize
    if any(distance % itemsize for distance in (array.offset, *array.strides)):
        raise ValueError(f"{name}'s offset and strides must be multiples of its item size, {itemsize}")
    # A pyopencl array keeps whatever kind of integers it was given.
    steps = tuple(int(stride) // itemsize for stride in array.strides)
    return View(slot, array.dtype, tuple(map(int, array.shape)), steps, int(array.offset) // itemsize)


def offsets_table(planner: Planner, *columns: NDArray[np.int64]) -> Slot:
    """Make a table with a line for each batch. One batch needs none."""
    if columns[0].size == 1:
        return NO_BUFFER
    flat_columns = np.broadcast_arrays(*(column.ravel() for column in columns))
    return planner.table(np.stack(flat_columns, axis=1))


def divide_up(size: int, unit: int) -> int:
    return -(-size // unit)
