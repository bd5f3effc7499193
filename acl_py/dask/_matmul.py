"""`matmul` for Dask arrays. Axes are named "m", "n" and "k", and batch axes by their place from the right."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.base import annotate
from dask.sizeof import sizeof
from numpy.typing import DTypeLike

from acl_py._bind._arguments import PER_ROW, describe_matmul
from acl_py._bind._arrays import read_operand
from acl_py._bind._packed_matrix import PackedMatrix
from acl_py._bind._stages import Dequantize, Requantize
from acl_py.dask import _matmul_tasks
from acl_py.dask._arrays import as_lazy, stand_in, with_known_chunks
from acl_py.dask._blockwise import Operand, common_chunks, map_blocks, rechunked
from acl_py.runtime._threads import read_threads

_LONGEST_K_IN_INT32 = (2**31 - 1) // 255**2
_ZERO_POINTS = ("a_zero_point", "b_zero_point")
_APPLIED_LAST = ("bias", "row_scale", "col_scale", "col_bias", "multiplier", "shift")

sizeof.register(PackedMatrix, lambda packed: packed.nbytes)


def _batch_axes(count: int) -> tuple[str, ...]:
    return tuple(f"batch{place}" for place in range(count, 0, -1))


def _operand(array: Any, *last_axes: str) -> Operand:
    lazy = as_lazy(array)
    return Operand(lazy, _batch_axes(lazy.ndim - 2) + last_axes)


def _matrix(name: str, value: Any) -> Any:
    return with_known_chunks(name, value) if isinstance(value, da.Array) else read_operand(name, value)


def _as_matrix(name: str, parameter: da.Array) -> Any:
    """By indexing, because the expression back end has no `reshape`."""
    if parameter.ndim == 1:
        return parameter[:, None] if name in PER_ROW else parameter[None, :]
    return parameter[(0,) * parameter.ndim][None, None] if parameter.size == 1 else parameter


def _packed(b: Operand, threads: int | None) -> Operand:
    """The annotation keeps Dask from fusing the packing into every product that uses the block."""
    array, axes = b
    task, meta = partial(_matmul_tasks.pack_block, threads=threads), np.empty((0,) * array.ndim, array.dtype)
    with annotate(acl_py="pack"):
        return Operand(da.blockwise(task, axes, array, axes, token="acl_py-pack", align_arrays=False, meta=meta), axes)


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
    chunks = common_chunks(operands.values(), lengths)
    operands = {name: rechunked(operand, chunks) for name, operand in operands.items()}
    operands["b"] = _packed(operands["b"], threads)

    # Products are stacked along a first axis, one for each chunk of K.
    stacked = chunks | {"k": (1,) * len(chunks["k"])}
    output = {"stage": _matmul_tasks.without_parameters(stage), "dtype": dtype, "threads": threads}
    if len(chunks["k"]) == 1:
        result = map_blocks(_matmul_tasks.multiply, operands, stacked, product.result_dtype, **output)[0]
    else:
        exact = np.dtype(np.int32 if product.k <= _LONGEST_K_IN_INT32 else np.int64)
        last = {name: operands.pop(name) for name in _APPLIED_LAST if name in operands}
        parts = map_blocks(_matmul_tasks.multiply, operands, stacked, exact, stage=None, dtype=exact, threads=threads)
        last["sums"] = Operand(parts.sum(axis=0, dtype=exact), axes)
        result = map_blocks(
            _matmul_tasks.finish, last, {axis: chunks[axis] for axis in axes}, product.result_dtype, **output
        )
    kept: da.Array = result[..., slice(None) if a.ndim > 1 else 0, slice(None) if b.ndim > 1 else 0]
    return kept
