"""How a search goes through the corpus: in rounds, each of which sifts some stripes against the bars of the last.

If the vectors come in random order, a round that takes g times as many as have been seen finds about g * k candidates
for each query. So the rounds can grow geometrically. The stripes of every round are spread over the whole corpus, which
makes one that is sorted, or grouped by topic, behave almost like a shuffled one.
"""

import math
from typing import NamedTuple

from .._views import divide_up

# As in product.cl.
STRIPE_COLUMNS = 256
# A candidate costs an atomic addition and its share of a sort, and a round costs two launches. These balance the two,
# on an H100: a round should find about this many candidates in all, but no more than that for one query.
_CANDIDATES_A_ROUND = 2**15
_MOST_CANDIDATES_A_QUERY = 2**10
# However many the queries, a round takes at least this many times what has been seen.
_LEAST_GROWTH = 3


class Round(NamedTuple):
    """The last fields of product.cl's Product."""

    first_turn: int
    turns: int
    stripe_step: int


def least_capacity(k: int) -> int:
    """Return a length for each query's list that leaves room for chance, and for whole stripes of candidates."""
    return max(32 * STRIPE_COLUMNS, 3 * _LEAST_GROWTH * k)


def one_round(vectors: int) -> Round:
    return Round(0, divide_up(vectors, STRIPE_COLUMNS), 1)


def growing_rounds(vectors: int, queries: int, k: int) -> list[Round]:
    """Return few rounds, in which the lists of candidates are unlikely to overflow."""
    stripes = divide_up(vectors, STRIPE_COLUMNS)
    candidates = max(_LEAST_GROWTH * k, min(_CANDIDATES_A_ROUND // queries, _MOST_CANDIDATES_A_QUERY))
    # There is no bar in the first round, so each of its vectors is a candidate.
    first = min(stripes, divide_up(candidates, STRIPE_COLUMNS))
    later = math.ceil(math.log(stripes / first, 1 + candidates / k))
    ends = [round(first * (stripes / first) ** (number / later)) for number in range(later)]
    return _rounds_ending_at([*ends, stripes])


def safe_rounds(vectors: int, capacity: int) -> list[Round]:
    """Return rounds so short that the lists could hold all their vectors."""
    stripes, turns = divide_up(vectors, STRIPE_COLUMNS), capacity // STRIPE_COLUMNS
    return _rounds_ending_at([*range(turns, stripes, turns), stripes])


def _rounds_ending_at(ends: list[int]) -> list[Round]:
    step = _stripe_step(ends[-1])
    return [Round(start, end - start, step) for start, end in zip([0, *ends], ends, strict=False) if end > start]


def _stripe_step(stripes: int) -> int:
    """Steps of the golden ratio spread most evenly. One that shares no factor with `stripes` visits each once."""
    step = round(stripes * (math.sqrt(5) - 1) / 2)
    while math.gcd(step, stripes) != 1:
        step += 1
    return step
