"""The `acl-py` command."""

import sys
from collections.abc import Sequence

from acl_py._cli._bench import run_benchmark
from acl_py._cli._info import show_info
from acl_py._cli._options import parse_options
from acl_py._cli._report import format_json, format_table


def main(argv: Sequence[str] | None = None) -> int:
    options = parse_options(argv)
    try:
        if options.command == "info":
            show_info()
        else:
            report = run_benchmark(options.op, options.shapes, options.threads, options.device, options.rounds)
            print(format_json(report) if options.json else format_table(report))
    except (ImportError, MemoryError, OverflowError, RuntimeError, ValueError) as error:
        print(f"acl-py: error: {str(error) or type(error).__name__}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
