"""NumPy passes over arrays that may be huge: in slabs, because Ctrl-C is noticed only between NumPy's calls."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from acl_py._bind._quantize import copy_matrix
from acl_py.runtime._floats import StandardFloats

_SLAB_SIZE = 1 << 19


def slabs(shape: tuple[int, ...]) -> Iterator[tuple[Any, ...]]:
    """Indices that cover `shape` once, in C order, and that each give a view with all the axes."""
    inner = 1
    for axis in reversed(range(len(shape))):
        if inner * shape[axis] > _SLAB_SIZE and 0 not in shape:
            return _slabs_along((), shape[: axis + 1], _SLAB_SIZE // inner)
        inner *= shape[axis]
    return iter([(...,)])


def _slabs_along(outer: tuple[slice, ...], lengths: tuple[int, ...], last_step: int) -> Iterator[tuple[slice, ...]]:
    if len(lengths) == 1:
        yield from ((*outer, slice(start, start + last_step)) for start in range(0, lengths[0], last_step))
    else:
        for index in range(lengths[0]):
            yield from _slabs_along((*outer, slice(index, index + 1)), lengths[1:], last_step)


def copy_into(target: NDArray[Any], source: NDArray[Any]) -> NDArray[Any]:
    """Cast `source` into `target` of the same shape. Floats that overflow become infinite, without a warning."""
    transposes = source.ndim == 2 and source.dtype == target.dtype and source.strides[0] == source.itemsize
    transposes = transposes and source.dtype.kind in "iuf" and source.itemsize <= 8
    with StandardFloats(), np.errstate(over="ignore", invalid="ignore"):
        for slab in slabs(source.shape):
            if transposes:
                copy_matrix(target[slab], source[slab])
            else:
                target[slab] = source[slab]
    return target


def copied(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    return copy_into(np.empty(array.shape, dtype), array)


def contiguous(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """`array` if it is C-ordered, aligned and of that type, and otherwise such a copy."""
    return array if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned else copied(array, dtype)


def without_repeats(array: NDArray[Any]) -> NDArray[Any]:
    """The view that undoes a broadcast."""
    if 0 not in array.strides:
        return array
    return array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]


def extremes(array: NDArray[Any]) -> tuple[int, int]:
    """The least and the greatest of some integers, or zeros if there are none."""
    if array.size == 0:
        return 0, 0
    distinct = without_repeats(array)
    lows, highs = zip(*[(distinct[slab].min(), distinct[slab].max()) for slab in slabs(distinct.shape)], strict=True)
    return int(min(lows)), int(max(highs))
