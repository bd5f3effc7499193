"""Exact nearest-neighbour search."""

import numpy as np

from acl_py._bind import _slabs
from acl_py._bind._search_arguments import count_selected, read_search, too_few_selected

cimport numpy as cnp

from acl_py._bind._arrays cimport element_of
from acl_py._bind._packed_matrix cimport PackedMatrix
from acl_py._engine._product cimport Element, View
from acl_py._engine.search._byte_search cimport Search, run_search
from acl_py._engine.search._scores cimport COSINE, DOT, L2, SCALED_DOT
from acl_py._engine.search._vectors cimport Vectors, packed_vectors
from acl_py.runtime._status cimport INVALID_ARGUMENT, NOT_FINITE, Status, raise_for
from acl_py.runtime._threads cimport checked_threads

cnp.import_array()


cdef View _view(cnp.ndarray array) noexcept:
    """A vector is one row."""
    if array is None:
        return View(NULL, 0, 0)
    return View(array.data, array.strides[0] if array.ndim == 2 else 0, array.strides[array.ndim - 1])


cdef Vectors _vectors(str name, given) except *:
    if isinstance(given, PackedMatrix):
        return packed_vectors(&(<PackedMatrix>given).packed)
    cdef cnp.ndarray array = given
    return Vectors(_view(array), NULL, <Element>element_of(name, array, True, False),
                   array.shape[0] if array.ndim == 2 else 1, array.shape[array.ndim - 1])


def topk(queries, corpus, k, *, metric="dot", corpus_scale=None, where=None, threads=None):
    """Return `(scores, indices)` of the `k` vectors of `corpus` that are nearest to each query, best first.

    `queries` is (Q, D) or (D,), and `corpus` is (N, D) or `pack(corpus.T)`, each int8 or uint8. `metric` is "dot" or
    squared "l2", with exact int64 scores, or float32 "cosine". `corpus_scale` holds a float for each vector, which
    multiplies its dot products into float32. `where` is a boolean mask of the vectors that may be returned.
    Ties go to the lower index.
    """
    cdef int thread_count = checked_threads("threads", threads)
    cdef Search search
    cdef Status status
    queries, corpus, k, scales, where, score_dtype = read_search(queries, corpus, k, metric, corpus_scale, where)
    if scales is not None and scales.dtype != np.float32 and scales.dtype != np.float64:
        scales = np.broadcast_to(_slabs.copied(_slabs.without_repeats(scales), np.float32), scales.shape)
    scores, indices = np.empty((*queries.shape[:-1], k), score_dtype), np.empty((*queries.shape[:-1], k), np.int64)
    search.queries, search.corpus, search.k = _vectors("queries", queries), _vectors("corpus", corpus), k
    search.metric = L2 if metric == "l2" else COSINE if metric == "cosine" else DOT if scales is None else SCALED_DOT
    search.scales, search.mask = _view(scales), _view(where)
    search.scale_size = 0 if scales is None else scales.itemsize
    search.scores, search.indices = _view(scores), _view(indices)
    with nogil:
        status = run_search(&search, thread_count, True)
    if status == INVALID_ARGUMENT:
        raise too_few_selected(k, count_selected(where))
    if status == NOT_FINITE:
        raise ValueError("corpus_scale must be finite in float32, but holds NaN or inf")
    raise_for(status)
    return scores, indices
