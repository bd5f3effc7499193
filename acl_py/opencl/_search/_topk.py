"""Exact nearest-neighbour search on an OpenCL device."""

from typing import Any, Literal

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.array import Array

import acl_py
from acl_py._bind._search_arguments import read_search, too_few_selected
from acl_py.runtime._threads import read_threads

from .._dispatcher import choose_dispatcher
from .._packed_matrix import PackedMatrix
from .._transfers import on_device
from ._hits import NO_KEY, Hits, search_piece
from ._pieces import Corpus, pieces_of
from ._plan import Metric

_METRICS = {"dot": Metric.DOT_PRODUCT, "cosine": Metric.COSINE, "l2": Metric.L2}


def topk(
    queries: Any,
    corpus: Any,
    k: int | np.integer[Any],
    *,
    metric: Literal["dot", "cosine", "l2"] = "dot",
    corpus_scale: Any = None,
    where: Any = None,
    threads: int | None = None,
    queue: cl.CommandQueue | None = None,
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Return `(scores, indices)` as NumPy arrays, with the same bits and order of ties as `acl_py.topk`.

    `queries`, `corpus`, `corpus_scale` (in float32) and `where` may also be pyopencl arrays, and `corpus` may be
    `acl_py.opencl.pack(corpus.T)`. Whatever is on the host is copied in each call, a large corpus in pieces.

    `queue` defaults to that of the first argument on a device, or else to `default_queue()`. `threads`
    is accepted so that one call suits both back ends, and has no effect.
    """
    read_threads(threads)
    arrays = {"queries": queries, "corpus": corpus, "corpus_scale": corpus_scale, "where": where}
    residents = on_device(**arrays)
    if is_packed := isinstance(corpus, PackedMatrix):
        residents["corpus"] = corpus
    stand_ins = {name: _stand_in(name, value) for name, value in residents.items()}
    checked = read_search(**arrays | stand_ins, k=k, metric=metric, is_packed=is_packed)
    arrays = {name: residents.get(name, getattr(checked, name)) for name in arrays}
    dispatcher = choose_dispatcher(queue, residents)

    queries, shape = arrays["queries"], (*checked.queries.shape[:-1], checked.k)
    if 0 in shape:
        return np.empty(shape, checked.score_dtype), np.empty(shape, np.int64)
    if queries.ndim == 1:
        queries = queries[np.newaxis]
    vectors = arrays["corpus"].unpack().T if isinstance(corpus, acl_py.PackedMatrix) else arrays["corpus"]
    whole = Corpus(vectors, arrays["corpus_scale"], arrays["where"])
    kind = _METRICS[metric] if corpus_scale is None else Metric.SCALED_DOT

    best: Hits | None = None
    with dispatcher:
        for piece in pieces_of(dispatcher, whole, kind, queries.dtype):
            hits = search_piece(dispatcher, queries, piece, checked.k, kind)
            best = hits if best is None else best.joined(hits, checked.k)
    assert best is not None
    if best.keys[0, -1] == NO_KEY:
        raise too_few_selected(checked.k, int(np.count_nonzero(best.keys[0] != NO_KEY)))
    return best.scores(kind).reshape(shape), best.indices.reshape(shape)


def _stand_in(name: str, resident: Array | PackedMatrix) -> NDArray[Any]:
    """Return a NumPy array of the same shape and dtype, for the CPU's checks. It holds one element."""
    dtype = resident.dtype
    if name == "corpus_scale" and dtype != np.float32:
        raise TypeError(f"corpus_scale on a device must be float32, not {dtype}")
    return np.ndarray(resident.shape, dtype, bytes(dtype.itemsize), strides=(0,) * resident.ndim)
