"""Make mixed calls from many threads, check every result, and fail if memory grows. Needs glibc."""

import argparse
import contextlib
import ctypes
import os
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import acl_py
from acl_py.functions import GemmInterleaved
from acl_py.kernels import GemmLowpKernel
from acl_py.runtime import MemoryManager, Scheduler, WeightsManager

SHAPES = [(1, 1, 1), (16, 16, 16), (1, 700, 300), (300, 1, 500), (37, 83, 69), (5, 900, 260), (140, 300, 130)]
ROUNDS = 10
WARM_UP_ROUNDS = 3
MOST_GROWTH = 4 << 20  # bytes after the warm-up: a leak of 60 bytes a call exceeds it at the default length


class Case(NamedTuple):
    name: str
    call: Callable[[int], NDArray[Any]]  # takes a thread count
    expected: NDArray[Any]


def cases_of(m: int, n: int, k: int, memory: MemoryManager) -> Iterator[Case]:
    rng = np.random.default_rng([m, n, k])
    a = rng.integers(0, 256, (m, k), np.uint8)
    b = rng.normal(0, 36, (k, n)).clip(-127, 127).astype(np.int8)
    a[:, 0], a[:, -1], b[0] = 0, 255, 127  # so that quantizing their float forms is exact
    exact, packed, weights = a.astype(np.int64) @ b, acl_py.pack(b), WeightsManager()
    x, w = a.astype(np.float32), b.astype(np.float32)
    layer, stage = acl_py.Linear(w.T), acl_py.Requantize(2.0**-10)

    def interleaved(threads: int) -> NDArray[Any]:
        function, c = GemmInterleaved(memory, weights), np.empty((m, n), np.int32)
        function.configure(a, b, c, pretranspose_b=threads % 2 == 1, inner_block_size=64)
        function.run(threads=threads)
        return c

    def scheduled(threads: int) -> NDArray[Any]:
        kernel, c = GemmLowpKernel(), np.empty((m, n), np.int32)
        kernel.configure(a, b, c)
        Scheduler(threads).schedule(kernel, strategy="2d")
        return c

    def refused(threads: int) -> NDArray[Any]:
        out = np.zeros((m, n), np.int32)
        with contextlib.suppress(ValueError):
            acl_py.matmul(a, b, b_zero_point=[128] * n, out=out, threads=threads)
        return out

    yield Case("plain", lambda t: acl_py.matmul(a, b, a_zero_point=9, threads=t), exact - 9 * b.sum(0))
    yield Case("packed", lambda t: acl_py.matmul(a, packed, threads=t), exact)
    yield Case("int64", lambda t: acl_py.matmul(a, acl_py.pack(b, threads=t), dtype=np.int64, threads=t), exact)
    yield Case("pickled", lambda t: acl_py.matmul(a, pickle.loads(pickle.dumps(packed)), threads=t), exact)
    yield Case("staged", lambda t: acl_py.matmul(a, b, stage=stage, threads=t), np.rint(exact / 1024).clip(-128, 127))
    yield Case("gemm", lambda t: acl_py.gemm(x, w, threads=t), exact)
    yield Case("Linear", lambda t: layer(x, threads=t), exact)
    yield Case("quantize", lambda t: acl_py.dequantize(*acl_py.quantize(w, threads=t), threads=t), b)
    yield Case("GemmInterleaved", interleaved, exact)
    yield Case("GemmLowpKernel", scheduled, exact)
    yield Case("refused", refused, np.zeros((m, n)))


def make_calls(cases: list[Case], count: int, seed: int) -> None:
    choices = random.Random(seed)
    for _ in range(count):
        case, threads = choices.choice(cases), choices.randint(1, 4)
        if not np.array_equal(case.call(threads), case.expected):
            sys.exit(f"wrong result: {case.name}, shape {case.expected.shape}, {threads} threads, seed {seed}")


def resident_bytes() -> int:
    ctypes.CDLL(None).malloc_trim(0)  # freed memory that malloc keeps for later is no leak
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--callers", type=int, default=8, help="Python threads")
    options = parser.parse_args()
    if min(options.calls, options.callers) < 1:
        parser.error("--calls and --callers must be 1 or more")

    memory = MemoryManager()
    cases = [case for shape in SHAPES for case in cases_of(*shape, memory)]
    each, sizes = -(-options.calls // (ROUNDS * options.callers)), []
    with ThreadPoolExecutor(options.callers) as pool:
        for done in range(0, ROUNDS * options.callers, options.callers):
            list(pool.map(lambda seed: make_calls(cases, each, seed), range(done, done + options.callers)))
            sizes.append(resident_bytes())
            print(f"{(done + options.callers) * each:9,} calls right, {sizes[-1] / 2**20:6.1f} MiB in use", flush=True)
    growth = sizes[-1] - sizes[WARM_UP_ROUNDS - 1]
    print(f"growth after the warm-up: {growth / 2**20:+.1f} MiB")
    if growth > MOST_GROWTH:
        sys.exit("memory is not flat")


if __name__ == "__main__":
    main()
