"""The angles of a rotary embedding, with the same bits on every machine.

The last bits of pow, sin and cos vary from one C library to the next, so none is used. Decimal arithmetic is software,
and each addition and multiplication of floats has one right answer.
"""

import decimal
import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from acl_py.runtime._floats import in_standard_floats

# The terms of Taylor's series, the highest first. For an angle of at most an eighth of a turn,
# what they leave out is under a thousandth of float32's last place.
_POWERS = range(12, -1, -2)


@in_standard_floats
def rotary_frequencies(base: float, head_size: int) -> NDArray[np.float64]:
    """Return base ** (-2 i / head_size) for each pair i, in radians a position."""
    context = decimal.Context(prec=30, rounding=decimal.ROUND_HALF_EVEN, Emin=-999, Emax=999, traps=[])
    logarithm = context.ln(context.create_decimal_from_float(float(base)))
    exponents = [context.divide(context.multiply(logarithm, -i), head_size) for i in range(0, head_size, 2)]
    return np.array([float(context.exp(exponent)) for exponent in exponents])


def _series(square: NDArray[np.float64], first_power: int) -> NDArray[np.float64]:
    total = np.zeros_like(square)
    for power in _POWERS:
        total *= square
        total += (-1) ** (power // 2) / math.factorial(first_power + power)
    return total


@in_standard_floats
def rotary_table(frequencies: NDArray[np.float64], positions: ArrayLike) -> NDArray[np.float32]:
    """Return (positions, 2, pairs): the cosines, and then the sines, of each position times each frequency."""
    quarter_turns = np.multiply.outer(np.asarray(positions, np.float64), frequencies / (math.pi / 2))
    whole = np.rint(quarter_turns)
    angle = (quarter_turns - whole) * (math.pi / 2)
    square = angle * angle
    cosine, sine = _series(square, 0), _series(square, 1) * angle

    # Each further quarter of a turn takes (cosine, sine) to (-sine, cosine).
    quarters = whole.astype(np.int64)
    is_odd, signs = quarters & 1 == 1, 1 - (quarters & 2)
    table = np.empty((len(angle), 2, len(frequencies)), np.float32)
    table[:, 0] = np.where(is_odd, -sine, cosine) * signs
    table[:, 1] = np.where(is_odd, cosine, sine) * signs
    return table
