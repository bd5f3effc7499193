"""All pairs of int8 vectors that lie within a distance of each other, exactly."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

import acl_py
from pairs._join import join

__all__ = ["within"]


def _vectors(name: str, value: ArrayLike) -> NDArray[np.int8]:
    array = np.asarray(value)
    if array.dtype != np.int8 or array.ndim != 2:
        raise TypeError(f"{name} must be a 2-D int8 array, not {array.ndim}-D {array.dtype}")
    return array


def _squares(vectors: NDArray[np.int8]) -> NDArray[np.int64]:
    squares: NDArray[np.int64] = np.einsum("ij,ij->i", vectors, vectors, dtype=np.int64)
    return squares


def within(
    a: ArrayLike, b: ArrayLike, squared_distance: int, *, limit: int = 10**7, threads: int | None = None
) -> NDArray[np.int64]:
    """Return the sorted pairs `(i, j)` for which `|a[i] - b[j]|² <= squared_distance`, if they are at most `limit`."""
    left, right = _vectors("a", a), _vectors("b", b)
    if left.shape[1] != right.shape[1]:
        raise ValueError(f"b must have {left.shape[1]} columns, as a has, not {right.shape[1]}")
    threads = acl_py.get_num_threads() if threads is None else threads
    packed = acl_py.pack(right.T, threads=threads)
    found = join(left, packed, _squares(left) - squared_distance, _squares(right), limit, threads)
    pairs = np.frombuffer(found, np.int64).reshape(-1, 2)
    return pairs[np.lexsort(pairs.T[::-1])]
