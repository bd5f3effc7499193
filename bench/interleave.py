"""Timing on a noisy machine: contestants take turns, and ratios are taken within each round."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence

Run = Callable[[], object]


def settle() -> None:
    """Wait until the idle workers of the last contestant have stopped spinning."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def seconds_per_call(run: Run, calls: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls


def interleave(runs: Mapping[str, Run], rounds: int, threaded: bool, burst: float = 0.008) -> dict[str, list[float]]:
    """Return each contestant's time per call in each round. A turn lasts about `burst` seconds, after a warm-up."""
    calls = {name: int(burst / min(seconds_per_call(run) for _ in range(2))) for name, run in runs.items()}
    times: dict[str, list[float]] = {name: [] for name in runs}
    for round_ in range(rounds):
        for name in reversed(list(runs)) if round_ % 2 else runs:
            if threaded:
                settle()
            if calls[name]:
                seconds_per_call(runs[name], 1 + calls[name] // 3)
            times[name].append(seconds_per_call(runs[name], max(1, calls[name])))
    return times


def median_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    return statistics.median(top / bottom for top, bottom in zip(numerators, denominators, strict=True))
