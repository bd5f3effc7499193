"""Brings a corpus to the device a piece at a time, each in a layout that the kernels read."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from acl_py._bind import _slabs

from .._dispatcher import Dispatcher, Events
from .._operands import BLOCK_DEPTH, PANEL_COLUMNS, Panels, has_aligned_rows
from .._packed_matrix import PackedMatrix
from .._plans import Planner, Slot
from .._transfers import can_read_in_place, events_of, input_buffer
from .._views import AnyArray, View, divide_up, input_view
from ._plan import Metric, count_vectors, exact_splits, plan_squares

# A piece that is copied takes this much, or less on a small device. More would hide no more of its fixed costs.
_PIECE_BYTES = 2**28
_SHARE_OF_MEMORY = 1 / 8
# The kernels count a piece's vectors, and their tiles, in 32 bits.
_MOST_VECTORS = 2**26
# Besides its own bytes, a vector may have a sum, a square, a scale and a mask.
_TERM_BYTES = 8 + 8 + 4 + 1
# The slots of a search's plan.
QUERIES, _CORPUS, SQUARES, _SCALES, _MASK, RESULTS = map(Slot, range(1, 7))


class Corpus(NamedTuple):
    vectors: AnyArray | PackedMatrix
    scales: AnyArray | None
    mask: AnyArray | None


class Piece(NamedTuple):
    """Some of the corpus on the device, from its vector `first` on."""

    first: int
    vectors: View | Panels
    scales: View | None
    mask: View | None
    # For the slots between QUERIES and RESULTS.
    buffers: tuple[Any, ...]
    events: list[Events]

    @property
    def layout(self) -> Hashable:
        return self.vectors, self.scales, self.mask


def pieces_of(dispatcher: Dispatcher, corpus: Corpus, metric: Metric, query_dtype: np.dtype[Any]) -> Iterator[Piece]:
    if isinstance(corpus.vectors, PackedMatrix):
        yield place(dispatcher, 0, corpus, metric)
        return
    size, depth = map(int, corpus.vectors.shape)
    in_place = _can_search_in_place(corpus.vectors, query_dtype)
    length = _piece_length(dispatcher, 0 if in_place else depth)
    for first in range(0, size, length):
        # Slicing a pyopencl array takes longer than a launch.
        part = corpus if size <= length else Corpus(*(_cut(values, first, length) for values in corpus))
        if not in_place:
            assert not isinstance(part.vectors, PackedMatrix)
            part = part._replace(vectors=PackedMatrix(dispatcher, part.vectors.T))
        yield place(dispatcher, first, part, metric)


def _cut(values: Any, first: int, length: int) -> Any:
    """A single scale serves every vector."""
    return values if values is None or values.size == 1 else values[first : first + length]


def _can_search_in_place(vectors: AnyArray, query_dtype: np.dtype[Any]) -> bool:
    """Partial sums are stored by four neighbouring columns, which Hopper's lanes have only of a packed corpus."""
    return (
        isinstance(vectors, Array)
        and vectors.dtype != np.bool_
        and can_read_in_place(vectors, None)
        and has_aligned_rows(input_view(_CORPUS, vectors, "corpus"))
        and exact_splits(vectors.shape[1], query_dtype, vectors.dtype)[0] == 1
    )


def _piece_length(dispatcher: Dispatcher, copied_depth: int) -> int:
    """Return how many vectors a piece has. One that is packed is on the device twice, while the last may be too."""
    room = min(dispatcher.largest_allocation, int(dispatcher.memory * _SHARE_OF_MEMORY))
    if copied_depth:
        room = min(room, _PIECE_BYTES)
    vector_bytes = divide_up(copied_depth, BLOCK_DEPTH) * BLOCK_DEPTH + _TERM_BYTES
    panels = min(room // vector_bytes, _MOST_VECTORS) // PANEL_COLUMNS
    return max(1, panels) * PANEL_COLUMNS


def place(dispatcher: Dispatcher, first: int, part: Corpus, metric: Metric) -> Piece:
    """`part`'s vectors are on the device already: packed, or in aligned rows."""
    vectors: View | Panels
    events = events_of(*part)
    if isinstance(part.vectors, PackedMatrix):
        vectors, buffer = part.vectors._panels._replace(slot=_CORPUS), part.vectors._buffers[0]
        events.append(part.vectors._events)
    else:
        vectors, buffer = input_view(_CORPUS, part.vectors, "corpus"), input_buffer(dispatcher, part.vectors)

    squares = None
    if metric.needs_squares and isinstance(part.vectors, PackedMatrix):
        if part.vectors._squares is None:
            squares = dispatcher.allocate(_square_bytes(vectors))
            # Once they are complete, any queue may read them.
            _sum_squares(dispatcher, vectors, buffer, squares, events).wait()
            part.vectors._squares = squares
        squares = part.vectors._squares
    elif metric.needs_squares:
        squares = dispatcher.scratch(_square_bytes(vectors))
        _sum_squares(dispatcher, vectors, buffer, squares, events)

    scales, scale_buffer = _place_terms(dispatcher, _SCALES, _as_float32(part.scales), "corpus_scale")
    mask, mask_buffer = _place_terms(dispatcher, _MASK, part.mask, "where")
    return Piece(first, vectors, scales, mask, (buffer, squares, scale_buffer, mask_buffer), events)


def _square_bytes(vectors: View | Panels) -> int:
    return count_vectors(vectors) * np.dtype(np.int64).itemsize


def _sum_squares(
    dispatcher: Dispatcher, vectors: View | Panels, buffer: cl.Buffer, squares: cl.Buffer, events: list[Events]
) -> cl.Event:
    planner = Planner(dispatcher, given=SQUARES)
    plan_squares(planner, vectors, SQUARES)
    return planner.plan.run(dispatcher, (None, buffer, squares), events)


def _as_float32(scales: AnyArray | None) -> AnyArray | None:
    if not isinstance(scales, np.ndarray) or scales.dtype == np.float32:
        return scales
    return np.broadcast_to(_slabs.copied(_slabs.without_repeats(scales), np.float32), scales.shape)


def _place_terms(dispatcher: Dispatcher, slot: Slot, values: AnyArray | None, name: str) -> tuple[View | None, Any]:
    if values is None:
        return None, None
    view = input_view(slot, values, name)
    return view._replace(steps=(0,)) if values.size == 1 else view, input_buffer(dispatcher, values)
