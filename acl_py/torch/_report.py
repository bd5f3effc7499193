"""What `quantize_` returns."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from torch import Tensor, nn

from acl_py.torch import _survey


class Row(NamedTuple):
    name: str
    shape: tuple[int, ...]  # (out, in), and then a convolution's kernel
    bits: int | None  # None for a layer that stays as it was
    float_columns: tuple[int, ...]
    nbytes: int
    error: float | None  # relative, on the sample
    note: str

    def _cells(self) -> tuple[str, ...]:
        return (
            self.name,
            " x ".join(map(str, self.shape)),
            str(self.bits or "float"),
            " ".join(map(str, self.float_columns)) or "-",
            f"{self.nbytes / 1e6:.2f}",
            "-" if self.error is None else f"{self.error:.2%}",
            self.note,
        )


class _InFloat(NamedTuple):
    """The modules of one class that hold float tensors."""

    kind: str
    names: list[str]
    nbytes: int

    def _cells(self) -> tuple[str, ...]:
        more = f" and {len(self.names) - 1} more" if len(self.names) > 1 else ""
        return self.kind, f"{self.nbytes / 1e6:.2f}", self.names[0] + more


def _in_float(model: nn.Module) -> list[_InFloat]:
    """The largest first. A tensor that modules share counts once."""
    seen: set[Tensor] = set()
    sizes: dict[str, dict[str, int]] = {}
    for name, module in model.named_modules():
        tensors = {tensor for tensor in _survey.own_tensors(module).values() if tensor.is_floating_point()} - seen
        seen |= tensors
        if size := sum(each.numel() * each.element_size() for each in tensors if not nn.parameter.is_lazy(each)):
            sizes.setdefault(type(module).__name__, {})[name or "the model itself"] = size
    kinds = [_InFloat(kind, list(each), sum(each.values())) for kind, each in sizes.items()]
    return sorted(kinds, key=lambda kind: -kind.nbytes)


def _aligned(table: Sequence[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]


class Report(tuple[Row, ...]):
    """A row for each linear layer and each included module. It prints as a table, with all that stays in float."""

    _in_float: Sequence[_InFloat] = ()
    _notes: Sequence[str] = ()

    @classmethod
    def _of(cls, model: nn.Module, rows: Iterable[Row], notes: Sequence[str]) -> "Report":
        report = cls(rows)
        report._in_float, report._notes = _in_float(model), notes
        return report

    def __repr__(self) -> str:
        headings = "layer", "out x in", "bits", "float columns", "MB", "error", ""
        lines = [*_aligned([headings, *(row._cells() for row in self)]), *self._notes, ""]
        quantized = [row for row in self if row.bits]
        quantized_bytes, float_bytes = (sum(each.nbytes for each in part) for part in (quantized, self._in_float))
        summary = f"{len(quantized)} of {len(self)} layers quantized, in {quantized_bytes / 1e6:.1f} MB"
        if float_bytes:
            lines += [*_aligned([("stays in float", "MB", "modules"), *(kind._cells() for kind in self._in_float)]), ""]
            share = float_bytes / (float_bytes + quantized_bytes)
            summary += f"; {float_bytes / 1e6:.1f} MB stay in float, which is {share:.0%} of all bytes"
        return "\n".join([*lines, summary])
