"""Brings A and B into the layouts that the product kernels read (pack.cl, packed_layout.cl)."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ._dispatcher import Dispatcher
from ._programs import C_TYPES, KernelSource
from ._views import Shape, View, contiguous_steps, divide_up, may_overlap, upload_offsets

PANEL_COLUMNS = 32
BLOCK_DEPTH = 64
_VECTOR_BYTES = 16


class Panels(NamedTuple):
    """A packed B of shape (..., K, N), with its int64 column sums."""

    buffer: cl.Buffer
    column_sums: cl.Buffer
    dtype: np.dtype[Any]
    shape: Shape
    events: Sequence[cl.Event]


def _kernel(dispatcher: Dispatcher, name: str, operand: View) -> KernelSource:
    options = (("ELEMENT", C_TYPES[operand.dtype]), ("ITEMS", dispatcher.group_items))
    return KernelSource(name, ("packed_layout", "pack"), options)


def _panels_and_blocks(shape: Shape) -> tuple[int, int]:
    *batch_shape, k, n = shape
    return math.prod(batch_shape) * divide_up(n, PANEL_COLUMNS), divide_up(k, BLOCK_DEPTH)


def pack_panels(dispatcher: Dispatcher, b: View, allocate: Callable[[int], cl.Buffer]) -> Panels:
    """A vector is packed as one column."""
    if len(b.shape) == 1:
        b = b.with_new_axis(1)
    *batch_shape, k, n = b.shape
    panels, blocks = _panels_and_blocks(b.shape)
    buffer = allocate(panels * blocks * PANEL_COLUMNS * BLOCK_DEPTH)
    column_sums = allocate(math.prod(batch_shape) * n * np.dtype(np.int64).itemsize)
    if panels == 0:
        return Panels(buffer, column_sums, b.dtype, b.shape, ())
    offsets = upload_offsets(dispatcher, b.batch_offsets(2))
    arguments = (b.buffer, offsets, buffer, column_sums, b.start, *b.steps[-2:], n, k)
    event = dispatcher.launch(_kernel(dispatcher, "pack_b", b), panels, dispatcher.group_items, arguments, b.events)
    return Panels(buffer, column_sums, b.dtype, b.shape, (event,))


def unpack_panels(dispatcher: Dispatcher, packed: Panels) -> NDArray[Any]:
    *batch_shape, k, n = packed.shape
    panels, blocks = _panels_and_blocks(packed.shape)
    # A block's axes: the piece's depth and column, the lane's column and depth, the word's depth and
    # column, and the byte.
    stored = np.empty((panels, blocks, 2, 2, 8, 4, 2, 2, 4), packed.dtype)
    dispatcher.download(stored, packed.buffer, packed.events)
    columns_first = stored.transpose(0, 4, 3, 7, 1, 5, 2, 6, 8)
    padded_n = divide_up(n, PANEL_COLUMNS) * PANEL_COLUMNS
    padded = columns_first.reshape(*batch_shape, padded_n, blocks * BLOCK_DEPTH)
    return padded[..., :n, :k].swapaxes(-1, -2).copy()


def aligned_rows(dispatcher: Dispatcher, a: View, out: View) -> View:
    """Return A, or a copy of it, with rows that can be read 16 bytes at a time while `out` is written."""
    if 0 in a.shape or (_has_aligned_rows(a) and not may_overlap(a, out)):
        return a
    *batch_shape, m, k = a.shape
    matrices, row_vectors = math.prod(batch_shape), divide_up(k, _VECTOR_BYTES)
    buffer = dispatcher.scratch(matrices * m * row_vectors * _VECTOR_BYTES)
    offsets = upload_offsets(dispatcher, a.batch_offsets(2))
    dispatcher.launch(
        _kernel(dispatcher, "align_a", a),
        divide_up(matrices * m * row_vectors, dispatcher.group_items),
        dispatcher.group_items,
        (a.buffer, offsets, buffer, a.start, *a.steps[-2:], matrices, m, k),
        a.events,
    )
    return View(buffer, a.dtype, a.shape, contiguous_steps((*batch_shape, m, row_vectors * _VECTOR_BYTES)))


def _has_aligned_rows(a: View) -> bool:
    outer_steps = (step for size, step in zip(a.shape[:-1], a.steps, strict=False) if size > 1)
    return (
        a.steps[-1] == 1
        and math.gcd(a.start, a.shape[-1], *outer_steps) % _VECTOR_BYTES == 0
        # Memory that the host provided may start anywhere.
        and isinstance(a.buffer, cl.MemoryObjectHolder)
        and not a.buffer.flags & cl.mem_flags.USE_HOST_PTR
    )
