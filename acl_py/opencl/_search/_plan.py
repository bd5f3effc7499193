"""Plans the launches that search one piece of a corpus for one group of queries.

Each round launches a product kernel with sift.cl as its sink, and then keep_best.cl. The host waits for none of them.
"""

import enum
import functools
from array import array
from typing import Any, Literal, NamedTuple

import numpy as np

from .._methods import JOIN_SPLITS, Method, sign_options, split_depth
from .._operands import Panels
from .._plans import NO_BUFFER, Planner, Slot
from .._product import partial_sum_bytes, row_placement
from .._programs import KernelSource, Options
from .._views import View, divide_up
from ._rounds import STRIPE_COLUMNS, Round, growing_rounds, least_capacity, one_round, safe_rounds

# The sizes of the structs in search.cl and keep_best.cl, and of a count and a square.
_BAR_BYTES = _HIT_BYTES = _WIDE_CANDIDATE_BYTES = 16
_CANDIDATE_BYTES = _SQUARE_BYTES = 8
_COUNT_BYTES = 4
# The scratch of a group of queries. A group is smaller if it would need more, and has longer lists if it needs less.
_SCRATCH_BYTES = 2**27
_LONGEST_SPARE_LIST = 2**17
# This is half the local memory that OpenCL promises.
_LOCAL_POOL_HITS = 1024
_MOST_ITEMS = 256
_SINK = ("search", "sift")


class Metric(enum.IntEnum):
    """As search.cl numbers them."""

    DOT_PRODUCT = 0
    SCALED_DOT = 1
    COSINE = 2
    L2 = 3

    @property
    def needs_squares(self) -> bool:
        return self in (Metric.COSINE, Metric.L2)

    @property
    def public_name(self) -> Literal["dot", "cosine", "l2"]:
        return "cosine" if self is Metric.COSINE else "l2" if self is Metric.L2 else "dot"


class Search(NamedTuple):
    """`queries` and a `corpus` that is not packed are in aligned rows. `results` is laid out as keep_best.cl says."""

    queries: View
    corpus: View | Panels
    k: int
    metric: Metric
    squares: Slot
    scales: View | None
    mask: View | None
    results: Slot


def count_vectors(vectors: View | Panels) -> int:
    """Return the size of a corpus, whose vectors are the columns of panels or the rows of a view."""
    return vectors.shape[1] if isinstance(vectors, Panels) else vectors.shape[0]


@functools.lru_cache
def exact_splits(depth: int, query_dtype: np.dtype[Any], corpus_dtype: np.dtype[Any]) -> tuple[int, int]:
    """A search splits its vectors' depth only where a sum might leave int32."""
    return split_depth(1, 1, depth, query_dtype, corpus_dtype)


def most_queries(vectors: int, k: int, splits: int) -> int:
    """Return how many queries a group may have."""
    scratch = least_capacity(k) * _WIDE_CANDIDATE_BYTES + (partial_sum_bytes(splits, 1, vectors) if splits > 1 else 0)
    return max(1, _SCRATCH_BYTES // scratch)


def _product_struct(queries: View | None, vectors: View | Panels, splits: tuple[int, int], taken: Round) -> bytes:
    """Return product.cl's Product."""
    n, depth = vectors.shape[::-1] if isinstance(vectors, Panels) else vectors.shape
    m, a_placement = (1, (0, 0)) if queries is None else (queries.shape[0], row_placement(queries))
    b_placement = (0, 0) if isinstance(vectors, Panels) else row_placement(vectors)
    batches = b_matrices = 1
    sums_rows = False
    return array(
        "q", (batches, b_matrices, m, n, depth, *a_placement, *splits, sums_rows, *b_placement, *taken)
    ).tobytes()


def _search_struct(search: Search, capacity: int) -> bytes:
    """Return search.cl's Search."""
    fields = [search.k, capacity]
    for values in search.scales, search.mask:
        fields += (0, 0) if values is None else (values.start, *values.steps)
    return array("q", fields).tobytes()


def _layout_options(vectors: View | Panels) -> Options:
    return ("SEARCH", 1), ("B_IN_ROWS", int(isinstance(vectors, View)))


def plan_squares(planner: Planner, vectors: View | Panels, squares: Slot) -> None:
    """Write the sum of each vector's squares as an int64."""
    options = (*sign_options(vectors.dtype, vectors.dtype), *_layout_options(vectors))
    files = ("packed_layout", "product", "panels", "portable", "sum_squares")
    kernel = planner.compile(KernelSource("sum_squares", files, options, STRIPE_COLUMNS))
    whole = one_round(count_vectors(vectors))
    # The kernel sums in int64, so any depth is one split.
    product = _product_struct(None, vectors, (1, 2**24), whole)
    planner.launch(kernel, whole.turns * STRIPE_COLUMNS // kernel.items, (vectors.slot, squares), (product,))


class _Launcher:
    """Holds the scratch that a search's launches share."""

    def __init__(self, planner: Planner, method: Method, search: Search) -> None:
        self._planner, self._method, self._search = planner, method, search
        self.queries, depth = search.queries.shape
        self.vectors = count_vectors(search.corpus)
        self._splits = exact_splits(depth, search.queries.dtype, search.corpus.dtype)
        self._is_wide = self._splits[0] > 1

        spare = min(_SCRATCH_BYTES // (self.queries * _WIDE_CANDIDATE_BYTES), _LONGEST_SPARE_LIST)
        padded_vectors = one_round(self.vectors).turns * STRIPE_COLUMNS
        self.capacity = min(max(least_capacity(search.k), spare), padded_vectors)
        self._struct = _search_struct(search, self.capacity)
        self._options: Options = (("METRIC", search.metric.value), ("WIDE", int(self._is_wide)))
        # The pool has room for the k best, for enough new hits to repay a sort, and for one more from each item.
        self._pool_size = search.k + max(search.k, _MOST_ITEMS // 2) + _MOST_ITEMS
        self._is_pool_local = self._pool_size <= _LOCAL_POOL_HITS

        candidate_bytes = _WIDE_CANDIDATE_BYTES if self._is_wide else _CANDIDATE_BYTES
        bars, counts = self._scratch(_BAR_BYTES), self._scratch(_COUNT_BYTES)
        lists = self._scratch(self.capacity * candidate_bytes)
        self._scales = NO_BUFFER if search.scales is None else search.scales.slot
        self._shared = [bars, counts, lists, search.squares, self._scales]
        self._pools = self._scratch(self._pool_size * _HIT_BYTES, is_needed=not self._is_pool_local)
        self._partial_sums = self._scratch(partial_sum_bytes(self._splits[0], 1, self.vectors), self._is_wide)
        self.query_squares = self._scratch(_SQUARE_BYTES, search.metric.needs_squares)

    def _scratch(self, bytes_a_query: int, is_needed: bool = True) -> Slot:
        return self._planner.scratch(self.queries * bytes_a_query) if is_needed else NO_BUFFER

    def sift(self, taken: Round) -> None:
        search, splits = self._search, self._splits[0]
        mask = NO_BUFFER if search.mask is None else search.mask.slot
        slots = [search.queries.slot, search.corpus.slot, NO_BUFFER, self._partial_sums, *self._shared, mask]
        structs = self._struct, _product_struct(search.queries, search.corpus, self._splits, taken)
        options = (*sign_options(search.queries.dtype, search.corpus.dtype), *_layout_options(search.corpus))
        options += (*self._options, ("MASKED", int(search.mask is not None)))
        shape = self.queries, taken.turns * STRIPE_COLUMNS

        source = self._method.source(_SINK, (*options, ("SPLIT", int(self._is_wide))))
        self._method.plan_launch(self._planner, source, (splits, *shape), slots, structs)
        if self._is_wide:
            JOIN_SPLITS.plan_launch(self._planner, JOIN_SPLITS.source(_SINK, options), (1, *shape), slots, structs)

    def keep_best(self, begins: bool) -> None:
        options = (*self._options, ("POOL_HITS", _LOCAL_POOL_HITS if self._is_pool_local else 0))
        source = KernelSource("keep_best", ("search", "cosine", "keep_best"), options, _MOST_ITEMS)
        slots = [*self._shared, self.query_squares, self._pools, self._search.results]
        self._planner.launch(
            self._planner.compile(source), self.queries, slots, (self._struct, self._pool_size, begins)
        )

    def check_scales(self) -> None:
        kernel = self._planner.compile(KernelSource("check_scales", ("search", "check_scales"), ()))
        groups = divide_up(self.vectors, 16 * kernel.items)
        self._planner.launch(kernel, groups, (self._scales, self._search.results), (self._struct, self.vectors))


def plan_search(planner: Planner, method: Method, search: Search, is_safe: bool) -> None:
    """A safe search is slower. Any other may lose candidates, and then says so in its status."""
    launcher = _Launcher(planner, method, search)
    launcher.keep_best(begins=True)
    if search.metric.needs_squares:
        plan_squares(planner, search.queries, launcher.query_squares)
    if search.scales is not None:
        launcher.check_scales()
    if is_safe:
        rounds = safe_rounds(launcher.vectors, launcher.capacity)
    else:
        rounds = growing_rounds(launcher.vectors, launcher.queries, search.k)
    for taken in rounds:
        launcher.sift(taken)
        launcher.keep_best(begins=False)
