"""The jobs of scaling.py. Each is made at a given number of multiply-adds, so no plan can be tuned to their shapes.

A job returns a label and a call. The call takes `threads`, and returns a tuple of arrays.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import acl_py

Made = tuple[str, Callable[..., tuple[NDArray[Any], ...]]]
Job = Callable[[float], Made]

rng = np.random.default_rng(0)


def random_bytes(*shape: int, dtype: type[np.integer[Any]] = np.int8) -> NDArray[Any]:
    return np.frombuffer(bytearray(rng.bytes(int(np.prod(shape)))), dtype).reshape(shape)


def side(work: float, dimensions: int) -> int:
    return max(int(work ** (1 / dimensions)), 1)


def writing_in_turn(run: Callable[..., Any], shape: tuple[int, ...], dtype: Any) -> Callable[..., tuple[NDArray[Any]]]:
    """One thread and many have a result each. A new array for each call would time the system's page faults."""
    results = {is_alone: np.ones(shape, dtype) for is_alone in (False, True)}
    return lambda threads: (run(out=results[threads == 1], threads=threads),)


def product(m: int, n: int, k: int, *, packed: bool = False, batches: tuple[int, ...] = ()) -> Made:
    a, b = random_bytes(*batches, m, k, dtype=np.uint8), random_bytes(*batches, k, n)
    run = partial(acl_py.matmul, a, acl_py.pack(b) if packed else b)
    dtype = np.int32 if k < 1 << 16 else np.int64
    return "×".join(map(str, (*batches, m, n, k))), writing_in_turn(run, (*batches, m, n), dtype)


def dot(work: float) -> Made:
    a, b = random_bytes(1, int(work)), random_bytes(int(work), 1)
    return f"1×1×{int(work)}", writing_in_turn(partial(acl_py.matmul, a, b), (1, 1), np.int64)


def symmetric(work: float) -> Made:
    n = side(2 * work, 3)
    x = random_bytes(n, n)
    return f"{n}×{n}×{n}", writing_in_turn(partial(acl_py.matmul, x, x.T), (n, n), np.int32)


def layer(rows: int | None, work: float, **options: Any) -> Made:
    """A square layer. If the rows are not given, they are an eighth of its width."""
    width = max(side(work / rows, 2) if rows else side(8 * work, 3), 64) // 64 * 64
    rows = rows or max(int(work / width**2), 1)
    # A bell-shaped matrix of this size would take far longer to draw than to multiply.
    weight = np.resize(rng.standard_normal(1_000_003, np.float32), (width, width))
    run = partial(acl_py.Linear(weight, **options), rng.standard_normal((rows, width), np.float32))
    return f"{rows}×{width}×{width}", writing_in_turn(run, (rows, width), np.float32)


def search(queries: int, work: float) -> Made:
    depth = 384
    vectors = max(int(work / queries / depth), 10)
    return f"{queries}×{vectors}×{depth}", partial(
        acl_py.topk, random_bytes(queries, depth), random_bytes(vectors, depth), 10, metric="cosine"
    )


def convolution(channels: int, groups: int, work: float) -> Made:
    """One square image through a 3 × 3 kernel, from bytes to bytes."""
    length = side(work / (9 * channels * channels // groups), 2)
    x = random_bytes(1, length, length, channels, dtype=np.uint8)
    filters = acl_py.pack_filters(random_bytes(channels, 3, 3, channels // groups), groups=groups)
    run = partial(acl_py.conv, x, filters, padding=1, stage=acl_py.Requantize(1e-3))
    return f"{length}²×{channels}", writing_in_turn(run, x.shape, np.int8)


def convolution_layer(work: float) -> Made:
    channels, images = 128, 4
    length = side(work / (9 * images * channels**2), 2)
    x = rng.standard_normal((images, length, length, channels), np.float32)
    run = partial(acl_py.Conv(rng.standard_normal((channels, 3, 3, channels)), padding=1, rotate=64), x)
    return f"{images}×{length}²×{channels}", writing_in_turn(run, x.shape, np.float32)


JOBS: dict[str, Job] = {
    "packed": lambda work: product(*[side(work, 3)] * 3, packed=True),
    "plain": lambda work: product(*[side(work, 3)] * 3),
    "plain-tall": lambda work: product(max(int(work / 384**2), 1), 384, 384),
    "plain-wide": lambda work: product(48, side(work / 48, 2), side(work / 48, 2)),
    "symmetric": symmetric,
    "batched": lambda work: product(*[side(work / 20, 3)] * 3, batches=(20,)),
    "deep": lambda work: product(64, 64, int(work / 64**2)),
    "dot": dot,
    "linear": partial(layer, None),
    "linear-rotated": partial(layer, None, rotate=64, float_columns=[1, 2, 3, 4], activation="gelu"),
    "linear-4-bit": partial(layer, None, bits=4),
    "linear-16-rows": partial(layer, 16),
    "conv": partial(convolution, 256, 1),
    "conv-depthwise": lambda work: convolution(144, 144, work / 4),  # Each multiply-add takes longer than in a tile.
    "conv-layer": convolution_layer,
    "topk": partial(search, 100),
    "topk-one": partial(search, 1),
}
