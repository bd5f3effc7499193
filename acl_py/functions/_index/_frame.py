"""Chooses what to take out of the vectors before they are rounded, so that 8 bits are spent on what tells them apart.

The choice affects only the speed of a search. It rests on a small sample, and on figures that outliers cannot move.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acl_py.functions._index._summary import MOST_HEAVY_DIMENSIONS

_SAMPLED_SHARE = 32  # One vector in this many is looked at, within the next limits.
_FEWEST_SAMPLED, _MOST_SAMPLED = 16, 256
_MOST_SAMPLED_VALUES = 1 << 20
_WORTH_CENTRING = 0.8  # It must leave at most this much of a typical vector's square.
_HEAVY = 25  # A heavy dimension has this many times the others' mean square, and so would set most vectors' scales.
_LARGEST_CENTRE = 2.0**56


class Frame(NamedTuple):
    centre: NDArray[np.float64]
    centre_norm: float
    heavy: list[int]  # These dimensions stay in float32.
    direction: NDArray[np.float64] | None  # of the centre's other dimensions, for dot products and cosines


def _squares(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    squares: NDArray[np.float64] = np.einsum("ij,ij->i", rows, rows)
    return squares


def _sample(vectors: NDArray[Any], metric: str) -> NDArray[np.float64]:
    """Some rows that are finite and not zero."""
    count, depth = vectors.shape
    wanted = min(max(count // _SAMPLED_SHARE, _FEWEST_SAMPLED), _MOST_SAMPLED, _MOST_SAMPLED_VALUES // (depth + 1))
    rows = vectors[np.linspace(0, count - 1, min(count, wanted), dtype=np.intp)].astype(np.float64)
    squares = _squares(rows)
    if metric == "cosine":
        rows /= np.sqrt(squares)[:, None]
    usable: NDArray[np.float64] = rows[(squares > 0) & np.isfinite(squares)]
    return usable


def _median(values: NDArray[np.float64]) -> Any:
    return np.sort(values, axis=0)[len(values) // 2].copy()


def _centre(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    """A needless centre would swamp the vectors that are much shorter than the rest."""
    centre: NDArray[np.float64] = _median(rows)
    helps = _median(_squares(rows - centre) / _squares(rows)) < _WORTH_CENTRING
    return centre if helps and np.abs(centre).max() < _LARGEST_CENTRE else np.zeros_like(centre)


def _heavy_dimensions(rows: NDArray[np.float64]) -> list[int]:
    if rows.shape[1] <= MOST_HEAVY_DIMENSIONS:
        return []
    shares = np.nansum(np.square(rows) / _squares(rows)[:, None], axis=0)
    order = np.argsort(-shares)
    usual = shares[order[MOST_HEAVY_DIMENSIONS:]].mean()
    return [int(dimension) for dimension in order[:MOST_HEAVY_DIMENSIONS] if shares[dimension] > _HEAVY * usual]


def choose_frame(vectors: NDArray[Any], metric: str) -> Frame:
    with np.errstate(all="ignore"):
        rows = _sample(vectors, metric)
        if not len(rows):
            return Frame(np.zeros(vectors.shape[1]), 0.0, [], None)
        centre = _centre(rows)
        centre[np.abs(centre) < 1 / _LARGEST_CENTRE**2] = 0  # The squares in its norms must not underflow.
        heavy = _heavy_dimensions(rows - centre)
        light = centre.copy()
        light[heavy] = 0
        direction = light / np.linalg.norm(light) if metric != "l2" and light.any() else None
        return Frame(centre, float(np.linalg.norm(centre)), heavy, direction)
