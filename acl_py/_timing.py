"""Timing on a noisy machine: contestants take turns, and ratios are taken within each round.

`acl-py bench` and the scripts in bench/ all time with this.
"""

import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TypeAlias, TypeVar

Run: TypeAlias = Callable[[], object]
Name = TypeVar("Name")

# Windows adds to a process's CPU time only every 16 ms.
_NAP_SECONDS = 0.02 if sys.platform == "win32" else 0.005
_LONGEST_WAIT_SECONDS = 1.0


def settle() -> None:
    """Wait until the idle workers of the last contestant have stopped spinning."""
    deadline = time.perf_counter() + _LONGEST_WAIT_SECONDS
    while time.perf_counter() < deadline:
        before = time.process_time()
        time.sleep(_NAP_SECONDS)
        if time.process_time() - before < _NAP_SECONDS / 5:
            return


def seconds_per_call(run: Run, calls: int = 1, finish: Run | None = None) -> float:
    """`finish` waits for work that the calls have only queued, as on a GPU."""
    start = time.perf_counter()
    for _ in range(calls):
        run()
    if finish:
        finish()
    return (time.perf_counter() - start) / calls


def interleave(
    runs: Mapping[Name, Run],
    rounds: int,
    threaded: bool,
    burst: float = 0.008,
    *,
    finish: Run | None = None,
    around: Callable[[Name], AbstractContextManager[object]] = nullcontext,
    before_round: Run | None = None,
) -> dict[Name, list[float]]:
    """Return each contestant's time per call in each round. A turn lasts about `burst` seconds, after a warm-up.

    With `threaded`, each turn waits for the workers of the last to go to sleep. A contestant runs only inside
    `with around(name)`, which is not timed. The order of the turns is reversed in every other round.
    """
    calls = {}
    for name, run in runs.items():
        with around(name):
            calls[name] = int(burst / min(seconds_per_call(run, 1, finish) for _ in range(2)))

    times: dict[Name, list[float]] = {name: [] for name in runs}
    for round_ in range(rounds):
        if before_round:
            before_round()
        for name in reversed(list(runs)) if round_ % 2 else runs:
            if threaded:
                settle()
            with around(name):
                if calls[name]:  # A call that outlasts a whole turn needs no warm-up.
                    seconds_per_call(runs[name], 1 + calls[name] // 3, finish)
                times[name].append(seconds_per_call(runs[name], max(1, calls[name]), finish))
    return times


def ratios(numerators: Sequence[float], denominators: Sequence[float]) -> list[float]:
    """Compare within each round, so that a drift in the machine's speed cancels."""
    return [top / bottom for top, bottom in zip(numerators, denominators, strict=True)]


def median_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    return statistics.median(ratios(numerators, denominators))
