"""The comparison's tables and chart."""

import statistics
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple


class Kind(NamedTuple):
    title: str
    counts_wrong_peers: bool


KINDS = {
    "uniform": Kind("full range, exact peers", False),
    "narrow": Kind("weights within ±64, any peer", True),
    "bell": Kind("bell-shaped ±127, any peer", True),
    "plain": Kind("plain B, exact peers", False),
    "float32": Kind("float32, OpenBLAS", True),
}


@dataclass
class Result:
    kind: str
    shape: str
    threads: int
    peer: str  # the fastest that counts
    ratios: dict[str, float]  # its time over each of our variants'
    gops: dict[str, float]
    wrong: list[str]
    ceiling_share: float | None

    @property
    def ratio(self) -> float:
        return min(self.ratios.values())

    @property
    def our_gops(self) -> float:
        return self.gops[min(self.ratios, key=self.ratios.__getitem__)]

    def __str__(self) -> str:
        ratios = " ".join(f"{ratio:.2f}" for ratio in self.ratios.values())
        ceiling = "" if self.ceiling_share is None else f", {self.ceiling_share:.0%} of the ceiling"
        verdict = " (wrong)" if self.peer in self.wrong else ""
        return (
            f"{self.threads}t {self.kind:8}{self.shape:>15} {self.our_gops:4.0f} GOPS{ceiling}; {ratios} times "
            f"{self.peer}{verdict}"
        )


def _columns(results: list[Result], threads: int) -> dict[str, list[Result]]:
    columns = {kind: [one for one in results if (one.kind, one.threads) == (kind, threads)] for kind in KINDS}
    return {KINDS[kind].title: column for kind, column in columns.items() if column}


def format_tables(results: list[Result]) -> str:
    """One small table, and who was wrong. Each shape's own figures are in the chart and the JSON."""
    rows = [["B, and the peers that count", "threads", "geometric mean", "worst", "worst shape, against"], ["---"] * 5]
    groups = {title: [one for one in results if one.kind == kind] for kind, (title, _) in KINDS.items()}
    usual = [replace(one, ratios={"u8×s8": one.ratios["u8×s8"]}) for one in results if one.kind == "uniform"]
    for title, group in ({"full range, u8×s8 alone": usual} | groups).items():
        for threads in sorted({result.threads for result in results}):
            if column := [one for one in group if one.threads == threads]:
                mean = statistics.geometric_mean(one.ratio for one in column)
                worst = min(column, key=lambda one: one.ratio)
                against = f"{worst.shape.replace('x', '×')}, {worst.peer}{' (wrong)' * (worst.peer in worst.wrong)}"
                rows.append([title, str(threads), f"{mean:.2f}", f"{worst.ratio:.2f}", against])
    lines = [*(f"| {' | '.join(row)} |" for row in rows), ""]
    for kind, (title, _) in KINDS.items():
        if wrong := sorted({name for result in results if result.kind == kind for name in result.wrong}):
            lines.append(f"- Wrong results ({title.partition(',')[0]}): {', '.join(wrong)}.")
    return "\n".join(lines)


def draw_chart(results: list[Result], title: str, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    counts = sorted({result.threads for result in results})
    panels = list(_columns(results, counts[0]))
    figure = Figure(figsize=(1.5 + 2.4 * len(panels), 4.6), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels, strict=True):
        for index, threads in enumerate(counts):
            column = _columns(results, threads)[panel]
            places = [row + (index + 0.5) * 0.8 / len(counts) - 0.4 for row in range(len(column))]
            label = f"{threads} thread{'s' * (threads > 1)}"
            axes.barh(places, [one.ratio - 1 for one in column], 0.8 / len(counts), left=1, label=label)
        axes.set_yticks(range(len(column)), [one.shape.replace("x", "×") for one in column])
        axes.set_xscale("log", base=2)
        axes.set_xticks([0.5, 1, 1.5, 2, 3, 4], ["0.5", "1", "1.5", "2", "3", "4"])
        axes.set(xlim=(0.5, 4), ylim=(len(column) - 0.5, -0.5))
        axes.set_title(panel, fontsize=10)
        axes.axvline(1, color="black", linewidth=0.8)
    axes.legend(loc="lower right", fontsize=8)
    peers = sorted({name.split()[0].rstrip(",") for one in results for name in one.gops if name not in one.ratios})
    names = ", ".join(peers).replace("ONNX", "ONNX Runtime")
    figure.suptitle(f"Speed of acl_py over the fastest of {names}\n{title}", fontsize=11)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
