"""Launches line_sums.cl."""

import math
from typing import NamedTuple

from ._plans import Planner
from ._programs import C_TYPES, KernelSource, element_options
from ._views import View, divide_up, offsets_table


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


def plan_line_sums(planner: Planner, source: View, lines: Lines, sums: View, k: int, scalar: int = 1) -> None:
    """Write `scalar` times the sum of each line's first `k` entries to `sums`, which must not be empty."""
    is_along = lines.entry_step == 1
    options = (*element_options(source.dtype), ("SUM", C_TYPES[sums.dtype]), ("ALONG", int(is_along)))
    kernel = planner.compile(KernelSource("line_sums", ("line_sums",), options))
    count, group_lines = sums.shape[-1], kernel.items // 32 if is_along else 16
    planner.launch(
        kernel,
        math.prod(sums.shape[:-1]) * divide_up(count, group_lines),
        (source.slot, sums.slot, offsets_table(planner, source.batch_offsets(2), sums.batch_offsets(1))),
        (source.start, *lines, sums.start, sums.steps[-1], count, k, scalar),
    )
