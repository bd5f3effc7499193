"""The command's arguments."""

import argparse
import re
import sys
from collections.abc import Sequence

import acl_py
from acl_py._cli._contestants import JOBS, Shape
from acl_py.runtime._threads import read_threads

_COUNT = "0*[1-9][0-9]*"


def _shape(text: str) -> Shape:
    if not re.fullmatch(f"{_COUNT}(x{_COUNT}){{2}}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not three positive sizes, such as 128x768x768")
    m, n, k = map(int, text.split("x"))
    if 8 * max(m * n, m * k, n * k) > sys.maxsize:
        raise argparse.ArgumentTypeError(f"{text!r} has a matrix that is larger than any array can be")
    return Shape(m, n, k)


def _count(text: str) -> int:
    if not re.fullmatch(_COUNT, text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _counts(text: str) -> list[int]:
    counts = sorted({_count(part.strip()) for part in text.split(",")})
    try:
        read_threads(counts[-1])
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return counts


def parse_options(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="acl-py", description=(acl_py.__doc__ or "").partition("\n")[0])
    parser.add_argument("--version", action="version", version=f"acl_py {acl_py.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show the CPU, instruction sets, caches, threads and OpenCL devices")
    summary = "time acl_py beside NumPy's float32 on as many threads, and check every result"
    bench = commands.add_parser("bench", help=summary, description=summary)
    bench.add_argument(
        "shapes",
        nargs="*",
        type=_shape,
        metavar="MxNxK",
        help=f"A is MxK and B is KxN (default: a few that suit --op; for matmul {JOBS['matmul'].shapes})",
    )
    bench.add_argument(
        "--op",
        choices=JOBS,
        default="matmul",
        help="; ".join(f"{name}: {job.summary}" for name, job in JOBS.items()) + " (default: matmul)",
    )
    bench.add_argument(
        "--threads",
        type=_counts,
        default=sorted({1, acl_py.get_num_threads()}),
        metavar="1,2,4",
        help="the thread counts to time (default: one and all)",
    )
    bench.add_argument("--device", choices=["cpu", "opencl"], default="cpu", help="opencl adds the default device")
    bench.add_argument("--rounds", type=_count, default=7, help="turns that each contestant gets (default: 7)")
    bench.add_argument("--json", action="store_true", help="print JSON in place of the table")
    options = parser.parse_args(argv)
    if options.command == "bench":
        options.shapes = options.shapes or [_shape(text) for text in JOBS[options.op].shapes.split()]
        if options.device != "cpu" and options.op != "matmul":
            bench.error(f"--device {options.device} runs only --op matmul")
        for shape in options.shapes:
            if JOBS[options.op].is_square and shape.m != shape.n:
                bench.error(f"--op {options.op} has a square result, so its shapes are MxMxK, not {shape}")
    return options
