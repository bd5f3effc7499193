"""Chooses a product kernel, and how to split K, from the shape and the device."""

from typing import Any, NamedTuple

import numpy as np

from ._devices import is_portable_forced
from ._dispatcher import Dispatcher
from ._operands import BLOCK_DEPTH, PANEL_COLUMNS
from ._programs import Options
from ._views import divide_up

# Up to here, reading B once a row (mostly from cache) beats filling a tile with padding.
_GEMV_ROWS = 4
# A split costs a second launch, which shorter runs than this do not repay.
_MIN_SPLIT_BLOCKS = 4096 // BLOCK_DEPTH


class Method(NamedTuple):
    """A kernel, the instructions it is built on, and the tile that each group of `items` computes."""

    kernel: str
    instructions: str
    rows: int
    columns: int
    items: int
    options: Options = ()

    def tiles(self, m: int, n: int) -> int:
        return divide_up(m, self.rows) * divide_up(n, self.columns)


def _tensor_gemm(rows: int, warps: int) -> Method:
    options = (("TILE_ROWS", rows), ("WARPS", warps))
    return Method("tensor_gemm", "ptx", rows, warps * PANEL_COLUMNS, warps * 32, options)


LARGE_TENSOR_GEMM = _tensor_gemm(rows=128, warps=8)
SMALL_TENSOR_GEMM = _tensor_gemm(rows=32, warps=4)
TILED_GEMM = Method("tiled_gemm", "portable", rows=64, columns=64, items=128)
JOIN_SPLITS = Method("join_splits", "portable", 4, 128, 128, (("TILE_ROWS", 4), ("TILE_COLUMNS", 128)))


def choose_method(dispatcher: Dispatcher, batches: int, m: int, n: int, k: int) -> Method:
    uses_ptx = dispatcher.has_tensor_cores and not is_portable_forced()
    if m <= _GEMV_ROWS:
        items = dispatcher.group_items
        return Method("gemv", "ptx" if uses_ptx else "portable", 1, PANEL_COLUMNS, items, (("ITEMS", items),))
    if not uses_ptx or k == 0:
        return TILED_GEMM
    # Large tiles are about twice as fast, so they win once half the device has one that is half full.
    large = LARGE_TENSOR_GEMM
    groups = batches * large.tiles(m, n) * max(1, k // (BLOCK_DEPTH * _MIN_SPLIT_BLOCKS))
    if 2 * groups >= dispatcher.compute_units and 2 * m > large.rows and 2 * n > large.columns:
        return large
    return SMALL_TENSOR_GEMM


def split_depth(
    dispatcher: Dispatcher, tiles: int, k: int, a_dtype: np.dtype[Any], b_dtype: np.dtype[Any]
) -> tuple[int, int]:
    """Return how many runs to cut K into, and the blocks in each.

    A run's raw sum must fit int32. Beyond that, K is split only to give idle compute units work.
    """
    blocks = max(1, divide_up(k, BLOCK_DEPTH))
    safe_blocks = (2**31 - 1) // (_largest_size(a_dtype) * _largest_size(b_dtype) * BLOCK_DEPTH)
    useful_splits = min(dispatcher.compute_units // tiles, blocks // _MIN_SPLIT_BLOCKS)
    split_blocks = divide_up(blocks, max(divide_up(blocks, safe_blocks), useful_splits))
    return divide_up(blocks, split_blocks), split_blocks


def _largest_size(dtype: np.dtype[Any]) -> int:
    return 128 if dtype.kind == "i" else 255
