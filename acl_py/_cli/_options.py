"""The command's arguments."""

import argparse
import re
from collections.abc import Sequence

import acl_py
from acl_py._cli._contestants import Shape

_DEFAULT_SHAPES = ["16x16x16", "1x4096x4096", "128x768x768", "1024x1024x1024", "2048x2048x2048"]
_COUNT = "0*[1-9][0-9]*"


def _shape(text: str) -> Shape:
    if not re.fullmatch(f"{_COUNT}(x{_COUNT}){{2}}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not three positive sizes, such as 128x768x768")
    return Shape(*map(int, text.split("x")))


def _count(text: str) -> int:
    if not re.fullmatch(_COUNT, text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _counts(text: str) -> list[int]:
    return sorted({_count(part.strip()) for part in text.split(",")})


def parse_options(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="acl-py", description=(acl_py.__doc__ or "").partition("\n")[0])
    parser.add_argument("--version", action="version", version=f"acl_py {acl_py.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show the CPU, instruction sets, caches, threads and OpenCL devices")
    summary = "time uint8 x int8 products beside NumPy's float32, and check every result"
    bench = commands.add_parser("bench", help=summary, description=summary)
    bench.add_argument(
        "shapes",
        nargs="*",
        type=_shape,
        default=[_shape(text) for text in _DEFAULT_SHAPES],
        metavar="MxNxK",
        help=f"A is MxK and B is KxN (default: {' '.join(_DEFAULT_SHAPES)})",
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
    return parser.parse_args(argv)
