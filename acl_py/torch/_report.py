"""What `quantize_` returns."""

from typing import NamedTuple


class Row(NamedTuple):
    name: str
    shape: tuple[int, ...]  # (out, in)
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


class Report(tuple[Row, ...]):
    """A row for each linear layer. It prints as a table."""

    def __repr__(self) -> str:
        table = [("layer", "out x in", "bits", "float columns", "MB", "error", ""), *(row._cells() for row in self)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
        quantized = [row for row in self if row.bits]
        megabytes = sum(row.nbytes for row in quantized) / 1e6
        return "\n".join([*lines, f"{len(quantized)} of {len(self)} layers quantized, in {megabytes:.1f} MB"])
