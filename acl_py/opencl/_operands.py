"""Brings A and B into the layouts that the product kernels read (pack.cl, packed_layout.cl)."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._plans import Planner, Slot
from ._programs import CompiledKernel, KernelSource, element_options
from ._views import Shape, View, contiguous_steps, divide_up, offsets_table

PANEL_COLUMNS = 32
BLOCK_DEPTH = 64
_VECTOR_BYTES = 16


class Panels(NamedTuple):
    """A packed B of shape (..., K, N), with its int64 column sums."""

    slot: Slot
    column_sums: Slot
    dtype: np.dtype[Any]
    shape: Shape


def _compile(planner: Planner, name: str, operand: View) -> CompiledKernel:
    return planner.compile(KernelSource(name, ("packed_layout", "pack"), element_options(operand.dtype)))


def _copied_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype


def _panels_and_blocks(shape: Shape) -> tuple[int, int]:
    *batch_shape, k, n = shape
    return math.prod(batch_shape) * divide_up(n, PANEL_COLUMNS), divide_up(k, BLOCK_DEPTH)


def plan_packing(planner: Planner, b: View, allocate: Callable[[int], Slot]) -> Panels:
    """A vector is packed as one column."""
    if len(b.shape) == 1:
        b = b.with_new_axis(1)
    *batch_shape, k, n = b.shape
    panels, blocks = _panels_and_blocks(b.shape)
    packed = allocate(panels * blocks * PANEL_COLUMNS * BLOCK_DEPTH)
    column_sums = allocate(math.prod(batch_shape) * n * np.dtype(np.int64).itemsize)
    if panels:
        slots = (b.slot, offsets_table(planner, b.batch_offsets(2)), packed, column_sums)
        planner.launch(_compile(planner, "pack_b", b), panels, slots, (b.start, *b.steps[-2:], n, k))
    return Panels(packed, column_sums, _copied_dtype(b.dtype), b.shape)


def unpack_panels(packed: Panels, download: Callable[[NDArray[Any]], None]) -> NDArray[Any]:
    *batch_shape, k, n = packed.shape
    panels, blocks = _panels_and_blocks(packed.shape)
    stored = np.empty((panels, blocks, 4, 32, _VECTOR_BYTES), packed.dtype)
    download(stored)
    lanes = np.arange(32)
    # A block's axes: the piece, the lane's column and depth, and the byte.
    by_lane = stored.take(lanes ^ lanes // 8, axis=3).reshape(panels, blocks, 4, 8, 4, _VECTOR_BYTES)
    padded_n = divide_up(n, PANEL_COLUMNS) * PANEL_COLUMNS
    padded = by_lane.transpose(0, 3, 2, 1, 4, 5).reshape(*batch_shape, padded_n, blocks * BLOCK_DEPTH)
    return padded[..., :n, :k].swapaxes(-1, -2).copy()


def aligned_rows(planner: Planner, a: View, in_place: bool) -> View:
    """Return A, or a copy of it, with rows that can be read 16 bytes at a time and that lie at or after its start."""
    dtype = _copied_dtype(a.dtype)
    if 0 in a.shape or (in_place and dtype == a.dtype and has_aligned_rows(a)):
        return a._replace(dtype=dtype)
    *batch_shape, m, k = a.shape
    matrices, row_vectors = math.prod(batch_shape), divide_up(k, _VECTOR_BYTES)
    aligned, kernel = planner.scratch(matrices * m * row_vectors * _VECTOR_BYTES), _compile(planner, "align_a", a)
    planner.launch(
        kernel,
        divide_up(matrices * m * row_vectors, kernel.items),
        (a.slot, offsets_table(planner, a.batch_offsets(2)), aligned),
        (a.start, *a.steps[-2:], matrices, m, k),
    )
    return View(aligned, dtype, a.shape, contiguous_steps((*batch_shape, m, row_vectors * _VECTOR_BYTES)))


def has_aligned_rows(a: View) -> bool:
    outer_steps = [step for size, step in zip(a.shape[:-1], a.steps, strict=False) if size > 1]
    return (
        a.steps[-1] == 1
        and math.gcd(a.start, a.shape[-1], *outer_steps) % _VECTOR_BYTES == 0
        and min(outer_steps, default=0) >= 0
    )
