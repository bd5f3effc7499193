"""The two reshaped layouts that the reduction kernels read. The GEMM's own layouts are private."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from acl_py._bind._arrays import read_operand
from acl_py._bind._checks import A_INTERLEAVE, B_INTERLEAVE
from acl_py._bind._slabs import copy_into


def _matrix(name: str, value: object) -> NDArray[Any]:
    array = read_operand(name, value)
    if array.dtype.kind not in "iuf" or array.itemsize > 4:
        raise TypeError(f"{name} must hold numbers of 1, 2 or 4 bytes, not {array.dtype}")
    if array.ndim < 2:
        raise ValueError(f"{name} must have 2 or more axes, not shape {array.shape}")
    return array


def _interleave(lines: NDArray[Any], block: int) -> NDArray[Any]:
    *batches, count, depth = lines.shape
    out = np.zeros((*batches, -(-count // block), depth * block), lines.dtype)
    for lane in range(block):
        taken = lines[..., lane::block, :]
        copy_into(out[..., : taken.shape[-2], lane::block], taken)
    return out


def interleave4x4(a: object) -> NDArray[Any]:
    """Return `out[m // 4, 4 * j + m % 4] = a[m, j]`, padded with 0. Leading axes are batches."""
    return _interleave(_matrix("a", a), A_INTERLEAVE)


def transpose1xw(b: object) -> NDArray[Any]:
    """Return `out[n // W, W * j + n % W] = b[j, n]` for W = 16 / itemsize, padded with 0. Leading axes are batches."""
    matrix = _matrix("b", b)
    return _interleave(matrix.swapaxes(-1, -2), B_INTERLEAVE // matrix.itemsize)
