"""Reads and checks the arguments of a search. It looks at no values, so stand-ins for lazy arrays will do."""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acl_py._bind import _slabs
from acl_py._bind._advice import search_operand_error
from acl_py._bind._arrays import read_array, read_operand
from acl_py._bind._checks import checked_integer
from acl_py._bind._packed_matrix import PackedMatrix
from acl_py._bind._values import float_array, real_array

_BYTES = (np.dtype(np.int8), np.dtype(np.uint8))
_FOR_BITS = "pass booleans with metric='l2'. Bits from np.packbits would count as numbers, so np.unpackbits them first"
# What to do for the metrics that other libraries have.
_INSTEAD_OF = {
    "hamming": _FOR_BITS,
    **dict.fromkeys(["euclidean", "sqeuclidean"], "'l2' is the squared Euclidean distance"),
    **dict.fromkeys(["ip", "inner_product"], "'dot' is the inner product"),
}


class SearchArguments(NamedTuple):
    queries: NDArray[Any]
    corpus: NDArray[Any] | PackedMatrix
    k: int
    corpus_scale: NDArray[Any] | None
    where: NDArray[np.bool_] | None
    score_dtype: type[np.generic]


def too_few_selected(k: int, selected: int) -> ValueError:
    return ValueError(f"k must not exceed the {selected} vectors that where selects, but is {k}")


def check_metric(metric: object) -> None:
    if not isinstance(metric, str) or metric not in ("dot", "cosine", "l2"):
        error = ValueError if isinstance(metric, str) else TypeError
        advice = _INSTEAD_OF.get(str(metric).lower(), "")
        raise error(f"metric must be 'dot', 'cosine' or 'l2', not {metric!r}{advice and ': '}{advice}")


def _check_one_for_each(name: str, values: NDArray[Any], size: int) -> None:
    if values.shape != (size,):
        raise ValueError(f"{name} must have shape ({size},), a value for each vector of corpus, not {values.shape}")


def read_mask(where: object, size: int) -> NDArray[np.bool_] | None:
    if where is None:
        return None
    mask = read_array("where", where)
    if mask.dtype != np.bool_:
        raise TypeError(f"where must be a boolean mask, not {mask.dtype}")
    _check_one_for_each("where", mask, size)
    return mask


def count_selected(mask: NDArray[np.bool_]) -> int:
    return sum(int(np.count_nonzero(mask[slab])) for slab in _slabs.slabs(mask.shape))


def read_floats(name: str, value: object) -> NDArray[Any]:
    """Vectors or queries for an `Index`."""
    if isinstance(value, np.ndarray) and value.dtype in _BYTES:
        raise TypeError(f"{name} must hold floating-point numbers: 8-bit vectors are searched with acl_py.topk")
    array = float_array(name, value)
    if array.dtype.itemsize > 8:
        raise TypeError(f"{name} must be float64 or narrower, not {array.dtype}")
    return array


def read_float_queries(queries: object, depth: int) -> NDArray[Any]:
    array = read_floats("queries", queries)
    if array.ndim not in (1, 2) or array.shape[-1] != depth:
        raise ValueError(f"queries must have shape (Q, {depth}) or ({depth},), to match the vectors, not {array.shape}")
    return array


def _corpus_size(queries: NDArray[Any], corpus: NDArray[Any] | PackedMatrix, is_packed: bool) -> int:
    for name, dtype in ("queries", queries.dtype), ("corpus", corpus.dtype):
        if dtype not in _BYTES:
            raise search_operand_error(name, dtype)
    if queries.ndim not in (1, 2):
        raise ValueError(f"queries must have shape (Q, D) or (D,), not {queries.shape}")
    depth = queries.shape[-1]
    shape = corpus.shape[::-1] if is_packed else corpus.shape
    if shape[1:] != (depth,):
        layout = f"({depth}, N), as pack(corpus.T) has" if is_packed else f"(N, {depth})"
        raise ValueError(f"corpus must have shape {layout}, to match queries {queries.shape}, not {corpus.shape}")
    return shape[0]


def _read_k(k: object, size: int) -> int:
    count = checked_integer("k", k, 1, sys.maxsize)
    if count > size:
        raise ValueError(f"k must not exceed the {size} vectors of corpus, but is {count}")
    return count


def read_float_search(queries: Any, corpus: Any, k: Any, metric: Any, corpus_scale: Any, where: Any) -> SearchArguments:
    """For a `topk` that hands its floats to `Index`."""
    corpus = read_floats("corpus", corpus)
    if corpus.ndim != 2:
        raise ValueError(f"corpus must have shape (N, D), not {corpus.shape}")
    queries = read_float_queries(queries, corpus.shape[1])
    check_metric(metric)
    if corpus_scale is not None:
        raise ValueError(f"corpus_scale goes only with an 8-bit corpus, not with {corpus.dtype}")
    return SearchArguments(queries, corpus, _read_k(k, len(corpus)), None, read_mask(where, len(corpus)), np.float32)


def read_search(
    queries: Any, corpus: Any, k: Any, metric: Any, corpus_scale: Any, where: Any, is_packed: bool = False
) -> SearchArguments:
    """`is_packed` says that the array `corpus` stands in for another back end's packed matrix, of shape (D, N)."""
    queries = read_operand("queries", queries)
    corpus = corpus if isinstance(corpus, PackedMatrix) else read_operand("corpus", corpus)
    size = _corpus_size(queries, corpus, is_packed or isinstance(corpus, PackedMatrix))
    k = _read_k(k, size)
    check_metric(metric)
    if corpus_scale is not None:
        if metric != "dot":
            raise ValueError(f"corpus_scale goes only with metric='dot', not with {metric!r}")
        corpus_scale = real_array("corpus_scale", corpus_scale)
        if corpus_scale.size == 1:
            corpus_scale = np.broadcast_to(corpus_scale.reshape(()), (size,))
        _check_one_for_each("corpus_scale", corpus_scale, size)
    where = read_mask(where, size)
    has_float_scores = metric == "cosine" or corpus_scale is not None
    return SearchArguments(queries, corpus, k, corpus_scale, where, np.float32 if has_float_scores else np.int64)
