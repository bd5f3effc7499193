"""Looks for slow corners: forms of a product that take much longer than an equivalent one, or than NumPy's float32.

Prints the known kinds, and then the worst of a seeded sweep over shapes, layouts, tails, batches and arguments.
"""

import argparse
import itertools
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from interleave import Run, interleave, median_ratio
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import acl_py
from acl_py._config import cpu_name
from acl_py.kernels import GemvPretransposedKernel

Array = NDArray[Any]
NUMPY = "NumPy float32"
SHORTEST = 20e-6  # seconds; below it, calling costs as much as multiplying
_rng = np.random.default_rng(0)


class Corner(NamedTuple):
    name: str
    run: Run
    other_name: str
    other: Run


def _a(*shape: int) -> Array:
    return _rng.integers(0, 256, shape, np.uint8)


def _b(*shape: int) -> Array:
    return _rng.integers(-128, 128, shape, np.int8)


def _product(a: Array, b: Array, packed: bool = False, order: Any = "C", **arguments: Any) -> Run:
    """A checked call, which writes to an `out` of its own."""
    true = (a - np.asarray(arguments.get("a_zero_point", 0), np.float64)) @ b + arguments.get("bias", 0)
    out = np.zeros(true.shape, arguments.pop("dtype", np.int32), order)
    run = partial(acl_py.matmul, a, acl_py.pack(b) if packed else b, out=out, threads=1, **arguments)
    if not np.array_equal(run(), true):
        sys.exit(f"wrong result for {a.shape} @ {b.shape}")
    return run


def _floats(a: Array, b: Array) -> Run:
    a, b = a.astype(np.float32), b.astype(np.float32)
    return partial(np.matmul, a, b, out=a @ b)


def layouts() -> Iterator[Corner]:
    a = _a(1, 4096)
    yield Corner("plain 1×31×4096", _product(a, _b(4096, 31)), "1×32×4096", _product(a, _b(4096, 32)))
    a, b = _a(1024, 64), _b(64, 1024)
    yield Corner("column-major out, 1024×1024×64", _product(a, b, order="F"), "swapped", _product(b.T, a.T))
    a, b = _a(1024, 768), _b(768, 1)
    yield Corner("packed 1024×1×768", _product(a, b, True), "plain", _product(a, b))
    a, b = _a(4, 10**6), _b(10**6, 4)
    yield Corner("row-major B, 4×4×1,000,000", _product(a, b), "column-major", _product(a, np.asfortranarray(b)))
    a, b = _a(100_000, 3), _b(3, 3)
    yield Corner("100,000×3×3", _product(a, b), NUMPY, _floats(a, b))


def batches() -> Iterator[Corner]:
    x, b = _a(64, 8, 768), _b(768, 768)
    out = np.empty((64, 4, 768), np.int32)
    yield Corner("x[:, :4] of (64, 8, 768)", _product(x[:, :4], b), "copying first",
                 lambda: acl_py.matmul(x[:, :4].copy(), b, out=out, threads=1))
    zero = _a(64, 1, 1)
    yield Corner("a zero point per batch", _product(x, b, a_zero_point=zero), "one per row",
                 _product(x, b, a_zero_point=zero.repeat(8, 1)))
    a, b3 = _a(768, 768), _b(256, 768, 1)
    yield Corner("a matrix times (256, 768, 1)", _product(a, b3), "one product", _product(a, b3[..., 0].T))
    for name, a, b3 in [("10,000 products of 8³", _a(10_000, 8, 8), _b(10_000, 8, 8)),
                        ("20,000 dot products of 128", _a(20_000, 1, 128), _b(20_000, 128, 1))]:
        yield Corner(name, _product(a, b3), NUMPY, _floats(a, b3))


def arguments() -> Iterator[Corner]:
    a, b = _a(1024, 64), _b(64, 1024)
    narrow, wide = _product(a, b), np.zeros((1024, 1024), np.int64)
    yield Corner("int64 result, 1024×1024×64", _product(a, b, dtype=np.int64), "int32 and a cast",
                 lambda: np.copyto(wide, np.asarray(narrow())))
    yield Corner("int64 accumulation", _product(a, b, dtype=np.int64, accumulate=True), "int32 and a sum",
                 lambda: np.add(wide, np.asarray(narrow()), wide))
    yield Corner("checked accumulation", _product(a, b, accumulate="checked"), "wrapping",
                 _product(a, b, accumulate=True))
    a, b, bias = _a(1, 768), _b(768, 768), np.arange(768, dtype=np.int64)
    packed = _product(a, b, True)
    yield Corner("int64 bias, 1×768×768", _product(a, b, True, bias=bias), "int32",
                 _product(a, b, True, bias=bias.astype(np.int32)))
    kernel, c = GemvPretransposedKernel(), np.empty(768, np.int32)
    kernel.configure(a[0], b, c)
    kernel.pretranspose_b(np.empty(kernel.pretransposed_size, np.uint8), b)
    kernel.run()
    if not np.array_equal(c[None], np.asarray(packed())):
        sys.exit("wrong result from GemvPretransposedKernel")
    yield Corner("GemvPretransposedKernel.run", kernel.run, "matmul", packed)


def quantizing() -> Iterator[Corner]:
    quantize = partial(acl_py.quantize, threads=1)
    narrow, square = (_rng.standard_normal(shape, np.float32) for shape in [(100_000, 4), (2048, 2048)])
    for axis in 0, 1:
        yield Corner(f"quantize (100000, 4), axis {axis}", partial(quantize, narrow, axis=axis), "per tensor",
                     partial(quantize, narrow))
    yield Corner("quantize a transposed 2048²", partial(quantize, square.T), "untransposed", partial(quantize, square))


def _random_shape(rng: np.random.Generator) -> tuple[tuple[int, ...], int, int, int]:
    """Lengths are spread evenly in their logarithms, so that most shapes are thin one way or another."""
    while True:
        batches, m, n, k = (int(2 ** rng.uniform(0, 14)) for _ in range(4))
        batches = batches if rng.random() < 0.3 else 1
        if 2e5 < batches * (m * n * k / 20 + m * k + k * n + 4 * m * n + 500) < 4e6:
            return (batches,) * (batches > 1), m, n, k


def _forms(batch: tuple[int, ...], m: int, n: int, k: int) -> dict[str, Run]:
    a, b = _a(*batch, m, k), _b(*batch, k, n)
    by_columns: Callable[[Array], Array] = lambda x: x.swapaxes(-1, -2).copy().swapaxes(-1, -2)  # noqa: E731
    forms = {
        f"A by {a_order}, B by {b_order}": _product(left, right)
        for (a_order, left), (b_order, right) in itertools.product(
            [("rows", a), ("columns", by_columns(a))], [("rows", b), ("columns", by_columns(b))]
        )
    }
    if not batch:
        forms["out by columns"] = _product(a, b, order="F")
    forms["other signs"] = _product(a.view(np.int8), b.view(np.uint8))
    forms["a zero point and a bias"] = _product(a, b, a_zero_point=7, bias=np.arange(n))
    return forms | {"packed": _product(a, b, True), NUMPY: _floats(a, b)}


def sweep(count: int, seed: int, rounds: int) -> Iterator[tuple[str, str, float, float]]:
    """Each form is held against the one with everything by rows, and that one against NumPy."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        batch, m, n, k = _random_shape(rng)
        shape = f"{m}×{n}×{k}" + (f", {batch[0]} times" if batch else "")
        times = interleave(_forms(batch, m, n, k), rounds, False, 0.001)
        usual = next(iter(times))
        plain = [name for name in times if name not in ("packed", NUMPY)]
        quickest = min(plain, key=lambda name: statistics.median(times[name]))
        slowest = max([*plain, "packed"], key=lambda name: statistics.median(times[name]))
        for name, other in (slowest, quickest), (usual, NUMPY):
            seconds = statistics.median(times[name])
            if seconds > SHORTEST:
                yield f"{shape}: {name}", other, median_ratio(times[name], times[other]), seconds


def _print_row(name: str, other: str, ratio: float, seconds: float) -> None:
    print(f"| {name} | {other} | {ratio:.2f} | {1e6 * seconds:.0f} |", flush=True)


def main() -> None:
    groups = {group.__name__: group for group in (layouts, batches, arguments, quantizing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=groups, default=groups, help="which known kinds")
    parser.add_argument("--sweep", type=int, default=200, help="how many random shapes")
    parser.add_argument("--worst", type=int, default=10, help="how many to print, against each yardstick")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    print(f"{cpu_name()}, {acl_py.current_isa()}, one thread; shapes are M×N×K\n")
    print("| case | against | times slower | µs |\n| --- | --- | --- | --- |")
    with threadpool_limits(1, "blas"):
        for corner in itertools.chain(*(groups[name]() for name in options.only)):
            times = interleave({"run": corner.run, "other": corner.other}, options.rounds, False)
            _print_row(corner.name, corner.other_name, median_ratio(*times.values()), statistics.median(times["run"]))
        found = sorted(sweep(options.sweep, options.seed, options.rounds), key=lambda row: -row[2])
    for is_numpy, limit in (False, 1.5), (True, 1.0):
        rows = [row for row in found if (row[1] == NUMPY) == is_numpy]
        for row in rows[: options.worst]:
            _print_row(*row)
        if rows:
            beyond, median = sum(row[2] > limit for row in rows), statistics.median(row[2] for row in rows)
            print(f"| median of {len(rows)} shapes; {beyond} are beyond {limit} | | {median:.2f} | |")


if __name__ == "__main__":
    main()
