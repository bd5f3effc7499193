"""Exact top-k search by inner product over int8 vectors."""

import operator

import numpy as np
from numpy.typing import ArrayLike, NDArray

import acl_py
from topk._search import BLOCK_COLS, search_blocks

__all__ = ["Index"]


def _vectors(name: str, value: ArrayLike) -> NDArray[np.int8]:
    array = np.asarray(value)
    if array.dtype != np.int8 or array.ndim != 2:
        raise TypeError(f"{name} must be a 2-D int8 array, not {array.ndim}-D {array.dtype}")
    return array


class Index:
    """A corpus with one vector in each row, packed once. Threads may share it."""

    def __init__(self, corpus: ArrayLike) -> None:
        vectors = _vectors("corpus", corpus)
        self.size, self.dimensions = vectors.shape
        self._blocks = [acl_py.pack(vectors[first : first + BLOCK_COLS].T) for first in range(0, self.size, BLOCK_COLS)]

    def search(self, queries: ArrayLike, k: int, *, threads: int = 0) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Return the `k` highest scores of each query, best first, and their rows. Earlier rows win ties."""
        vectors = np.ascontiguousarray(_vectors("queries", queries))
        if vectors.shape[1] != self.dimensions:
            raise ValueError(f"queries must have {self.dimensions} columns, not {vectors.shape[1]}")
        if not 1 <= operator.index(k) <= self.size:
            raise ValueError(f"k must be from 1 to {self.size}, not {k}")
        scores, rows = search_blocks(vectors, self._blocks, self.size, k, threads)
        best = np.lexsort((rows, -scores))[:, :k]
        return np.take_along_axis(scores, best, 1).astype(np.int32), np.take_along_axis(rows, best, 1)
