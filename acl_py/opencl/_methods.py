"""Chooses a product kernel, and how to split K, from the shape and the device."""

import math
from typing import Any, NamedTuple

import numpy as np

from ._devices import Instructions
from ._operands import BLOCK_DEPTH, PANEL_COLUMNS
from ._plans import Constants, Planner, Slot
from ._programs import KernelSource, Options
from ._views import Shape, View, divide_up

# Up to here, reading B once a row (mostly from cache) beats filling a tile with padding.
_GEMV_ROWS = 4
# A split costs a second launch, which shorter runs than this do not repay.
_MIN_SPLIT_BLOCKS = 4096 // BLOCK_DEPTH
# What each kernel needs besides its sink and its instructions.
_KERNEL_FILES = {"tensor_gemm": ("lane_sums",), "hopper_gemm": ("lane_sums", "hopper")}
_INSTRUCTION_FILES = {
    Instructions.PORTABLE: "portable",
    Instructions.DOT: "portable",
    Instructions.PTX: "ptx",
    Instructions.HOPPER: "ptx",
}
# Hopper's kernel writes two tensor maps of 128 bytes for each work group.
_TENSOR_MAP_BYTES = 256


class Method(NamedTuple):
    """A kernel, the instructions it is built on, and the tile that each group of `items` computes."""

    kernel: str
    instructions: Instructions
    rows: int
    columns: int
    items: int
    options: Options = ()
    # If not 0, each compute unit gets this many groups, which take the tiles in turn.
    resident_groups: int = 0
    # Whether it can sum A's rows as it reads them, which saves a launch.
    can_sum_rows: bool = False

    def tiles(self, m: int, n: int) -> int:
        return divide_up(m, self.rows) * divide_up(n, self.columns)

    def with_items(self, items: int) -> "Method":
        """A smaller work group takes fewer rows."""
        return self._replace(rows=divide_up(self.rows * items, self.items), items=items)

    def source(self, sink: tuple[str, ...], options: Options) -> KernelSource:
        """`sink` names the files that say where the sums go."""
        shared = ("packed_layout", "product", "panels", *sink, _INSTRUCTION_FILES[self.instructions])
        files = (*shared, *_KERNEL_FILES.get(self.kernel, ()), self.kernel)
        return KernelSource(self.kernel, files, (*options, *self.options), self.items, self.instructions)

    def plan_launch(
        self, planner: Planner, source: KernelSource, shape: Shape, slots: list[Slot], constants: Constants = ()
    ) -> None:
        """Launch it over a result of shape (layers, M, N), where a layer is one split of one batch."""
        layers, m, n = shape
        kernel = planner.compile(source)
        groups = layers * self.with_items(kernel.items).tiles(m, n)
        if self.resident_groups:
            groups = min(groups, self.resident_groups * planner.dispatcher.compute_units)
            slots = [planner.add(planner.dispatcher.scratch(groups * _TENSOR_MAP_BYTES)), *slots]
        planner.launch(kernel, groups, slots, constants)


def sign_options(a_dtype: np.dtype[Any], b_dtype: np.dtype[Any]) -> Options:
    return ("A_SIGNED", int(a_dtype.kind == "i")), ("B_SIGNED", int(b_dtype.kind == "i"))


def _tensor_gemm(rows: int, warps: int) -> Method:
    return Method("tensor_gemm", Instructions.PTX, rows, warps * PANEL_COLUMNS, warps * 32, (("TILE_ROWS", rows),))


def _hopper_gemm(rows: int, columns: int, stages: int, resident_groups: int) -> Method:
    options = (("TILE_ROWS", rows), ("TILE_COLUMNS", columns), ("STAGES", stages))
    # One warp starts the copies, but only a whole team of 128 items can give up its registers to two others.
    is_one_team = columns == 128
    items = columns + (32 if is_one_team else 128)
    return Method("hopper_gemm", Instructions.HOPPER, rows, columns, items, options, resident_groups, is_one_team)


_LARGE_TENSOR_GEMM = _tensor_gemm(rows=128, warps=8)
_SMALL_TENSOR_GEMM = _tensor_gemm(rows=32, warps=4)
_HOPPER_GEMMS = (
    _hopper_gemm(128, 256, stages=4, resident_groups=1),
    _hopper_gemm(128, 128, stages=6, resident_groups=1),
    _hopper_gemm(64, 128, stages=4, resident_groups=2),
    _hopper_gemm(32, 128, stages=5, resident_groups=2),
)
JOIN_SPLITS = Method("join_splits", Instructions.PORTABLE, rows=4, columns=128, items=128)


def choose_method(instructions: Instructions, compute_units: int, a: View, out_shape: Shape) -> Method:
    *batch_shape, m, n = out_shape
    batches, k = math.prod(batch_shape), a.shape[-1]
    if m <= _GEMV_ROWS:
        words = Instructions.PTX if instructions is Instructions.HOPPER else instructions
        return Method("gemv", words, rows=1, columns=PANEL_COLUMNS, items=256, can_sum_rows=True)
    if k == 0:
        instructions = Instructions.PORTABLE
    if instructions in (Instructions.PORTABLE, Instructions.DOT):
        return Method("tiled_gemm", instructions, rows=64, columns=64, items=128)
    most_splits = max(1, k // (BLOCK_DEPTH * _MIN_SPLIT_BLOCKS))
    if instructions is Instructions.HOPPER and _fits_tensor_map(a):

        def load(method: Method) -> float:
            """The lines that the busiest compute unit copies to local memory, which sets the pace."""
            tiles = batches * method.tiles(m, n)
            splits = max(1, min(compute_units // tiles, most_splits))
            return divide_up(tiles, compute_units) * (method.rows + method.columns) / splits

        return min(_HOPPER_GEMMS, key=load)
    # Large tiles are about twice as fast, so they win once half the device has one that is half full.
    large = _LARGE_TENSOR_GEMM
    if 2 * batches * large.tiles(m, n) * most_splits >= compute_units and 2 * m > large.rows and 2 * n > large.columns:
        return large
    return _SMALL_TENSOR_GEMM


def choose_search_method(instructions: Instructions, compute_units: int, queries: View, vectors: int) -> Method:
    """The GEMV reads the corpus once for each query. The small tiles of mma.sync read it once, and as quickly."""
    rows, depth = queries.shape
    if rows <= _GEMV_ROWS and depth > 0 and instructions in (Instructions.PTX, Instructions.HOPPER):
        return _SMALL_TENSOR_GEMM
    return choose_method(instructions, compute_units, queries, (rows, vectors))


def _fits_tensor_map(a: View) -> bool:
    """Its coordinates are int32, and those of the matrices count 16 bytes."""
    span = sum((size - 1) * step for size, step in zip(a.shape, a.steps, strict=True))
    return max(*a.shape[-2:], span // 16) < 2**31 - 256


def split_depth(
    compute_units: int, tiles: int, k: int, a_dtype: np.dtype[Any], b_dtype: np.dtype[Any]
) -> tuple[int, int]:
    """Return how many runs to cut K into, and the even number of blocks in each.

    A run's raw sum must fit int32. Beyond that, K is split only to give idle compute units work.
    """
    pairs = max(1, divide_up(k, 2 * BLOCK_DEPTH))
    safe_pairs = (2**31 - 1) // (_largest_size(a_dtype) * _largest_size(b_dtype) * 2 * BLOCK_DEPTH)
    useful_splits = min(compute_units // tiles, 2 * pairs // _MIN_SPLIT_BLOCKS)
    split_pairs = divide_up(pairs, max(divide_up(pairs, safe_pairs), useful_splits))
    return divide_up(pairs, split_pairs), 2 * split_pairs


def _largest_size(dtype: np.dtype[Any]) -> int:
    return 128 if dtype.kind == "i" else 255
