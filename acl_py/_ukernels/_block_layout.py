"""Weights in blocks, to and from the panels that blocks.h describes."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acl_py._ukernels._aligned import CACHE_LINE, aligned

COLS = 32
RUN = 32
_LOW_HALVES = 0x0F0F0F0F


class Layout(NamedTuple):
    """As acl_block_layout."""

    bits: int
    piece: int
    group: int
    float_size: int
    zero_point: int
    has_zeros: bool = False
    has_offsets: bool = False
    has_factors: bool = False


# Some rows of weights. "values" has one uint8 for each weight; "scale", "offset" and "zero" have an item for each
# group, and "scale_factor" and "offset_factor" for each piece. Those that the layout lacks are absent.
Parts = dict[str, NDArray[Any]]


def _group_type(layout: Layout) -> np.dtype[Any]:
    def present(*parts: tuple[str, str, bool]) -> list[Any]:
        return [(name, dtype, COLS) for name, dtype, is_there in parts if is_there]

    real, has_factors = f"f{layout.float_size}", layout.has_factors
    piece = present(("scale_factor", "i1", has_factors), ("offset_factor", "i1", has_factors and layout.has_offsets))
    piece.append(("values", "u4", (layout.piece // (8 if layout.bits == 4 else 4), COLS)))
    group = present(("scale", real, True), ("offset", real, layout.has_offsets), ("zero", "i1", layout.has_zeros))
    return np.dtype([*group, ("pieces", piece, (layout.group // layout.piece,))])


class Panels:
    """`rows` outputs by `inputs`, which `depth` rounds up to whole groups. `data` holds a panel in each row."""

    def __init__(self, layout: Layout, rows: int, inputs: int) -> None:
        group, count, depth = _group_type(layout), -(-rows // COLS), -(-inputs // layout.group) * layout.group
        size = depth // layout.group * group.itemsize
        # Panels are read side by side, so they should start in different cache sets.
        lines = -(-size // CACHE_LINE)
        stride = CACHE_LINE * (lines + (lines % 16 == 0))
        self.layout, self.depth = layout, depth
        self.data = aligned(np.zeros, (count, stride), np.uint8)
        groups = self.data[:, :size].view(group)
        fields = {name: owner[name] for owner in (groups, groups["pieces"]) for name in owner.dtype.names or ()}
        self._views = {name: np.moveaxis(field, -1, 1) for name, field in fields.items() if name != "pieces"}

    def write(self, first_row: int, parts: Parts) -> None:
        """`first_row` starts a panel."""
        words = np.ascontiguousarray(parts["values"]).view(np.uint32)
        if self.layout.bits == 4:
            pairs = words.view(np.uint64)  # NumPy is far quicker on whole rows than on every other word
            words = (pairs | pairs >> np.uint64(28)).view(np.uint32)[:, ::2]
        first, (whole, rest) = first_row // COLS, divmod(len(words), COLS)
        for name, view in self._views.items():
            part, row = words if name == "values" else parts[name], view.shape[2:]
            view[first : first + whole] = part[: whole * COLS].reshape(whole, COLS, *row)
            if rest:
                view[first + whole, :rest] = part[whole * COLS :].reshape(rest, *row)

    def read(self, rows: NDArray[np.intp]) -> Parts:
        where, parts = divmod(rows, COLS), {}
        for name, view in self._views.items():
            parts[name] = np.ascontiguousarray(view[where]).reshape(len(rows), math.prod(view.shape[2:]))
        words = parts["values"]
        if self.layout.bits == 4:
            words = np.stack([words & _LOW_HALVES, words >> 4 & _LOW_HALVES], axis=-1)
        return parts | {"values": words.view(np.uint8).reshape(len(rows), self.depth)}
