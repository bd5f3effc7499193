"""Fits the planner's rates to this machine, and prints them beside those in use.

The rates are in acl_py/_ukernels/_fitted_rates.py, and each Method has its own `multiply_adds_per_ns`. The script times
random products on one thread. The time model is linear in the rates, so nudging one shows how much of a product's time
it accounts for. A least-squares fit of the relative errors then gives them all. The rates that no one-thread product
pays are measured one by one.
"""

import argparse
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from interleave import interleave
from numpy.typing import NDArray

import acl_py
from acl_py._config import cpu_name
from acl_py._inspect import explain, set_rates
from acl_py._rehearsal import rehearse
from acl_py._ukernels._fitted_rates import RATES

Call = Callable[..., Any]
NUDGE = 1e-3
# How hard a rate is held to its present value. It matters only for one that the products say little about.
STIFFNESS = 0.3

rng = np.random.default_rng(0)


def random_shape() -> tuple[int, int, int]:
    while True:
        m, n, k = (int(2**exponent) for exponent in rng.uniform(0, 11, 3))
        if m * n * k < 3e7 and m * n < 2e5:
            return m, n, k


def in_some_order(values: NDArray[Any]) -> NDArray[Any]:
    choice = rng.choice(["rows", "columns", "neither"], p=[0.65, 0.3, 0.05])
    if choice == "neither":
        return values.repeat(2, 1)[:, ::2]
    return np.asarray(values, order="F" if choice == "columns" else "C")


def random_calls(count: int) -> Iterator[Call]:
    for kind in rng.choice(["plain", "packed", "floats", "layer", "blocks"], count, p=[0.5, 0.2, 0.1, 0.1, 0.1]):
        m, n, k = random_shape()
        real_a, real_b = rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)
        floats = np.ones((m, n), np.float32)
        if kind == "floats":
            yield partial(acl_py.gemm, real_a, real_b, out=floats)
        elif kind in ("layer", "blocks"):
            yield partial(acl_py.Linear(real_b.T, bits=4 if kind == "blocks" else 8), real_a, out=floats)
        else:
            # The spread of B's values decides which method packs it, on AVX2.
            b = np.clip(real_b * rng.choice([12, 36, 100]), -128, 127).astype(np.int8)
            a = in_some_order(rng.integers(0, 256, (m, k), np.uint8))
            right = acl_py.pack(b) if kind == "packed" else in_some_order(b)
            yield partial(acl_py.matmul, a, right, out=np.ones((m, n), np.int32), bias=1)


def shares_of(call: Call) -> dict[str, float]:
    """The seconds that the model gives to each rate. What is left is the method's arithmetic."""
    plan, shares = explain(call, threads=1), {}
    for name, rate in RATES.items():
        set_rates(RATES | {name: rate * (1 + NUDGE)})
        nudged = explain(call, threads=1)
        is_same_plan = (nudged.route, nudged.shape) == (plan.route, plan.shape)
        shares[name] = (nudged.seconds - plan.seconds) / NUDGE if is_same_plan else 0
    set_rates(RATES)
    shares[plan.method] = max(plan.seconds - sum(shares.values()), 0)
    shares["the call itself"] = 1e-6
    return {name: seconds for name, seconds in shares.items() if seconds > 1e-12}


def fit_factors(shares: NDArray[np.float64], seconds: NDArray[np.float64]) -> NDArray[np.float64]:
    """What to multiply each column by. Gauss-Newton steps on the logarithms keep the factors positive."""
    logs = np.zeros(shares.shape[1])
    for _ in range(30):
        scaled = shares * np.exp(logs)
        totals = scaled.sum(1)
        slopes = np.vstack([scaled / totals[:, None], STIFFNESS * np.eye(len(logs))])
        errors = np.concatenate([np.log(seconds / totals), -STIFFNESS * logs])
        logs += np.linalg.lstsq(slopes, errors, rcond=None)[0] / 2
    return np.exp(logs)


def median_seconds(calls: dict[Any, Call], rounds: int, threaded: bool = False) -> dict[Any, float]:
    times = interleave(calls, rounds, threaded, burst=0.008 if threaded else 0.0005)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def measure_other_rates(rounds: int) -> dict[str, float]:
    def random_bytes(*shape: int) -> NDArray[np.int8]:
        return rng.integers(-128, 128, shape, np.int8)

    def extra_seconds(more: Call, less: Call, threaded: bool = False) -> float:
        times = interleave({"more": more, "less": less}, 3 * rounds, threaded)
        return statistics.median(top - bottom for top, bottom in zip(times["more"], times["less"], strict=True))

    def batches(count: int, threads: int) -> Call:
        a, b, out = random_bytes(count, 8, 72), random_bytes(count, 72, 32), np.ones((count, 8, 32), np.int32)
        return partial(acl_py.matmul, a, b, out=out, threads=threads)

    def seconds_in_last_pass(call: Call) -> float:
        return statistics.median(sum(rehearse(call)[1][-1]["seconds"]) for _ in range(rounds))

    matrix, queries, corpus = random_bytes(2048, 2048), random_bytes(100, 64), random_bytes(20_000, 64)
    packing = median_seconds({"pack": partial(acl_py.pack, matrix, threads=1)}, rounds)["pack"]
    search = partial(acl_py.topk, queries, corpus, threads=1)
    deep = partial(acl_py.matmul, random_bytes(64, 30_000), random_bytes(30_000, 64), threads=16)
    # These two do the same work, in many parts and in few.
    fine, coarse = batches(20_000, 64), batches(20_000, 2)
    more_parts = explain(fine).parts[2] - explain(coarse).parts[2]
    finer = statistics.median(seconds_in_last_pass(fine) - seconds_in_last_pass(coarse) for _ in range(rounds))
    return {
        "pack_ahead_byte": 1e9 * packing / matrix.size,
        "keep_hit": 1e9 * extra_seconds(partial(search, 51), partial(search, 1)) / (len(queries) * 50 * 7),
        # Each of two threads does what one does alone.
        "start_pass": 1e9 * extra_seconds(batches(32, 2), batches(16, 1), threaded=True),
        "join_sum": 1e9 * seconds_in_last_pass(deep) / (explain(deep).slices * 64 * 64),
        "start_part": 1e9 * finer / more_parts,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--products", type=int, default=600)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    calls = list(random_calls(options.products))
    timed = median_seconds({index: partial(call, threads=1) for index, call in enumerate(calls)}, options.rounds)
    found = [shares_of(call) for call in calls]
    names = sorted({name for shares in found for name in shares})
    table = np.array([[shares.get(name, 0) for name in names] for shares in found])
    seconds = np.array(list(timed.values()))
    factors = dict(zip(names, fit_factors(table, seconds), strict=True))

    print(f"{cpu_name()}, {acl_py.current_isa()}\n\n| rate | in use, ns | fitted |\n| --- | --- | --- |")
    fitted = {name: rate * factors[name] for name, rate in RATES.items() if name in factors}
    fitted |= measure_other_rates(options.rounds)
    for name, rate in RATES.items():
        print(f"| {name} | {rate:g} | " + (f"{fitted[name]:.3g} |" if name in fitted else "not used here |"))
    print("\n| method | multiply its multiply_adds_per_ns by |\n| --- | --- |")
    for name in sorted(factors.keys() - RATES.keys() - {"the call itself"}):
        print(f"| {name} | {1 / factors[name]:.2f} |")
    for label, model in ("in use", table.sum(1)), ("fitted", table @ list(factors.values())):
        errors = np.exp(np.abs(np.log(model / seconds))) - 1
        print(f"\nWith the rates {label}, the median error is {np.median(errors):.0%}.", end="")
    print()


if __name__ == "__main__":
    main()
