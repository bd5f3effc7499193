"""Chooses each next token, with the same outcome on every machine."""

import math
import numbers
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from acl_py._bind._checks import checked_integer
from acl_py.runtime._floats import in_standard_floats
from acl_py.text._layers import Ids
from acl_py.text._math import Floats, exp

# A token whose probability is below e to this power of the likeliest one's, about 10^-13, is never drawn.
_NEGLIGIBLE = -30.0


def _checked_real(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    return float(value)


class Sampling:
    """The checked options of `generate`."""

    def __init__(self, max_tokens: int, temperature: float, top_p: float, seed: int | None) -> None:
        self.max_tokens = checked_integer("max_tokens", max_tokens, 0, 1 << 62)
        self._temperature = _checked_real("temperature", temperature)
        self._top_p = _checked_real("top_p", top_p)
        self._seed = None if seed is None else checked_integer("seed", seed, 0, (1 << 63) - 1)
        if not 0 <= self._temperature < math.inf:
            raise ValueError(f"temperature must be 0 or a positive number, not {temperature}")
        if not 0 < self._top_p <= 1:
            raise ValueError(f"top_p must be above 0 and at most 1, not {top_p}")

    def generators(self, prompts: Iterable[Ids]) -> Iterator[random.Random]:
        """A prompt's random numbers do not depend on the other prompts, except that its repeats get fresh ones."""
        repeats: Counter[bytes] = Counter()
        for ids in prompts:
            tokens = ids.astype("<u4").tobytes()
            repeats[tokens] += 1
            # Python promises that a seed gives the same values of random() in all its later versions.
            yield random.Random(None if self._seed is None else b"%d %d " % (self._seed, repeats[tokens]) + tokens)

    @in_standard_floats
    def choose(self, logits: Floats, generator: random.Random) -> int:
        if self._temperature == 0:
            return int(logits.argmax())
        gaps = logits.astype(np.float64) - float(logits.max())
        tokens = np.flatnonzero(gaps >= _NEGLIGIBLE * self._temperature)
        weights = exp(gaps[tokens] / self._temperature)
        if self._top_p < 1:
            # Keep the fewest of the likeliest tokens that reach top_p, and any that tie with the last of those.
            ranked = np.sort(weights)[::-1]
            totals = np.cumsum(ranked)
            is_kept = weights >= ranked[np.searchsorted(totals, self._top_p * totals[-1])]
            tokens, weights = tokens[is_kept], weights[is_kept]
        totals = np.cumsum(weights)
        return int(tokens[np.searchsorted(totals, generator.random() * totals[-1])])
