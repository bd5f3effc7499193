"""Chooses the scale and offset of each block of float weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

LARGEST = {4: 15, 8: 127}
_REFITS = 4


def _nonzero(divisor: Floats) -> Floats:
    return np.where(divisor == 0, np.float32(np.inf), divisor)


def _best_grid(unit: Floats) -> tuple[Floats, Floats]:
    """The step and origin of 16 levels for each column of values from 0 to 1.

    It starts from the grid through the extremes, then by turns rounds to the grid and refits it by least squares.
    Neither can raise the error.
    """
    count, total = np.float32(len(unit)), unit.sum(axis=0)
    step, origin = np.full_like(total, 1 / LARGEST[4]), np.zeros_like(total)
    for _ in range(_REFITS):
        levels = unit - origin
        levels /= _nonzero(step)
        np.clip(np.rint(levels, out=levels), 0, LARGEST[4], out=levels)
        mean = levels.sum(axis=0) / count
        covariance = (levels * unit).sum(axis=0) - mean * total
        step = covariance / _nonzero((levels * levels).sum(axis=0) - mean * mean * count)
        origin = total / count - step * mean
    return step, origin


def _fit_blocks(blocks: Floats, bits: int) -> Floats:
    """A block in each row of `blocks`; returns a row of scales and one of offsets."""
    columns = np.ascontiguousarray(blocks.T)  # NumPy reduces fastest across rows
    low, high = columns.min(axis=0), columns.max(axis=0)
    if bits == 8:
        return np.stack([np.maximum(-low, high) / np.float32(LARGEST[8]), np.zeros_like(low)])
    width = high - low
    step, origin = _best_grid((columns - low) / _nonzero(width))
    return np.stack([step * width, low + origin * width])


def fit(real: Floats, bits: int, block_size: int) -> Floats:
    """Scales and offsets for some rows, shaped (2, rows, blocks). They are not finite where the weights are not."""
    rows, whole = len(real), real.shape[1] - real.shape[1] % block_size
    sections = real[:, :whole].reshape(-1, block_size), real[:, whole:]
    with np.errstate(all="ignore"):
        return np.concatenate([_fit_blocks(each, bits).reshape(2, rows, -1) for each in sections if each.size], axis=2)


def fits_float16(fitted: Floats, bits: int) -> bool:
    """Whether float16 moves no grid by more than a quarter of the largest step in its row."""
    with np.errstate(over="ignore"):
        scale_error, offset_error = np.abs(fitted.astype(np.float16) - fitted)
        error = np.maximum(scale_error * LARGEST[bits], offset_error)
    return bool((error.max(axis=1) <= fitted[0].max(axis=1) / 4).all())


def rounded(real: Floats, scale: Floats, offset: Floats, bits: int) -> NDArray[Any]:
    """The nearest values, given a scale and an offset for each weight."""
    with np.errstate(over="ignore"):
        levels = np.rint((real - offset) / _nonzero(scale))
    return levels.clip(0 if bits == 4 else -LARGEST[8], LARGEST[bits]).astype(np.int8)
