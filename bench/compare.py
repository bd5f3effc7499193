"""Compare acl_py with oneDNN, AOCL, XNNPACK, ONNX Runtime, NumKong, PyTorch and NumPy. Needs the [bench] extra.

Prints a table of the fastest peer's time over ours, and writes it with JSON and a chart to --output.
"""

import argparse
import json
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from compare_report import KINDS, Result, draw_chart, format_tables
from interleave import Run, interleave, median_ratio, seconds_per_call
from peers import products
from peers.products import Array, Contestant
from threadpoolctl import threadpool_limits

import acl_py
from acl_py._config import cpu_name
from acl_py._inspect import repeat_inner_loop

SHAPES = (
    "1x768x768,1x4096x4096,8x4096x4096,16x16x16,64x64x64,128x768x768,128x3072x768,384x768x3072,3136x64x576,"
    "32x100000x384,1024x1024x1024,2048x2048x2048"
)
HOPELESS = 2.5  # times the best rival: such a peer is checked and timed, but left out of the rounds
TOO_LONG = 0.1  # seconds: a peer that was twice hopeless on an earlier shape and would take longer is not run
_hopeless_rates: dict[tuple[str, bool], float] = {}


def _unsigned(values: Array) -> Array:
    return values.view(np.uint8) ^ np.uint8(128)


def _weights(kind: str, rng: np.random.Generator, k: int, n: int) -> Array:
    if kind == "bell":
        real = rng.standard_normal((k, n), np.float32)
        return np.asarray(np.rint(real * (127 / np.abs(real).max(0))), np.int8)
    low, end = (-64, 65) if kind == "narrow" else (-128, 128)
    return rng.integers(low, end, (k, n), np.int8)


def _operands(kind: str, m: int, n: int, k: int) -> Iterator[tuple[Array, Array, bool]]:
    """Yield (a, b, whether acl_py runs on them). Peers run on all, so each can use the signs it is best at."""
    rng = np.random.default_rng(0)
    if kind == "float32":
        yield rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32), True
        return
    a, b = rng.integers(-128, 128, (m, k), np.int8), _weights(kind, rng, k, n)
    yield _unsigned(a), b, True
    yield _unsigned(a), _unsigned(b), kind == "uniform"
    yield a, b, kind == "uniform"
    yield a, _unsigned(b), kind == "uniform"


def _true_product(a: Array, b: Array) -> Array:
    """float64 holds these integer sums exactly. Columns go a block at a time, to bound the copy."""
    left = a.astype(np.float64)
    return np.hstack([left @ b[:, col : col + 512].astype(np.float64) for col in range(0, b.shape[1], 512)])


def _our_entries(kind: str, a: Array, b: Array, threads: int) -> Iterator[Contestant]:
    if kind == "plain":
        yield products.ours("row-major", a, b, threads)
        yield products.ours("column-major", a, np.asfortranarray(b), threads)
    else:
        yield products.ours("float32" if kind == "float32" else products.signs(a, b), a, acl_py.pack(b), threads)


def _ceiling(a: Array, b: Array, is_packed: bool) -> tuple[Run, float]:
    """Something to time, and how many of it one product is worth: reading B for a GEMV, else the inner loop."""
    if len(a) == 1:
        return b.view(np.uint8).max, 1.0
    packed = acl_py.pack(b if is_packed else np.full((64, 64), 127, b.dtype))
    return lambda: repeat_inner_loop(packed, 100), 2 * a.size * b.shape[1] / repeat_inner_loop(packed, 100)


def measure(kind: str, shape: str, threads: int, rounds: int) -> Result:
    m, n, k = map(int, shape.split("x"))
    operations, is_packed = 2 * m * n * k, kind != "plain"
    ours: list[Contestant] = []
    rivals: list[Contestant] = []
    seconds: dict[str, float] = {}
    wrong: list[str] = []
    for a, b, is_ours in _operands(kind, m, n, k):
        true = _true_product(a, b)
        for entry in _our_entries(kind, a, b, threads) if is_ours else ():
            entry.run()
            if not entry.is_right(true):
                sys.exit(f"acl_py is wrong: {kind} {shape} {entry.name}")
            if not ours:
                ceiling, ceiling_share = _ceiling(a, b, is_packed)
            ours.append(entry)
        for peer in (
            products.numpy_float(a, b) if kind == "float32" else products.integer_peers(a, b, threads, is_packed)
        ):
            if operations / _hopeless_rates.get((peer.name, m == 1), np.inf) > TOO_LONG:
                continue
            seconds[peer.name] = min(seconds_per_call(peer.run) for _ in range(3 if operations < 1e9 else 2))
            if not peer.is_right(true):
                wrong.append(peer.name)
            if peer.name not in wrong or KINDS[kind].counts_wrong_peers:
                rivals.append(peer)

    cutoff = HOPELESS * min(seconds[peer.name] for peer in rivals) + 20e-6
    for peer in rivals:
        if seconds[peer.name] > 2 * cutoff and operations > 1e6 and threads == 1:
            _hopeless_rates[peer.name, m == 1] = operations / seconds[peer.name]
    # Spinning workers of other peers disturb a first threaded timing, so it rules out only the far slower.
    rivals = [peer for peer in rivals if seconds[peer.name] <= cutoff + (0.01 if threads > 1 else 0)]
    runs = {entry.name: entry.run for entry in ours + rivals}
    times = interleave(runs | ({"ceiling": ceiling} if threads == 1 else {}), rounds, threads > 1)
    for peer in rivals:
        if peer.idle:
            overhead = min(seconds_per_call(peer.idle, 1000) for _ in range(5))
            times[peer.name] = [time - overhead for time in times[peer.name]]
    seconds |= {name: statistics.median(times[name]) for name in runs}
    best = min((peer.name for peer in rivals), key=lambda name: median_ratio(times[name], times[ours[0].name]))
    return Result(
        kind=kind,
        shape=shape,
        threads=threads,
        peer=best,
        ratios={entry.name: median_ratio(times[best], times[entry.name]) for entry in ours},
        gops={name: operations / value / 1e9 for name, value in seconds.items()},
        wrong=wrong,
        ceiling_share=ceiling_share * median_ratio(times["ceiling"], times[ours[0].name]) if threads == 1 else None,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", default=SHAPES, help="MxNxK, separated by commas")
    parser.add_argument("--data", default=",".join(KINDS), help="of: %(default)s")
    parser.add_argument("--threads", default="1,2")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--output", type=Path, default=Path("build/compare"), help="a folder")
    options = parser.parse_args()
    if unknown := set(options.data.split(",")) - set(KINDS):
        parser.error(f"--data does not know {', '.join(unknown)}")

    results = []
    for threads in map(int, options.threads.split(",")):
        for kind in options.data.split(","):
            for shape in options.shapes.split(","):
                with threadpool_limits(threads, "blas"):
                    results.append(measure(kind, shape, threads, options.rounds))
                print(results[-1], file=sys.stderr, flush=True)
    title = f"{cpu_name()}, {acl_py.current_isa()}"
    tables = f"{title}\n\n{format_tables(results)}"
    print(tables)
    options.output.mkdir(parents=True, exist_ok=True)
    (options.output / "compare.md").write_text(tables + "\n", encoding="utf-8")
    (options.output / "compare.json").write_text(json.dumps({"cpu": title, "results": list(map(vars, results))}))
    draw_chart(results, title, options.output / "compare.svg")


if __name__ == "__main__":
    main()
