"""The benchmark's results as a table or as JSON."""

import json
from collections.abc import Sequence
from itertools import groupby

import numpy as np

import acl_py
from acl_py._cli._bench import Row
from acl_py._config import cpu_name

_HEADINGS = ("MxNxK", "", "threads", "time", "GOPS", "scaling", "vs NumPy")
_ALIGNMENTS = "<<>>>>>"
_NOTES = """\
uint8 x int8 to int32 on uniform full-range data; every result checked. Medians of interleaved rounds.
GOPS = 2MNK / time. NumPy runs on as many threads as its BLAS chooses, and rounds."""


def format_json(rows: Sequence[Row]) -> str:
    machine = {"acl_py": acl_py.__version__, "numpy": np.__version__, "cpu": cpu_name(), "isa": acl_py.current_isa()}
    return json.dumps(machine | {"results": [row._asdict() | {"shape": row.shape._asdict()} for row in rows]}, indent=2)


def format_table(rows: Sequence[Row]) -> str:
    groups = [[_HEADINGS]] + [[_cells(row) for row in group] for _, group in groupby(rows, lambda row: row.shape)]
    widths = [max(len(cells[column]) for group in groups for cells in group) for column in range(len(_HEADINGS))]
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip(_ALIGNMENTS, widths, strict=True))
    blocks = ["\n".join(layout.format(*cells) for cells in group) for group in groups]
    title = f"acl_py {acl_py.__version__}, {acl_py.current_isa()} kernels, on {cpu_name()}"
    return "\n\n".join([title, *blocks, _NOTES])


def _cells(row: Row) -> tuple[str, str, str, str, str, str, str]:
    scaling = "-" if row.scaling is None else f"{row.scaling:.2f}x"
    threads = str(row.threads or "-")
    return str(row.shape), row.name, threads, _duration(row.seconds), f"{row.gops:.1f}", scaling, f"{row.vs_numpy:.2f}x"


def _duration(seconds: float) -> str:
    size, unit = (1e-6, "us") if seconds < 1e-3 else (1e-3, "ms") if seconds < 1 else (1, "s ")
    return f"{seconds / size:.2f} {unit}"
