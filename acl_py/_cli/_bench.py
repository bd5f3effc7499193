"""`acl-py bench`: checks what the contestants compute, times them in turn, and says which ratios to doubt."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from statistics import median
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from acl_py._cli._contestants import JOBS, Contestant, Shape, matmul_on_opencl
from acl_py._cli._progress import ProgressBar
from acl_py._timing import interleave, median_ratio, ratios

_TURN_SECONDS = 0.03
_FEWEST_ROUNDS = 3
_MOST_SPREAD = 0.1
_LEAST_SHARE_OF_CORE = 0.8
_MOST_EFFICIENCY = 1.02  # Scaling over the growth in threads. Perfect scaling may measure a little over 1.


class Row(NamedTuple):
    shape: Shape
    name: str
    threads: int | None
    seconds: float
    spread: float  # half the range of the middle half of the rounds, over their median
    gops: float
    scaling: float | None  # over the same contestant on the fewest threads
    vs_numpy: float  # on as many threads; for a device, on the most
    error: float  # the norm of the result's error, over that of the true result
    doubt: str | None  # why one of the two ratios is unreliable


class Report(NamedTuple):
    op: str
    blas: str
    rows: list[Row]


@dataclass(eq=False)
class _Entry:
    """A contestant on some number of threads, and what was measured of it."""

    contestant: Contestant
    asked: int | None  # The threads that it should use. A device has none.
    blas: ThreadpoolController | None = None  # if NumPy's BLAS is what runs it
    threads: int | None = None  # what it did use, if that is known
    error: float = 0
    turns: list[float] = field(default_factory=list)
    cpu_seconds: float = 0
    wall_seconds: float = 0

    def call(self) -> Callable[[], object]:
        return self.contestant.run if self.blas or not self.asked else partial(self.contestant.run, threads=self.asked)

    @contextmanager
    def held_to_its_threads(self) -> Iterator[None]:
        if not self.blas:
            self.threads = self.asked
            yield
            return
        with self.blas.limit(limits=self.asked):
            self.threads = max((library["num_threads"] for library in self.blas.info()), default=None)
            yield

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self.held_to_its_threads():
            wall_start, cpu_start = time.perf_counter(), time.process_time()
            yield
            self.cpu_seconds += time.process_time() - cpu_start
            self.wall_seconds += time.perf_counter() - wall_start


def run_benchmark(op: str, shapes: Sequence[Shape], thread_counts: Sequence[int], device: str, rounds: int) -> Report:
    blas = ThreadpoolController().select(user_api="blas")
    progress = ProgressBar(len(shapes) * rounds)
    rows = []
    try:
        for shape in shapes:
            entries = _enter(op, shape, thread_counts, device, blas)
            for entry in entries:
                _check(entry, shape)
            _time(entries, rounds, partial(progress.advance, str(shape)))
            rows += [_summarize(op, shape, entry, entries) for entry in entries]
    finally:
        progress.clear()
    return Report(op, _name_of(blas), rows)


def _name_of(blas: ThreadpoolController) -> str:
    names = []
    for library in blas.info():
        kernels = f" ({library['architecture']} kernels)" if library.get("architecture") else ""
        names.append(f"{library['internal_api']} {library['version']}{kernels}")
    return " or ".join(names) or "a BLAS that cannot be asked"


def _enter(
    op: str, shape: Shape, thread_counts: Sequence[int], device: str, blas: ThreadpoolController
) -> list[_Entry]:
    ours, numpy = JOBS[op].prepare(shape)
    entries = [_Entry(contestant, threads) for contestant in ours for threads in thread_counts]
    if device == "opencl":
        entries.append(_Entry(matmul_on_opencl(shape, numpy.expected), None))
    return entries + [_Entry(numpy, threads, blas) for threads in thread_counts]


def _check(entry: _Entry, shape: Shape) -> None:
    """Fail unless it computes what it should, and note how far that is from the true result."""
    contestant = entry.contestant
    with entry.held_to_its_threads():
        values = contestant.fetch(entry.call()())
    if wrong := np.count_nonzero(~(np.abs(values - contestant.expected) <= contestant.tolerance)):
        raise RuntimeError(f"{contestant.name} got {wrong} of {values.size} values wrong at {shape}")
    truth = contestant.expected if contestant.truth is None else contestant.truth
    entry.error = float(np.linalg.norm(values - truth) / (np.linalg.norm(truth) or 1))
    values.fill(0)  # The next thread count writes to the same array.


def _time(entries: Sequence[_Entry], rounds: int, before_round: Callable[[], None]) -> None:
    runs = {entry: entry.call() for entry in entries}
    times = interleave(runs, rounds, True, _TURN_SECONDS, around=_Entry.turn, before_round=before_round)
    for entry in entries:
        entry.turns = times[entry]


def _spread(values: Sequence[float]) -> float:
    low, middle, high = np.percentile(values, [25, 50, 75])
    return float((high - low) / 2 / middle)


def _doubt(entry: _Entry, on_fewest: _Entry, numpy: _Entry) -> str | None:
    """Why the entry's ratio to either of the others is unreliable."""
    baselines = [other for other in (on_fewest, numpy) if other is not entry]
    if not baselines:
        return None
    on_cpu = [each for each in (entry, *baselines) if each.asked]
    if entry.asked and any(each.threads != each.asked for each in on_cpu):
        return "NumPy could not be held to as many threads"
    if any(each.cpu_seconds < _LEAST_SHARE_OF_CORE * each.wall_seconds for each in on_cpu):
        return "other programs were using the cores"
    if len(entry.turns) < _FEWEST_ROUNDS:
        return "there were too few rounds to show the noise"
    if any(_spread(ratios(other.turns, entry.turns)) > _MOST_SPREAD for other in baselines):
        return f"it varied by over {_MOST_SPREAD:.0%} between rounds"
    growth = (entry.asked or 1) / (on_fewest.asked or 1)
    if median_ratio(on_fewest.turns, entry.turns) > _MOST_EFFICIENCY * growth:
        return "the scaling is more than the threads can explain: caches or clock speeds differed too"
    return None


def _summarize(op: str, shape: Shape, entry: _Entry, entries: Sequence[_Entry]) -> Row:
    on_fewest = next(other for other in entries if other.contestant is entry.contestant)
    numpy = [other for other in entries if other.blas and entry.asked in (other.asked, None)][-1]
    seconds = median(entry.turns)
    return Row(
        shape=shape,
        name=entry.contestant.name,
        threads=entry.threads,
        seconds=seconds,
        spread=_spread(entry.turns),
        gops=2e-9 * JOBS[op].products * shape.m * shape.n * shape.k / seconds,
        scaling=median_ratio(on_fewest.turns, entry.turns) if entry.threads else None,
        vs_numpy=median_ratio(numpy.turns, entry.turns),
        error=entry.error,
        doubt=_doubt(entry, on_fewest, numpy),
    )
