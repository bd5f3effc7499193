"""Runs the search of one piece, and joins the hits of several."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.array import to_device

import acl_py

from .._devices import Instructions, is_portable_forced
from .._dispatcher import Dispatcher
from .._methods import Method, choose_search_method
from .._operands import Panels, aligned_rows
from .._packed_matrix import PackedMatrix
from .._plans import Plan, Planner
from .._programs import CACHED_PROGRAMS, UnfitInstructions
from .._transfers import can_read_in_place, events_of, input_buffer
from .._trial import TRIAL_DEPTH, plan_with_fallback, trial_of
from .._views import AnyArray, View, input_view
from ._pieces import QUERIES, RESULTS, SQUARES, Corpus, Piece, place
from ._plan import Metric, Search, count_vectors, exact_splits, most_queries, plan_search

# As in search.cl and keep_best.cl.
_LOST_CANDIDATES, _SCALE_NOT_FINITE = 1, 2
NO_KEY = np.iinfo(np.int64).min


class Hits(NamedTuple):
    """Both are (queries, ranks), best first. A key is larger for a better score, and NO_KEY where there is no hit."""

    keys: NDArray[np.int64]
    indices: NDArray[np.int64]

    def scores(self, metric: Metric) -> NDArray[Any]:
        if metric is Metric.DOT_PRODUCT:
            return self.keys
        if metric is Metric.L2:
            return -self.keys
        bits = self.keys.astype(np.int32)
        return np.where(bits < 0, bits ^ np.int32(2**31 - 1), bits).view(np.float32)

    def joined(self, later: "Hits", k: int) -> "Hits":
        """Return the k best of these and the hits of a later piece."""
        keys, indices = (np.hstack(pair) for pair in zip(self, later, strict=True))
        # Inverting the bits reverses the order, where negating NO_KEY would not.
        ranks = np.argsort(~keys, kind="stable")[:, :k]
        return Hits(np.take_along_axis(keys, ranks, 1), np.take_along_axis(indices, ranks, 1))


def search_piece(dispatcher: Dispatcher, queries: AnyArray, piece: Piece, k: int, metric: Metric) -> Hits:
    """`queries` has at least one row. A piece with fewer than k vectors gives fewer ranks."""
    vectors, (count, depth) = count_vectors(piece.vectors), queries.shape
    k = min(k, vectors)
    length = most_queries(vectors, k, exact_splits(depth, queries.dtype, piece.vectors.dtype)[0])
    if count <= length:
        hits = _search_group(dispatcher, queries, piece, k, metric)
    else:
        groups = [queries[first : first + length] for first in range(0, count, length)]
        found = [_search_group(dispatcher, group, piece, k, metric) for group in groups]
        hits = Hits(*(np.vstack(parts) for parts in zip(*found, strict=True)))
    return hits._replace(indices=hits.indices + piece.first) if piece.first else hits


def _search_group(dispatcher: Dispatcher, queries: AnyArray, piece: Piece, k: int, metric: Metric) -> Hits:
    given = _Given(input_view(QUERIES, queries, "queries"), can_read_in_place(queries, None), k, metric)
    hits = _run(dispatcher, _find_plan(dispatcher, given, piece, is_safe=False), queries, piece, k)
    if hits is None:
        hits = _run(dispatcher, _find_plan(dispatcher, given, piece, is_safe=True), queries, piece, k)
    assert hits is not None
    return hits


class _Given(NamedTuple):
    """With a piece's layout, this is all that a plan depends on."""

    queries: View
    queries_in_place: bool
    k: int
    metric: Metric


def _find_plan(dispatcher: Dispatcher, given: _Given, piece: Piece, is_safe: bool) -> Plan:
    is_portable = is_portable_forced()
    key = given, piece.layout, is_safe, is_portable
    plan: Plan | None = dispatcher.calls.recall(key, [])
    if plan is None:
        plan = plan_with_fallback(dispatcher, is_portable, functools.partial(_plan, dispatcher, given, piece, is_safe))
        dispatcher.calls.keep(key, [], plan, plan.table_bytes)
    return plan


def _describe(planner: Planner, given: _Given, piece: Piece) -> Search:
    queries = aligned_rows(planner, given.queries, given.queries_in_place)
    return Search(queries, piece.vectors, given.k, given.metric, SQUARES, piece.scales, piece.mask, RESULTS)


def _plan(dispatcher: Dispatcher, given: _Given, piece: Piece, is_safe: bool, instructions: Instructions) -> Plan:
    planner = Planner(dispatcher, given=RESULTS)
    search = _describe(planner, given, piece)
    method = choose_search_method(instructions, dispatcher.compute_units, search.queries, count_vectors(piece.vectors))
    if method.instructions.fallback is not None:
        kind = _Kind(given.metric, isinstance(piece.vectors, Panels), piece.mask is not None)
        _try_search(dispatcher.context, dispatcher.device, method, search.queries.dtype, piece.vectors.dtype, kind)
    plan_search(planner, method, search, is_safe)
    return planner.plan


def _run(dispatcher: Dispatcher, plan: Plan, queries: AnyArray, piece: Piece, k: int) -> Hits | None:
    """Return None if candidates were lost."""
    results = np.empty(1 + 2 * queries.shape[0] * k, np.int64)
    buffers = input_buffer(dispatcher, queries), *piece.buffers, dispatcher.scratch(results.nbytes)
    plan.run(dispatcher, buffers, [*piece.events, *events_of(queries)])
    dispatcher.download(results, buffers[-1])
    status = results[:1].view(np.int32).item(0)
    if status & _SCALE_NOT_FINITE:
        raise ValueError("corpus_scale must be finite in float32, but holds NaN or inf")
    keys, indices = results[1:].reshape(2, -1, k)
    return None if status & _LOST_CANDIDATES else Hits(keys, indices)


class _Kind(NamedTuple):
    """What a search's product kernel is compiled for, besides the method and the signs."""

    metric: Metric
    is_packed: bool
    is_masked: bool


@functools.lru_cache(maxsize=CACHED_PROGRAMS)
def _try_search(
    context: cl.Context, device: cl.Device, method: Method, a_dtype: np.dtype[Any], b_dtype: np.dtype[Any], kind: _Kind
) -> None:
    """Raise UnfitInstructions unless it finds what the CPU does, in two rounds over whole and ragged tiles."""
    rng, k, size = np.random.default_rng(0), 100, 1100
    queries = rng.integers(0, 256, (method.rows + 3, TRIAL_DEPTH), np.uint8).view(a_dtype)
    corpus = rng.integers(0, 256, (size, TRIAL_DEPTH), np.uint8).view(b_dtype)
    scales = rng.standard_normal(size, np.float32) if kind.metric is Metric.SCALED_DOT else None
    mask = rng.random(size) < 0.8 if kind.is_masked else None
    scores, indices = acl_py.topk(
        queries, corpus, k, metric=kind.metric.public_name, corpus_scale=scales, where=mask, threads=1
    )

    with trial_of(method, context, device) as dispatcher:
        vectors = PackedMatrix(dispatcher, corpus.T) if kind.is_packed else to_device(dispatcher.queue, corpus)
        piece = place(dispatcher, 0, Corpus(vectors, scales, mask), kind.metric)
        planner = Planner(dispatcher, given=RESULTS)
        given = _Given(input_view(QUERIES, queries, "queries"), True, k, kind.metric)
        plan_search(planner, method, _describe(planner, given, piece), is_safe=False)
        hits = _run(dispatcher, planner.plan, queries, piece, k)
    if (
        hits is None
        or not np.array_equal(hits.indices, indices)
        or not np.array_equal(hits.scores(kind.metric), scores)
    ):
        raise UnfitInstructions(method.instructions, f"{method.kernel} gave a wrong search")
