"""`acl-py bench`: times the contestants in turn and checks what they computed."""

import time
from collections.abc import Sequence
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import acl_py
from acl_py._cli._contestants import Contestant, Shape, in_numpy, on_cpu, on_opencl
from acl_py._cli._progress import ProgressBar

_TURN_SECONDS = 0.04
# Reading the clock would weigh on a call of a microsecond, so such calls are timed in groups.
_GROUP_SECONDS = 1e-4


class Row(NamedTuple):
    shape: Shape
    name: str
    threads: int | None
    seconds: float
    gops: float
    scaling: float | None  # over the same contestant on the fewest threads
    vs_numpy: float


def run_benchmark(shapes: Sequence[Shape], thread_counts: Sequence[int], device: str, rounds: int) -> list[Row]:
    progress = ProgressBar(len(shapes) * rounds)
    try:
        return [row for shape in shapes for row in _measure(shape, thread_counts, device, rounds, progress)]
    finally:
        progress.clear()


def _measure(shape: Shape, thread_counts: Sequence[int], device: str, rounds: int, progress: ProgressBar) -> list[Row]:
    rng = np.random.default_rng(0)
    a = rng.integers(0, 256, (shape.m, shape.k), np.uint8)
    b = rng.integers(-128, 128, (shape.k, shape.n), np.int8)
    packed = acl_py.pack(b)
    contestants = [on_cpu("acl_py, packed B", a, packed, threads) for threads in thread_counts]
    contestants += [on_cpu("acl_py, plain B", a, b, threads) for threads in thread_counts]
    contestants += [on_opencl(a, b)] if device == "opencl" else []
    contestants.append(in_numpy(a, b))
    # float64 holds every partial sum exactly.
    exact = a.astype(np.float64) @ b.astype(np.float64)
    time.sleep(contestants[-1].spin_seconds)

    turns: list[list[float]] = [[] for _ in contestants]
    for _ in range(rounds):
        progress.advance(str(shape))
        for contestant, seconds in zip(contestants, turns, strict=True):
            seconds.append(_time_one_turn(contestant))
    for contestant in contestants:
        _check(contestant, exact, shape)
    return _summarize(shape, contestants, turns)


def _time_calls(contestant: Contestant, calls: int) -> float:
    run = contestant.run
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls


def _time_one_turn(contestant: Contestant) -> float:
    samples = [_time_calls(contestant, 1)]
    end = time.perf_counter() + _TURN_SECONDS - samples[0]
    while time.perf_counter() < end:
        samples.append(_time_calls(contestant, int(_GROUP_SECONDS / max(samples[-1], 1e-7)) + 1))
    time.sleep(contestant.spin_seconds)
    return median(samples)


def _check(contestant: Contestant, exact: NDArray[Any], shape: Shape) -> None:
    result = contestant.fetch()
    tolerance = 1e-3 * np.abs(exact).max() if result.dtype.kind == "f" else 0
    if wrong := np.count_nonzero(~(np.abs(result - exact) <= tolerance)):
        raise RuntimeError(f"{contestant.name} got {wrong} of {exact.size} values wrong at {shape}")


def _speedup(baseline: Sequence[float], turns: Sequence[float]) -> float:
    """Compare within each round, so that a drift in the machine's speed cancels."""
    return median(base / own for base, own in zip(baseline, turns, strict=True))


def _summarize(shape: Shape, contestants: Sequence[Contestant], turns: Sequence[Sequence[float]]) -> list[Row]:
    rows = []
    on_fewest_threads: dict[str, Sequence[float]] = {}
    for contestant, own in zip(contestants, turns, strict=True):
        baseline = on_fewest_threads.setdefault(contestant.name, own)
        scaling = _speedup(baseline, own) if contestant.threads else None
        seconds = median(own)
        gops = 2e-9 * shape.m * shape.n * shape.k / seconds
        rows.append(Row(shape, contestant.name, contestant.threads, seconds, gops, scaling, _speedup(turns[-1], own)))
    return rows
