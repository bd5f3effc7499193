"""Sums and functions whose bits are the same everywhere.

NumPy promises no order for its sums, and its exp and tanh differ between CPUs. These use only operations that IEEE 754
rounds exactly.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]

_LN_2 = 0.6931471805599453
_LOWEST_EXPONENT = -700.0  # e to this power is still a normal float64
_TAYLOR_SERIES = [1 / math.factorial(power) for power in range(10, -1, -1)]


def sum_of_rows(rows: NDArray[Any]) -> NDArray[Any]:
    """Along the first axis, which is not empty. The last half is added to the first until one row is left."""
    count = len(rows)
    sums = np.array(rows[: count - count // 2])
    while count > 1:
        half = count // 2
        sums[:half] += rows[count - half : count]
        rows = sums
        count -= half
    first: NDArray[Any] = sums[0]
    return first


def exp(x: Doubles) -> Doubles:
    """For x up to 0, to twelve digits."""
    remainder = np.maximum(x, _LOWEST_EXPONENT)
    doublings = np.rint(remainder / _LN_2)
    remainder -= doublings * _LN_2
    series = np.zeros_like(remainder)
    for coefficient in _TAYLOR_SERIES:
        series *= remainder
        series += coefficient
    powers: Doubles = np.ldexp(series, doublings.astype(np.int32))
    return powers


def tanh(x: Floats) -> Floats:
    decay = exp(-2 * np.abs(x, dtype=np.float64))
    values: Floats = np.copysign((1 - decay) / (1 + decay), x).astype(np.float32)
    return values


def normalized(vectors: Floats) -> Floats:
    """Each row over its length. A row of zeros stays as it is."""
    lengths = np.sqrt(sum_of_rows(np.square(vectors.T, dtype=np.float64)))
    units: Floats = (vectors / np.maximum(lengths, 1e-12)[:, None]).astype(np.float32)
    return units
