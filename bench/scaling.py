"""Simulates how products, layers and searches scale to many cores, on a machine that has few.

It takes the real plan for T threads, times each of its parts on one core, and replays the scheduler and the ring on
those times. The efficiency is the one-thread time over T times the replayed time. The simulation leaves out that cores
share the memory's bandwidth, NUMA, and the time to wake threads. Linux only.

    python bench/scaling.py                 each job at a size that gives a thread --share microseconds
    python bench/scaling.py --hybrid        half of the threads run at half speed
    python bench/scaling.py --real          the simulation of two threads beside a real run on two cores
"""

import argparse
import os
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from interleave import interleave, median_ratio, seconds_per_call
from scaling_jobs import JOBS, Job
from scaling_replay import Ring, replay_shared

import acl_py
from acl_py._config import cpu_name
from acl_py._inspect import explain, read_memory, traced
from acl_py._rehearsal import rehearse

Pass = dict[str, Any]


@contextmanager
def on_one_core() -> Iterator[None]:
    """All threads, those of the team included, since a ring's users must take turns."""

    def run_on(cpus: set[int]) -> None:
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), cpus)

    cpus = os.sched_getaffinity(0)
    run_on({min(cpus)})
    try:
        yield
    finally:
        run_on(cpus)


def seconds_to_fetch_a_byte() -> float:
    """From beyond L2, which is where a ring's user finds a block that another has reshaped."""
    memory = np.ones(8 << 20, np.int8)
    return statistics.median(seconds_per_call(partial(read_memory, memory, 4)) for _ in range(9)) / memory.nbytes


def pieces_of(record: Pass) -> dict[Any, float]:
    """The measured times in one pass."""
    if record["kind"] == "ring":
        return {**record["reshapings"], **record["claims"]}
    return dict(enumerate(record["seconds"]))


def typical_times(rounds: Sequence[Pass], alone: Sequence[float]) -> dict[Any, float]:
    """Each piece's time, in units of the one-thread call of its own round, so that a drift in speed cancels."""
    pieces = [pieces_of(record) for record in rounds]
    return {key: median_ratio([each[key] for each in pieces], alone) for key in pieces[0]}


def replay_rings(shape: Pass, times: dict[Any, float], slowness: Sequence[float], fetch_a_byte: float) -> float:
    """A reshaping's key is its ring and block, and a claim's has its number too."""
    rings = [
        Ring(
            reshaping=[times[key] for key in sorted(shape["reshapings"]) if key[0] == index],
            claims={key[1:]: times[key] for key in shape["claims"] if key[0] == index},
            fetching=shape["block_bytes"] * fetch_a_byte,
            buffers=shape["buffers"],
            slowness=slowness[index : shape["threads"] : shape["count"]],
        )
        for index in range(shape["count"])
    ]
    return max(ring.replay() for ring in rings)


class Simulation:
    """One call's passes, measured in rounds. Its times are in units of the call's time on one thread."""

    def __init__(self, call: Callable[..., Any], threads: int, rounds: int) -> None:
        expected, threaded = call(threads=1), partial(call, threads=threads)
        alone, serial = [], []
        rehearsals: dict[bool, list[list[Pass]]] = {False: [], True: []}
        with on_one_core():
            _, plans, _ = traced(threaded)
            for _ in range(rounds):
                for _ in range(3):
                    # A search's dry call does all the threads' work, which evicts the caller's data.
                    if plans:
                        explain(threaded)
                    _, passes, after = rehearse(threaded, is_dry=True)
                serial.append(after + sum(record["alone_before"] for record in passes))
                call(threads=1)
                before = seconds_per_call(partial(call, threads=1))
                for is_cold in True, False:
                    result, passes, _ = rehearse(threaded, is_cold=is_cold)
                    rehearsals[is_cold].append(passes)
                alone.append((before + seconds_per_call(partial(call, threads=1))) / 2)
                if not all(map(np.array_equal, result, expected)):
                    sys.exit(f"{threads} threads gave another result than one")
            self.seconds = statistics.median(alone)
            self.fetch_a_byte = seconds_to_fetch_a_byte() / self.seconds
        self.serial = median_ratio(serial, alone)  # in which only the caller works
        self.passes = passes
        self.warm = [typical_times(each, alone) for each in zip(*rehearsals[False], strict=True)]
        self.cold = [typical_times(each, alone) for each in zip(*rehearsals[True], strict=True)]
        self.work = sum(sum(times.values()) for times in self.warm)

    def efficiency(self, slowness: Sequence[float]) -> float:
        time = self.serial
        for record, warm, cold in zip(self.passes, self.warm, self.cold, strict=True):
            if record["kind"] == "ring":
                time += replay_rings(record, warm, slowness, self.fetch_a_byte)
            else:
                time += replay_shared(list(warm.values()), list(cold.values()), slowness[: record["threads"]])
        return 1 / sum(1 / slow for slow in slowness) / time


def sized(job: Job, seconds: float) -> tuple[str, Callable[..., Any]]:
    """The job at about the size that takes one thread that long."""
    work = 5e7
    for _ in range(3):
        label, call = job(work)
        taken = min(seconds_per_call(partial(call, threads=1)) for _ in range(3))
        if 0.95 * seconds < taken < 1.25 * seconds:
            break
        work *= 1.1 * seconds / taken
    return label, call


def describe_plan(call: Callable[..., Any], threads: int) -> str:
    _, plans, _ = traced(call, threads=threads)
    if not plans:
        return "a loop of its own"
    plan = plans[0]
    cols, rows, batches = plan.parts
    shared = ", shared rows" if plan.shares_rows else ""
    return f"{plan.route} {rows}×{cols}×{plan.slices}" + (f" in {batches} batches" if batches > 1 else "") + shared


def simulate(options: argparse.Namespace) -> None:
    print("| job | threads | shape | µs a thread | plan: parts of M×N×K | work | serial µs | efficiency |")
    print("| --- " * 8 + "|")
    for threads in options.threads:
        found = []
        for name in options.jobs:
            label, call = sized(JOBS[name], 1e-6 * options.share * threads)
            simulation = Simulation(call, threads, options.rounds)
            teams = [[1.0] * threads]
            if options.hybrid:
                # Nobody knows which threads get the slow cores, so this takes the worst of three ways.
                halves = sorted([1.0, 2.0] * (threads // 2))
                teams = [halves, halves[::-1], [1.0, 2.0] * (threads // 2)]
            found.append(min(simulation.efficiency(team) for team in teams))
            print(
                f"| {name} | {threads} | {label} | {1e6 * simulation.seconds / threads:.0f}",
                f"| {describe_plan(call, threads)} | {simulation.work:.2f}",
                f"| {1e6 * simulation.serial * simulation.seconds:.0f} | {found[-1]:.0%} |",
            )
        print(f"| **median, worst** | {threads} | | | | | | **{statistics.median(found):.0%}, {min(found):.0%}** |")


def compare_with_reality(options: argparse.Namespace) -> None:
    print("| job | shape | simulated on 2 threads | real |\n" + "| --- " * 4 + "|")
    for name in options.jobs:
        label, call = sized(JOBS[name], 2e-6 * options.share)
        simulated = Simulation(call, 2, options.rounds).efficiency([1.0, 1.0])
        times = interleave({threads: partial(call, threads=threads) for threads in (1, 2)}, options.rounds, True)
        print(f"| {name} | {label} | {simulated:.0%} | {median_ratio(times[1], times[2]) / 2:.0%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--threads", nargs="+", type=int, default=[12, 16, 48, 64, 128])
    parser.add_argument("--share", type=float, default=200, help="the microseconds of work for each thread")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--hybrid", action="store_true")
    parser.add_argument("--real", action="store_true")
    options = parser.parse_args()
    if options.hybrid and any(threads % 2 for threads in options.threads):
        parser.error("--hybrid needs even numbers of threads")
    print(f"{cpu_name()}, {acl_py.current_isa()}\n")
    (compare_with_reality if options.real else simulate)(options)


if __name__ == "__main__":
    main()
