"""The public class, which checks arguments and names what is wrong with them."""

import math
import sys
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from acl_py import _stored
from acl_py._bind import _slabs
from acl_py._bind._checks import checked_integer
from acl_py._bind._search_arguments import check_metric, count_selected, read_float_queries, read_floats, read_mask
from acl_py._bind._values import as_float
from acl_py.functions._index._frame import choose_frame
from acl_py.functions._index._summary import NotFiniteError, Summary

_FIRST_FORMAT = 2


def _in_a_type_of_the_engine(rows: NDArray[Any]) -> NDArray[Any]:
    """Other floats, and the other byte order, are copied into a type that holds them exactly."""
    if rows.dtype.isnative and (rows.dtype.char in "efd" or rows.dtype.name == "bfloat16"):
        return rows
    return _slabs.copied(rows, np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64)


def _not_finite(name: str, rows: NDArray[Any]) -> ValueError:
    """Finds the first row that the engine refuses, or else the one that comes nearest to that."""
    largest, worst = -1.0, 0
    for slab in _slabs.slabs((len(rows), min(rows.shape[1], 1 << 16))):
        first = 0 if slab[0] is ... else slab[0].start
        with np.errstate(all="ignore"):
            part = rows[slab[0]].astype(np.float64)
        magnitudes = np.abs(part).max(axis=1)
        if not np.isfinite(magnitudes).all():
            row = int(np.argmin(np.isfinite(magnitudes)))
            cause = "NaN" if np.isnan(magnitudes[row]) else "inf"
            return ValueError(f"{name} must be finite, but row {first + row} holds {cause}")
        if magnitudes.max() > largest:
            largest, worst = magnitudes.max(), first + int(magnitudes.argmax())
    return ValueError(f"{name} must have norms under 2**500, as scores need, but row {worst} holds {largest:.3g}")


class Index:
    """An exact search of float `vectors`, of shape (N, D), at the speed of 8 bits.

    `metric` is "dot", "cosine" or squared "l2". Scores are computed from the floats in float64 and rounded to float32,
    and results are in the order of their stable sort, best first. The index keeps a byte for each value, with which it
    rules candidates out. It only refers to `vectors`, which may be a memory map and must not change.
    """

    __module__ = "acl_py"

    def __init__(self, vectors: object, *, metric: Literal["dot", "cosine", "l2"] = "dot") -> None:
        check_metric(metric)
        rows = read_floats("vectors", vectors)
        if rows.ndim != 2:
            raise ValueError(f"vectors must have shape (N, D), not {rows.shape}")
        self._vectors = _in_a_type_of_the_engine(rows).view()  # Nobody else can reshape this view.
        self._metric = metric
        try:
            self._summary = Summary(self._vectors, metric, choose_frame(self._vectors, metric))
        except NotFiniteError:
            raise _not_finite("vectors", self._vectors) from None

    def __len__(self) -> int:
        return len(self._vectors)

    def __repr__(self) -> str:
        count, depth = self._vectors.shape
        return f"<acl_py.Index of {count} x {depth} {self._vectors.dtype}, metric={self._metric!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the vectors are stored, so that a later release is free to round them in another way."""
        is_numpys = self._vectors.dtype.kind == "f"
        vectors = self._vectors if is_numpys else _slabs.copied(self._vectors, np.float32)
        return _stored.reduce("Index", _FIRST_FORMAT, vectors=vectors, metric=self._metric)

    @property
    def nbytes(self) -> int:
        """The memory that the index holds, apart from the vectors."""
        return self._summary.nbytes

    def _read(self, queries: object, where: object) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
        read = read_float_queries(queries, self._vectors.shape[1])
        return _in_a_type_of_the_engine(read), read_mask(where, len(self))

    def search(
        self, queries: object, k: int | np.integer[Any], *, where: object = None, threads: int | None = None
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """Return `(scores, indices)` of the `k` vectors nearest to each query, or of all the candidates if fewer.

        `queries` is (Q, D) or (D,). `where` is a boolean mask of the vectors that may be returned.
        """
        given, mask = self._read(queries, where)
        rows = given if given.ndim == 2 else given[None]
        columns = min(checked_integer("k", k, 1, sys.maxsize), len(self) if mask is None else count_selected(mask))
        try:
            scores, indices = self._summary.search(rows, columns, mask, threads)
        except NotFiniteError:
            raise _not_finite("queries", rows) from None
        return (scores, indices) if given.ndim == 2 else (scores[0], indices[0])

    def within(
        self, queries: object, bound: float | np.floating[Any], *, where: object = None, threads: int | None = None
    ) -> tuple[NDArray[np.int64], NDArray[np.float32], NDArray[np.int64]]:
        """Return `(starts, scores, indices)` of all the hits whose scores are at least as good as `bound`.

        Those of query `i` lie from `starts[i]` to `starts[i + 1]`, best first. `bound` is rounded to float32.
        """
        given, mask = self._read(queries, where)
        rows = given if given.ndim == 2 else given[None]
        limit = as_float("bound", bound)
        if math.isnan(limit):
            raise ValueError("bound must not be NaN")
        try:
            return self._summary.within(rows, limit, mask, threads)
        except NotFiniteError:
            raise _not_finite("queries", rows) from None


_stored.register("Index", Index)
