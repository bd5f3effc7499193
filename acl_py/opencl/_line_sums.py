"""Launches line_sums.cl."""

import math
from typing import NamedTuple

import pyopencl as cl

from ._dispatcher import Dispatcher
from ._programs import C_TYPES, KernelSource
from ._views import View, divide_up, upload_offsets


class Lines(NamedTuple):
    """Where the lines of a matrix are. They come in bundles of `bundle_lines`."""

    bundle_lines: int
    bundle_step: int
    line_step: int
    entry_step: int


def rows_of(source: View, bundle_lines: int = 1) -> Lines:
    """Each row of `source` holds `bundle_lines` lines, interleaved."""
    row_step, column_step = source.steps[-2:]
    return Lines(bundle_lines, row_step, column_step, bundle_lines * column_step)


def columns_of(source: View) -> Lines:
    row_step, column_step = source.steps[-2:]
    return Lines(1, column_step, 0, row_step)


def enqueue_line_sums(
    dispatcher: Dispatcher, source: View, lines: Lines, sums: View, k: int, scalar: int = 1
) -> cl.Event:
    """Write `scalar` times the sum of each line's first `k` entries to `sums`, which must not be empty."""
    is_along = lines.entry_step == 1
    items = dispatcher.group_items
    group_lines = items // 32 if is_along else 16
    options = (
        ("ELEMENT", C_TYPES[source.dtype]),
        ("SUM", C_TYPES[sums.dtype]),
        ("ITEMS", items),
        ("GROUP_LINES", group_lines),
        ("ALONG", int(is_along)),
    )
    offsets = upload_offsets(dispatcher, source.batch_offsets(2), sums.batch_offsets(1))
    count = sums.shape[-1]
    return dispatcher.launch(
        KernelSource("line_sums", ("line_sums",), options),
        math.prod(sums.shape[:-1]) * divide_up(count, group_lines),
        items,
        (source.buffer, sums.buffer, offsets, source.start, *lines, sums.start, sums.steps[-1], count, k, scalar),
        (*source.events, *sums.events),
    )
