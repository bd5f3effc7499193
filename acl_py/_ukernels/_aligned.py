"""Arrays that start on a cache line. A vector that straddles two takes twice as long to load."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE = 64


def aligned(make: Callable[[int, Any], NDArray[Any]], shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Like `make(shape, dtype)`, where `make` is `np.empty` or `np.zeros`."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = make(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def whole_lines_of(floats: int) -> int:
    """That many float32 values, rounded up to whole cache lines."""
    return floats + -floats % (CACHE_LINE // 4)
