"""Check and time this CPU's matrix unit beside the vector kernels that would run without it.

For Intel AMX, run it as it is. For Arm SME, put ACL_PY_ISA=sme before it. Its output is all that a report needs.
"""

import argparse
import functools
import statistics
import sys

import numpy as np
from interleave import interleave, median_ratio
from numpy.typing import NDArray

import acl_py
from acl_py._engine._matrix_unit import describe_unit, start_over, try_unit
from acl_py._inspect import explain, select_isa

SHAPES = "4x4096x4096,8x4096x4096,16x768x768,64x64x64,128x768x768,384x768x3072,3136x64x576,3136x256x32,2048x2048x2048"


def packed_for(isa: str, b: NDArray[np.int8]) -> acl_py.PackedMatrix:
    """A packed matrix keeps its ISA, so the two can take turns in one process."""
    before = acl_py.current_isa()
    select_isa(isa)
    packed = acl_py.pack(b)
    select_isa(before)
    return packed


def measure(shape: str, threads: int, rounds: int) -> list[str]:
    unit, vectors = acl_py.available_isas()[:2]
    m, n, k = map(int, shape.split("x"))
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 256, (m, k), np.uint8), rng.integers(-128, 128, (k, n), np.int8)
    expected, out = a.astype(np.float64) @ b.astype(np.float64), np.empty((m, n), np.int32)
    runs = {
        isa: functools.partial(acl_py.matmul, a, packed_for(isa, b), out=out, threads=threads)
        for isa in (unit, vectors)
    }
    start_over()
    chosen = explain(runs[unit]).method
    start_over(is_forced=True)
    for isa, run in runs.items():
        out[...] = 0
        if not np.array_equal(run(), expected):
            sys.exit(f"{isa} gives a wrong result for {shape}")
    times = interleave(runs, rounds, threads > 1)
    gops = [f"{2e-9 * m * n * k / statistics.median(times[isa]):.0f}" for isa in runs]
    return [shape, str(threads), *gops, f"{median_ratio(times[vectors], times[unit]):.2f}", chosen]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shapes", default=SHAPES, help="each as MxNxK, with commas between them")
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, 2, acl_py.get_num_threads()}))
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    try_unit()
    acl_py.show_config()
    start_over(is_forced=True)
    try_unit()
    if not any("is forced" in line for line in describe_unit()):
        sys.exit("No matrix unit can be used here; the lines above say why.")
    unit, vectors = acl_py.available_isas()[:2]
    print(f"\n| M×N×K | threads | {unit}, GOPS | {vectors}, GOPS | ratio | unforced, acl_py takes |\n{'| --- ' * 6}|")
    for threads in options.threads:
        for shape in options.shapes.split(","):
            print("|", " | ".join(measure(shape, threads, options.rounds)), "|", flush=True)


if __name__ == "__main__":
    main()
