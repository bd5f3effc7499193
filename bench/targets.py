"""Costs that the comparison with peers does not show: stages, Linear, scaling, batches, symmetry and memory."""

import argparse
import resource
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from interleave import Run, interleave, median_ratio
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import acl_py
from acl_py._config import cpu_name

Array = NDArray[Any]
Rows = Iterator[tuple[str, str]]
_rng = np.random.default_rng(0)


def _operands(m: int, n: int, k: int) -> tuple[Array, Array]:
    return _rng.integers(0, 256, (m, k), np.uint8), _rng.integers(-128, 128, (k, n), np.int8)


def _check(result: Array, a: Array, b: Array, finish: Callable[[Array], Array] = np.asarray, error: float = 0) -> None:
    """Compares a sample of rows, the first and the last among them."""
    rows = np.linspace(0, len(a) - 1, 8).astype(int)
    expected = finish(a[rows].astype(np.float64) @ b.astype(np.float64))
    if np.abs(result[rows] - expected).max() > error:
        sys.exit(f"wrong result for {a.shape} @ {b.shape}")


def _product(a: Array, b: Array, threads: int, packed: bool = True) -> Run:
    operand = acl_py.pack(b) if packed else b
    out = acl_py.matmul(a, operand, threads=threads)
    _check(out, a, b)
    return partial(acl_py.matmul, a, operand, out=out, threads=threads)


def _ratio(top: Run, bottom: Run, rounds: int = 31, threaded: bool = False) -> float:
    times = interleave({"top": top, "bottom": bottom}, rounds, threaded)
    return median_ratio(times["top"], times["bottom"])


def stages() -> Rows:
    a, b = _operands(128, 768, 768)
    packed, scale = acl_py.pack(b), _rng.uniform(1e-4, 2e-4, 768)
    plain = partial(acl_py.matmul, a, packed, threads=1)
    for rounding in "onnx", "gemmlowp", "ruy":
        staged = partial(plain, stage=acl_py.Requantize(scale, rounding=rounding))
        _check(staged(), a, b, lambda x: np.clip(x * scale, -128, 127), 1)
        yield f"Requantize ({rounding}) over int32, time at 128×768×768", f"{_ratio(staged, plain):.3f}"
    staged = partial(plain, stage=acl_py.Dequantize(np.ones(128), scale, bias=scale, activation="relu"))
    _check(staged(), a, b, lambda x: np.maximum((x + 1) * scale, 0), 1e-3)
    yield "Dequantize over int32, time at 128×768×768", f"{_ratio(staged, plain):.3f}"


def linear() -> Rows:
    for m, n, k in (128, 768, 768), (1, 4096, 4096):
        x, weight = _rng.standard_normal((m, k), np.float32), _rng.standard_normal((n, k), np.float32)
        layer = partial(acl_py.Linear(weight, np.zeros(n)), x, threads=1)
        _check(layer(), x, weight.T, error=0.1 * k**0.5)
        bare = _product(acl_py.quantize(x, np.uint8, axis=0)[0], acl_py.quantize(weight, axis=0)[0].T, 1)
        yield f"Linear over its bare product, time at {m}×{n}×{k}", f"{_ratio(layer, bare):.2f}"


def scaling() -> Rows:
    a, b = _operands(1024, 1024, 1024)
    one, two = _product(a, b, 1), _product(a, b, 2)
    yield "two threads over one, speed at 1024³", f"{_ratio(one, two, 31, True):.2f}"
    for threads, packed in (1, one), (2, two):
        ratio = _ratio(packed, _product(a, b, threads, packed=False), 31, True)
        yield f"plain B over packed B, speed at 1024³ on {threads}", f"{ratio:.2f}"
    many = _ratio(_product(*_operands(4096, 4096, 4096), 1), lambda: [one() for _ in range(16)], 5)
    yield "4096³ over 1024³, time per operation", f"{many / 4:.2f}"


def threshold() -> Rows:
    ratios = {}
    shapes = [(size,) * 3 for size in (16, 64, 96, 112, 128, 160, 256)]
    for m, n, k in [*shapes, (1, 512, 512), (1, 768, 768), (1, 1024, 1024), (1, 4096, 4096), (3136, 64, 576)]:
        a, b = _operands(m, n, k)
        for packed in True, False:
            name = f"{m}×{n}×{k}, {'packed' if packed else 'plain'}"
            ratios[name] = _ratio(_product(a, b, 2, packed), _product(a, b, 1, packed), 7)
    worst = max(ratios, key=ratios.__getitem__)
    yield f"two threads over one, worst time of {len(ratios)} small cases", f"{ratios[worst]:.2f} ({worst})"


def batches() -> Rows:
    a, b = (operand.reshape(10000, 16, 16) for operand in _operands(10000, 10000, 256))
    out = acl_py.matmul(a, b)
    if not np.array_equal(out, a.astype(np.int32) @ b):
        sys.exit("wrong batched result")
    runs = {str(threads): partial(acl_py.matmul, a, b, out=out, threads=threads) for threads in (1, 2)}
    times = [f"{1e3 * statistics.median(one):.1f}" for one in interleave(runs, 15, True).values()]
    yield "10,000 batched 16³ products on 1 and 2 threads", f"{' and '.join(times)} ms"


def symmetry() -> Rows:
    genotypes = _rng.integers(0, 3, (3000, 50_000), np.uint8)
    square, floats = genotypes[:1000, :1000].copy(), _rng.standard_normal((1000, 1000), np.float32)
    cases: list[tuple[str, Callable[..., Array], Array, int]] = [
        ("matmul(x, x.T) of 3,000 × 50,000 genotypes", acl_py.matmul, genotypes, 3),
        ("matmul(x, x.T) of 1000²", acl_py.matmul, square, 21),
        ("matmul(x.T, x) of 1000²", acl_py.matmul, square.T, 21),
        ("gemm(x, x.T) of 1000²", acl_py.gemm, floats, 21),
    ]
    for name, product, x, rounds in cases:
        out = product(x, x.T)
        _check(out[:, ::20], x, x[::20].T, error=1e-2)
        general, symmetric = (partial(product, x, other.T, out=out, threads=1) for other in (x.copy("K"), x))
        yield f"{name}, speed over a general product", f"{_ratio(general, symmetric, rounds):.2f}"
    piece, total = genotypes[:, :500], np.zeros((3000, 3000), np.int32)
    add = partial(acl_py.matmul, piece, piece.T, out=total, threads=1)
    _check(add(accumulate="checked"), piece, piece.T)
    ratio = _ratio(partial(add, accumulate="checked"), partial(add, accumulate=True), 15)
    yield 'accumulate="checked" over True, time for 500 columns of those genotypes', f"{ratio:.2f}"


def _print_scratch() -> None:
    a, b = _operands(8192, 8192, 8192)
    out = np.ones((8192, 8192), np.int32)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    acl_py.matmul(a, b, out=out, threads=2)
    print(f"{(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024:.1f} MiB")
    _check(out, a, b)


def memory() -> Rows:
    """In a new process, whose peak is so far just the operands and the result."""
    peak = subprocess.check_output([sys.executable, __file__, "--scratch"], text=True)
    yield "peak memory beyond operands and result, 8192³ on 2 threads", peak.strip()


def main() -> None:
    # Memory comes first, since a child inherits its parent's peak.
    groups = {group.__name__: group for group in (memory, stages, linear, scaling, threshold, batches, symmetry)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=groups, default=groups)
    parser.add_argument("--scratch", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.scratch:
        return _print_scratch()
    print(f"| {cpu_name()}, {acl_py.current_isa()} | measured |\n| --- | --- |")
    with threadpool_limits(1, "blas"):
        for name, group in groups.items():
            for row in group() if name in options.only else ():
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
