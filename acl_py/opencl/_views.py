"""Strided arrays in device memory, and how NumPy and pyopencl arrays become them."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.array import Array

from acl_py._bind._arrays import read_array

from ._dispatcher import Dispatcher

AnyArray = NDArray[Any] | Array
Shape = tuple[int, ...]


class View(NamedTuple):
    """`start` and `steps` count elements. `events` must complete before the contents are used."""

    buffer: cl.Buffer | cl.SVMPointer | None
    dtype: np.dtype[Any]
    shape: Shape
    steps: Shape
    start: int = 0
    events: Sequence[cl.Event] = ()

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


def as_operand(value: Any, name: str) -> AnyArray:
    return value if isinstance(value, Array) else read_array(name, value)


def check_output(value: object, name: str) -> None:
    if not isinstance(value, Array | np.ndarray):
        raise TypeError(f"{name} must be a NumPy or pyopencl array, not {type(value).__name__}")
    if isinstance(value, np.ndarray) and not value.flags.writeable:
        raise ValueError(f"{name} is read-only")


def on_device(**arguments: object) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if isinstance(value, Array)}


def scratch_view(dispatcher: Dispatcher, shape: Shape, dtype: np.dtype[Any]) -> View:
    return View(dispatcher.scratch(math.prod(shape) * dtype.itemsize), dtype, shape, contiguous_steps(shape))


def view_of(dispatcher: Dispatcher, array: AnyArray, name: str) -> View:
    """Describe a device array, or copy a NumPy array to the device."""
    if not isinstance(array, Array):
        return _upload(dispatcher, array)
    itemsize = array.dtype.itemsize
    if any(distance % itemsize for distance in (array.offset, *array.strides)):
        raise ValueError(f"{name}'s offset and strides must be multiples of its item size, {itemsize}")
    # A pyopencl array keeps whatever kind of integers it was given.
    shape = tuple(map(int, array.shape))
    steps = tuple(int(stride) // itemsize for stride in array.strides)
    buffer: Any = array.base_data
    return View(buffer, array.dtype, shape, steps, int(array.offset) // itemsize, array.events)


def output_view(dispatcher: Dispatcher, array: AnyArray, name: str, keep_contents: bool) -> View:
    """Return where a kernel should write `array`'s new contents, for `deliver` to hand over."""
    if isinstance(array, Array):
        return view_of(dispatcher, array, name)
    if keep_contents:
        return View(
            dispatcher.upload(np.ascontiguousarray(array)), array.dtype, array.shape, contiguous_steps(array.shape)
        )
    return scratch_view(dispatcher, array.shape, array.dtype)


def _upload(dispatcher: Dispatcher, array: NDArray[Any]) -> View:
    # The kernels take any steps, so transposed and broadcast arrays travel as they lie.
    distinct = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
    order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    dense = np.ascontiguousarray(distinct.transpose(order))
    dense_steps = dict(zip(order, contiguous_steps(dense.shape), strict=False))
    steps = tuple(dense_steps[axis] if stride else 0 for axis, stride in enumerate(array.strides))
    return View(dispatcher.upload(dense), array.dtype, array.shape, steps)


def deliver(dispatcher: Dispatcher, view: View, destination: AnyArray, written: cl.Event) -> None:
    """Hand a kernel's output to its array. The kernel must have waited for `view.events`."""
    if isinstance(destination, Array):
        # Array.add_event waits once a dozen have gathered, and so does dropping the event of a host copy.
        host_copies = [event for event in destination.events if isinstance(event, cl.NannyEvent)]
        destination.events[:] = [*host_copies, written]
    elif destination.flags.c_contiguous:
        dispatcher.download(destination, view.buffer)
    else:
        dense = np.empty(destination.shape, destination.dtype)
        dispatcher.download(dense, view.buffer)
        destination[...] = dense


def may_overlap(first: View, second: View) -> bool:
    return _allocation_of(first) == _allocation_of(second)


def _allocation_of(view: View) -> int | None:
    """Identify the memory under a view. Shared virtual memory all counts as one."""
    if not isinstance(view.buffer, cl.MemoryObjectHolder):
        return None
    parent: Any = view.buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT)
    return int((view.buffer if parent is None else parent).int_ptr)


def input_view(dispatcher: Dispatcher, array: AnyArray, name: str, output: View) -> View:
    """Like `view_of`, but safe to read while `output` is written."""
    view = view_of(dispatcher, array, name)
    if not isinstance(view.buffer, cl.MemoryObjectHolder) or not may_overlap(view, output):
        return view
    copy = dispatcher.scratch(view.buffer.size)
    cl.enqueue_copy(dispatcher.queue, copy, view.buffer, byte_count=view.buffer.size, wait_for=view.events)
    return view._replace(buffer=copy)


def upload_offsets(dispatcher: Dispatcher, *columns: NDArray[np.int64]) -> cl.Buffer | None:
    """Upload a table with a line for each batch. One batch needs none."""
    if columns[0].size == 1:
        return None
    flat_columns = np.broadcast_arrays(*(column.ravel() for column in columns))
    return dispatcher.upload_table(np.stack(flat_columns, axis=1))


def divide_up(size: int, unit: int) -> int:
    return -(-size // unit)
