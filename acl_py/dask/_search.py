"""`topk` for Dask arrays: a search of each chunk of the corpus, then a tree of merges."""

from functools import partial
from typing import Any, Literal, TypeAlias

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from acl_py._bind._arrays import read_array
from acl_py._bind._packed_matrix import PackedMatrix
from acl_py._bind._search_arguments import read_float_search, read_search, too_few_selected
from acl_py.dask._arrays import as_lazy, stand_in
from acl_py.functions._index import Index
from acl_py.functions._topk import topk as topk_in_memory
from acl_py.runtime._threads import read_threads

Metric: TypeAlias = Literal["dot", "cosine", "l2"]
Hits: TypeAlias = NDArray[np.void]  # a score and an index, for each query and rank

_FAN_IN = 16
_NO_HIT = -1  # the index that pads the hits of a chunk with fewer than k candidates


def _holds_floats(corpus: Any) -> bool:
    """A packed matrix is searched only if it is of 8 bits."""
    if isinstance(corpus, PackedMatrix):
        return False
    return corpus.dtype.kind in "fV" and not np.can_cast(corpus.dtype, np.int64)  # bfloat16 is of kind "V".


def _index_of_chunk(corpus: NDArray[Any], start: int, metric: Metric) -> Index:
    try:
        return Index(corpus, metric=metric)
    except ValueError as error:
        raise ValueError(f"in the chunk of corpus that starts at row {start}, {error}") from None


def _search_chunk(
    queries: NDArray[Any],
    corpus: NDArray[Any],
    start: NDArray[np.int64],
    corpus_scale: NDArray[Any] | None,
    where: NDArray[np.bool_] | None,
    *,
    k: int,
    metric: Metric,
    hit: np.dtype[np.void],
    threads: int | None,
) -> Hits:
    """The result has a first axis that stands for D, so that Dask passes blocks as they are."""
    hits = np.full((1, len(queries), k), _NO_HIT, hit)
    found = min(k, len(corpus) if where is None else int(np.count_nonzero(where)))
    if not found:
        return hits
    if _holds_floats(corpus):
        index = _index_of_chunk(corpus, start.item(), metric)
        scores, indices = index.search(queries, found, where=where, threads=threads)
    else:
        scores, indices = topk_in_memory(
            queries, corpus, found, metric=metric, corpus_scale=corpus_scale, where=where, threads=threads
        )
    hits["score"][0, :, :found], hits["index"][0, :, :found] = scores, indices + start
    return hits


def _merge(hits: Hits, *, k: int, metric: Metric) -> Hits:
    """Chunks come in order and the sort is stable, so ties still go to the lower index."""
    order = np.lexsort((hits["score"] if metric == "l2" else -hits["score"], hits["index"] == _NO_HIT))
    return np.take_along_axis(hits, order[:, :k], 1)


def _field(hits: Hits, *, field: str) -> NDArray[Any]:
    if (hits["index"] == _NO_HIT).any():
        raise too_few_selected(hits.shape[1], int(np.count_nonzero(hits["index"][0] != _NO_HIT)))
    return np.ascontiguousarray(hits[field])


def _map(task: Any, hits: da.Array, width: int, result: np.dtype[Any], **constants: object) -> Any:
    return da.blockwise(
        partial(task, **constants),
        "qn",
        hits,
        "qn",
        token=f"acl_py-topk{task.__name__}",
        adjust_chunks={"n": (width,) * hits.numblocks[1]},
        align_arrays=False,
        meta=np.empty((0, 0), result),
    )


def _with_whole_rows(array: da.Array) -> Any:
    return array if array.numblocks[1] == 1 else array.rechunk((array.chunks[0], -1))


def topk(
    queries: Any,
    corpus: Any,
    k: int,
    *,
    metric: Metric = "dot",
    corpus_scale: Any = None,
    where: Any = None,
    threads: int | None = 1,
) -> tuple[da.Array, da.Array]:
    """Return lazy Dask arrays `(scores, indices)`, equal to `acl_py.topk` of the same arguments.

    For a corpus of floats they equal `acl_py.Index(corpus, metric=metric).search(queries, k, where=where)`.
    Any of the arrays may be a Dask array. Compute the two together, with `dask.compute`. `threads` is for each task.
    """
    threads = read_threads(threads)
    given = {"queries": queries, "corpus": corpus, "corpus_scale": corpus_scale, "where": where}
    outlines = {name: stand_in(name, value) for name, value in given.items()}
    if not isinstance(corpus, PackedMatrix):
        outlines["corpus"] = read_array("corpus", outlines["corpus"])
    read = (read_float_search if _holds_floats(outlines["corpus"]) else read_search)(k=k, metric=metric, **outlines)
    k, hit = read.k, np.dtype([("score", read.score_dtype), ("index", np.int64)])
    if isinstance(where, np.ndarray) and (selected := int(np.count_nonzero(where))) < k:
        raise too_few_selected(k, selected)
    if read.queries.shape[:-1] == (0,):
        return da.zeros((0, k), dtype=hit["score"]), da.zeros((0, k), dtype=hit["index"])
    arrays = {name: value if isinstance(value, da.Array) else getattr(read, name) for name, value in given.items()}
    queries = _with_whole_rows(as_lazy(arrays["queries"][None, :] if read.queries.ndim == 1 else arrays["queries"]))
    corpus = _with_whole_rows(as_lazy(corpus.unpack().T if isinstance(corpus, PackedMatrix) else arrays["corpus"]))
    sizes = corpus.chunks[0]
    starts = da.from_array(np.cumsum([0, *sizes[:-1]], dtype=np.int64), chunks=1)
    if isinstance(corpus_scale, da.Array) and corpus_scale.size == 1:
        ones = da.ones(sum(sizes), chunks=(sizes,), dtype=corpus_scale.dtype)
        arrays["corpus_scale"] = ones * corpus_scale[(0,) * corpus_scale.ndim]
    per_vector: list[Any] = []
    for values in arrays["corpus_scale"], arrays["where"]:
        per_vector += [None, None] if values is None else [as_lazy(values, (sizes,)).rechunk((sizes,)), "n"]

    hits = da.blockwise(
        partial(_search_chunk, k=k, metric=metric, hit=hit, threads=threads),
        "dqn",
        *(queries, "qd", corpus, "nd", starts, "n", *per_vector),
        token="acl_py-topk_search",
        adjust_chunks={"d": (1,), "n": (k,) * len(sizes)},
        align_arrays=False,
        meta=np.empty((0, 0, 0), hit),
    )[0]
    while hits.numblocks[1] > 1:
        hits = _map(_merge, hits.rechunk((hits.chunks[0], _FAN_IN * k), method="tasks"), k, hit, k=k, metric=metric)
    scores, indices = (_map(_field, hits, k, hit[field], field=field) for field in ("score", "index"))
    return (scores[0], indices[0]) if read.queries.ndim == 1 else (scores, indices)
