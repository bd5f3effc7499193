"""Runs a task on the matching blocks of several lazy arrays, whose axes have names and may broadcast."""

import itertools
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike, NDArray

Chunks: TypeAlias = dict[str, tuple[int, ...]]


class Operand(NamedTuple):
    array: da.Array
    axes: tuple[str, ...]


def common_chunks(operands: Iterable[Operand], lengths: dict[str, int]) -> Chunks:
    """Cut each axis wherever one of the operands that span it is cut."""
    cuts = {axis: {0, length} for axis, length in lengths.items()}
    for array, axes in operands:
        for axis, chunks in zip(axes, array.chunks, strict=True):
            if sum(chunks) == lengths[axis]:
                cuts[axis].update(itertools.accumulate(chunks))
    return {axis: tuple(np.diff(sorted(places)).tolist()) or (0,) for axis, places in cuts.items()}


def rechunked(operand: Operand, chunks: Chunks) -> Operand:
    array, axes = operand
    wanted = [chunks[axis] if sum(chunks[axis]) == size else (1,) for axis, size in zip(axes, array.shape, strict=True)]
    if array.size == 0:  # Dask does not rechunk these
        return Operand(da.zeros(array.shape, dtype=array.dtype, chunks=tuple(wanted)), axes)
    return Operand(array.rechunk(tuple(wanted)), axes)


def call_by_name(task: Callable[..., NDArray[Any]], names: tuple[str, ...], *blocks: object) -> NDArray[Any]:
    return task(**dict(zip(names, blocks, strict=True)))


def map_blocks(task: Any, operands: dict[str, Operand], chunks: Chunks, result: DTypeLike, **constants: object) -> Any:
    """Run `task` for each block of `chunks`, with the operands' blocks as keyword arguments."""
    return da.blockwise(
        partial(call_by_name, partial(task, **constants), tuple(operands)),
        tuple(chunks),
        *itertools.chain.from_iterable(operands.values()),
        token=f"acl_py-{task.__name__}",
        adjust_chunks=chunks,
        align_arrays=False,
        meta=np.empty((0,) * len(chunks), result),
    )
