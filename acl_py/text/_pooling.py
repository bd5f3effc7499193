"""From the hidden states of a text's tokens to one vector."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from acl_py.text._math import Floats, sum_of_rows


def _weighted_mean(states: Floats, first: int) -> Floats:
    weights = np.arange(first + 1, first + len(states) + 1)
    mean: Floats = sum_of_rows(states * weights[:, None].astype(np.float32)) / np.float32(weights.sum())
    return mean


# By their names in sentence-transformers. Each takes the states, and the position of the first of them.
POOLINGS: dict[str, Callable[[Floats, int], Floats]] = {
    "cls": lambda states, first: states[0],
    "max": lambda states, first: states.max(axis=0),
    "mean": lambda states, first: sum_of_rows(states) / np.float32(len(states)),
    "mean_sqrt_len_tokens": lambda states, first: sum_of_rows(states) / np.float32(math.sqrt(len(states))),
    "weightedmean": _weighted_mean,
    "lasttoken": lambda states, first: states[-1],
}


def pooled(states: Floats, lengths: Sequence[int], modes: Sequence[str], skipped: int) -> Floats:
    """A row for each text, with the modes side by side. The first `skipped` tokens of each text are left out."""
    vectors = np.zeros((len(lengths), len(modes), states.shape[1]), np.float32)
    start = 0
    for vector, length in zip(vectors, lengths, strict=True):
        if length > skipped:
            vector[:] = [POOLINGS[mode](states[start + skipped : start + length], skipped) for mode in modes]
        start += length
    return vectors.reshape(len(lengths), -1)
