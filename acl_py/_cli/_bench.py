"""`acl-py bench`: times the contestants in turn and checks what they computed."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from acl_py._cli._blas import Blas
from acl_py._cli._contestants import JOBS, Contestant, Shape, matmul_on_opencl
from acl_py._cli._progress import ProgressBar

_TURN_SECONDS = 0.04
# Reading the clock would weigh on a call of a microsecond, so such calls are timed in groups.
_GROUP_SECONDS = 1e-4
# OpenBLAS's idle workers spin, and would steal cores from the next contestant.
_BLAS_SPIN_SECONDS = 0.15
_FEWEST_ROUNDS = 3
_MOST_SPREAD = 0.1
_LEAST_SHARE_OF_CORE = 0.8


class Row(NamedTuple):
    shape: Shape
    name: str
    threads: int | None
    seconds: float
    spread: float  # half the range of the middle half of the rounds, over their median
    gops: float
    scaling: float | None  # over the same contestant on the fewest threads
    vs_numpy: float  # on as many threads; for a device, on the most
    doubt: str | None  # why that ratio is unreliable


class Report(NamedTuple):
    op: str
    blas: str
    rows: list[Row]


@dataclass
class _Entry:
    """A contestant on some number of threads, and its turns so far."""

    contestant: Contestant
    asked: int | None
    blas: Blas | None = None  # if that is what runs it
    threads: int | None = None
    turns: list[float] = field(default_factory=list)
    shares_of_core: list[float] = field(default_factory=list)

    def limit(self) -> AbstractContextManager[int | None]:
        return self.blas.held_to(self.asked) if self.blas and self.asked else nullcontext(self.asked)

    def call(self) -> Callable[[], object]:
        return self.contestant.run if self.blas or not self.asked else partial(self.contestant.run, threads=self.asked)


def run_benchmark(op: str, shapes: Sequence[Shape], thread_counts: Sequence[int], device: str, rounds: int) -> Report:
    progress, blas, rows = ProgressBar(len(shapes) * rounds), Blas(), []
    try:
        for shape in shapes:
            entries = _enter(op, shape, thread_counts, device, blas)
            for _ in range(rounds):
                progress.advance(str(shape))
                for entry in entries:
                    _take_turn(entry)
            rows += [_summarize(shape, entry, entries) for entry in entries]
    finally:
        progress.clear()
    return Report(op, blas.name, rows)


def _enter(op: str, shape: Shape, thread_counts: Sequence[int], device: str, blas: Blas) -> list[_Entry]:
    ours, numpy = JOBS[op].prepare(shape)
    entries = [_Entry(contestant, threads) for contestant in ours for threads in thread_counts]
    entries += [_Entry(matmul_on_opencl(shape, numpy.expected), None)] if device == "opencl" else []
    entries += [_Entry(numpy, threads, blas) for threads in thread_counts]
    for entry in entries:
        with entry.limit():
            _check(entry.contestant, entry.call()(), shape)
    time.sleep(_BLAS_SPIN_SECONDS)
    return entries


def _check(contestant: Contestant, returned: object, shape: Shape) -> None:
    values = contestant.fetch(returned)
    errors = np.abs(values - contestant.expected)
    values.fill(0)  # the next thread count writes to the same array
    if wrong := np.count_nonzero(~(errors <= contestant.tolerance)):
        raise RuntimeError(f"{contestant.name} got {wrong} of {errors.size} values wrong at {shape}")


def _time_calls(call: Callable[[], object], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return (time.perf_counter() - start) / calls


def _take_turn(entry: _Entry) -> None:
    call = entry.call()
    with entry.limit() as entry.threads:
        start, cpu_start = time.perf_counter(), time.process_time()
        samples = [_time_calls(call, 1)]
        while time.perf_counter() < start + _TURN_SECONDS:
            samples.append(_time_calls(call, int(_GROUP_SECONDS / max(samples[-1], 1e-7)) + 1))
        entry.shares_of_core.append((time.process_time() - cpu_start) / (time.perf_counter() - start))
    entry.turns.append(median(samples))
    if entry.blas and entry.threads != 1:
        time.sleep(_BLAS_SPIN_SECONDS)


def _spread(values: Sequence[float]) -> float:
    low, middle, high = np.percentile(values, [25, 50, 75])
    return float((high - low) / 2 / middle)


def _speedups(baseline: _Entry, entry: _Entry) -> list[float]:
    """Compare within each round, so that a drift in the machine's speed cancels."""
    return [base / own for base, own in zip(baseline.turns, entry.turns, strict=True)]


def _doubt(entry: _Entry, numpy: _Entry) -> str | None:
    if entry is numpy:
        return None
    if entry.threads and entry.threads != numpy.threads:
        return "NumPy could not be held to as many threads"
    if any(each.threads and fmean(each.shares_of_core) < _LEAST_SHARE_OF_CORE for each in (entry, numpy)):
        return "other programs were using the cores"
    if len(entry.turns) < _FEWEST_ROUNDS:
        return "there were too few rounds to show the noise"
    if _spread(_speedups(numpy, entry)) > _MOST_SPREAD:
        return f"it varied by over {_MOST_SPREAD:.0%} between rounds"
    return None


def _summarize(shape: Shape, entry: _Entry, entries: Sequence[_Entry]) -> Row:
    on_fewest = next(other for other in entries if other.contestant is entry.contestant)
    numpy = [other for other in entries if other.blas and entry.asked in (other.asked, None)][-1]
    seconds = median(entry.turns)
    return Row(
        shape,
        entry.contestant.name,
        entry.threads,
        seconds,
        _spread(entry.turns),
        2e-9 * shape.m * shape.n * shape.k / seconds,
        median(_speedups(on_fewest, entry)) if entry.threads else None,
        median(_speedups(numpy, entry)),
        _doubt(entry, numpy),
    )
