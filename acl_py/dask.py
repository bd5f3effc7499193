"""`matmul` and `topk` for Dask arrays. Needs the extra `acl_py[dask]`."""

import itertools
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from acl_py import _dask_tasks
from acl_py._bind._arguments import PER_ROW, describe_matmul
from acl_py._bind._arrays import read_operand
from acl_py._bind._packed_matrix import PackedMatrix
from acl_py._bind._stages import Dequantize, Requantize
from acl_py.runtime._threads import read_threads

try:
    import dask.array as da
    from dask.base import annotate
    from dask.sizeof import sizeof
except ImportError as error:
    raise ImportError("acl_py.dask needs Dask: pip install 'dask[array]'") from error

from acl_py._dask_arrays import as_lazy, stand_in, with_known_chunks
from acl_py._dask_search import topk

__all__ = ["matmul", "topk"]

_LONGEST_K_IN_INT32 = (2**31 - 1) // 255**2
_ZERO_POINTS = ("a_zero_point", "b_zero_point")
_APPLIED_LAST = ("bias", "row_scale", "col_scale", "col_bias", "multiplier", "shift")

# Axes are named "m", "n" and "k", and batch axes by their place from the right.
_Chunks = dict[str, tuple[int, ...]]

sizeof.register(PackedMatrix, lambda packed: packed.nbytes)


class _Operand(NamedTuple):
    array: da.Array
    axes: tuple[str, ...]


def _batch_axes(count: int) -> tuple[str, ...]:
    return tuple(f"batch{place}" for place in range(count, 0, -1))


def _operand(array: Any, *last_axes: str) -> _Operand:
    lazy = as_lazy(array)
    return _Operand(lazy, _batch_axes(lazy.ndim - 2) + last_axes)


def _matrix(name: str, value: Any) -> Any:
    return with_known_chunks(name, value) if isinstance(value, da.Array) else read_operand(name, value)


def _as_matrix(name: str, parameter: da.Array) -> Any:
    """By indexing, because the expression back end has no `reshape`."""
    if parameter.ndim == 1:
        return parameter[:, None] if name in PER_ROW else parameter[None, :]
    return parameter[(0,) * parameter.ndim][None, None] if parameter.size == 1 else parameter


def _common_chunks(operands: Iterable[_Operand], lengths: dict[str, int]) -> _Chunks:
    """Cut each axis wherever one of the operands that span it is cut."""
    cuts = {axis: {0, length} for axis, length in lengths.items()}
    for array, axes in operands:
        for axis, chunks in zip(axes, array.chunks, strict=True):
            if sum(chunks) == lengths[axis]:
                cuts[axis].update(itertools.accumulate(chunks))
    return {axis: tuple(np.diff(sorted(places)).tolist()) or (0,) for axis, places in cuts.items()}


def _rechunked(operand: _Operand, chunks: _Chunks) -> _Operand:
    array, axes = operand
    wanted = [chunks[axis] if sum(chunks[axis]) == size else (1,) for axis, size in zip(axes, array.shape, strict=True)]
    if array.size == 0:  # Dask does not rechunk these
        return _Operand(da.zeros(array.shape, dtype=array.dtype, chunks=tuple(wanted)), axes)
    return _Operand(array.rechunk(tuple(wanted)), axes)


def _packed(b: _Operand, threads: int | None) -> _Operand:
    """The annotation keeps Dask from fusing the packing into every product that uses the block."""
    array, axes = b
    task, meta = partial(_dask_tasks.pack_block, threads=threads), np.empty((0,) * array.ndim, array.dtype)
    with annotate(acl_py="pack"):
        return _Operand(da.blockwise(task, axes, array, axes, token="acl_py-pack", align_arrays=False, meta=meta), axes)


def _map(task: Any, operands: dict[str, _Operand], chunks: _Chunks, result: DTypeLike, **constants: object) -> Any:
    """Run `task` for each block of `chunks`, with the operands' blocks as keyword arguments."""
    return da.blockwise(
        partial(_dask_tasks.call_by_name, partial(task, **constants), tuple(operands)),
        tuple(chunks),
        *itertools.chain.from_iterable(operands.values()),
        token=f"acl_py-{task.__name__}",
        adjust_chunks=chunks,
        align_arrays=False,
        meta=np.empty((0,) * len(chunks), result),
    )


def matmul(
    a: Any,
    b: Any,
    *,
    a_zero_point: Any = 0,
    b_zero_point: Any = 0,
    bias: Any = None,
    stage: Requantize | Dequantize | None = None,
    dtype: DTypeLike | None = None,
    threads: int | None = 1,
) -> da.Array:
    """Return a lazy Dask array equal to `acl_py.matmul` of the same arguments.

    `a`, `b`, the zero points and `bias` may be Dask arrays, chunked along any axes. `threads` is for each task.
    """
    a, b = _matrix("a", a), _matrix("b", b.unpack() if isinstance(b, PackedMatrix) else b)
    threads = read_threads(threads)
    given = {"a_zero_point": a_zero_point, "b_zero_point": b_zero_point, "bias": bias}
    stand_ins = {name: stand_in(name, value) for name, value in given.items()}
    product = describe_matmul(a, b, **stand_ins, stage=stage, dtype=dtype)

    operands = {
        "a": _operand(a[None, :] if a.ndim == 1 else a, "m", "k"),
        "b": _operand(b[:, None] if b.ndim == 1 else b, "k", "n"),
    }
    for name in _ZERO_POINTS + _APPLIED_LAST:
        value = _as_matrix(name, given[name]) if isinstance(given.get(name), da.Array) else getattr(product, name)
        if value is not None:
            operands[name] = _operand(value, "m", "n")
    axes = (*_batch_axes(len(product.batch_shape)), "m", "n")
    lengths = dict(zip(("k", *axes), (product.k, *product.batch_shape, product.m, product.n), strict=True))
    chunks = _common_chunks(operands.values(), lengths)
    operands = {name: _rechunked(operand, chunks) for name, operand in operands.items()}
    operands["b"] = _packed(operands["b"], threads)

    # Products are stacked along a first axis, one for each chunk of K.
    stacked = chunks | {"k": (1,) * len(chunks["k"])}
    output = {"stage": _dask_tasks.without_parameters(stage), "dtype": dtype, "threads": threads}
    if len(chunks["k"]) == 1:
        result = _map(_dask_tasks.multiply, operands, stacked, product.result_dtype, **output)[0]
    else:
        exact = np.dtype(np.int32 if product.k <= _LONGEST_K_IN_INT32 else np.int64)
        last = {name: operands.pop(name) for name in _APPLIED_LAST if name in operands}
        parts = _map(_dask_tasks.multiply, operands, stacked, exact, stage=None, dtype=exact, threads=threads)
        last["sums"] = _Operand(parts.sum(axis=0, dtype=exact), axes)
        result = _map(_dask_tasks.finish, last, {axis: chunks[axis] for axis in axes}, product.result_dtype, **output)
    kept: da.Array = result[..., slice(None) if a.ndim > 1 else 0, slice(None) if b.ndim > 1 else 0]
    return kept
