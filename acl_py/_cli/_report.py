"""The benchmark's results as a table or as JSON."""

import json
from itertools import groupby

import numpy as np

import acl_py
from acl_py._cli._bench import Report, Row
from acl_py._cli._contestants import JOBS
from acl_py._config import cpu_name

_HEADINGS = ("MxNxK", "", "threads", "time", "spread", "GOPS", "scaling", "vs NumPy", "error", "")
_ALIGNMENTS = "<<>>>>>>><"
_NOTES = """\
Timed: {job}. Every result was checked.
Medians of interleaved rounds, the middle half of which lie within about the spread. GOPS = {factor}MNK / time.
The error is the norm of the difference from the float64 result, over the norm of that result.
Each row is compared with NumPy {numpy} in float32 on as many threads. Its BLAS is {blas}.
NumPy's way: {in_numpy}."""


def format_json(report: Report) -> str:
    machine = {"acl_py": acl_py.__version__, "numpy": np.__version__, "cpu": cpu_name(), "isa": acl_py.current_isa()}
    results = [row._asdict() | {"shape": row.shape._asdict()} for row in report.rows]
    job = {"blas": report.blas, "op": report.op, "numpy_method": JOBS[report.op].in_numpy}
    return json.dumps(machine | job | {"results": results}, indent=2)


def format_table(report: Report) -> str:
    by_shape = groupby(report.rows, lambda row: row.shape)
    groups: list[list[tuple[str, ...]]] = [[_HEADINGS], *([_cells(row) for row in rows] for _, rows in by_shape)]
    widths = [max(len(cells[column]) for group in groups for cells in group) for column in range(len(_HEADINGS))]
    layout = "  ".join(f"{{:{side}{width or 1}}}" for side, width in zip(_ALIGNMENTS, widths, strict=True))
    blocks = ["\n".join(layout.format(*cells).rstrip() for cells in group) for group in groups]
    title = f"acl_py {acl_py.__version__}, {acl_py.current_isa()} kernels, on {cpu_name()}"
    job = JOBS[report.op]
    notes = _NOTES.format(
        job=job.summary, factor=2 * job.products, numpy=np.__version__, blas=report.blas, in_numpy=job.in_numpy
    )
    doubts = dict.fromkeys(row.doubt for row in report.rows if row.doubt)
    warnings = [f"Warning: a ratio marked ? is unreliable, because {doubt}." for doubt in doubts]
    return "\n\n".join([title, *blocks, "\n".join([notes, *warnings])])


def _cells(row: Row) -> tuple[str, ...]:
    return (
        str(row.shape),
        row.name,
        str(row.threads or "-"),
        _duration(row.seconds),
        f"{row.spread:.0%}",
        f"{row.gops:.1f}",
        "-" if row.scaling is None else f"{row.scaling:.2f}x",
        f"{row.vs_numpy:.2f}x",
        f"{row.error:.1e}" if row.error else "exact",
        "?" if row.doubt else "",
    )


def _duration(seconds: float) -> str:
    size, unit = (1e-6, "us") if seconds < 1e-3 else (1e-3, "ms") if seconds < 1 else (1, "s ")
    return f"{seconds / size:.2f} {unit}"
