"""Data that is made to break the bound by which `Index` rules vectors out."""

import numpy as np
import pytest
from index_oracle import METRICS, Ranking

import acl_py
from acl_py._inspect import traced

COUNT, DEPTH, QUERIES = 700, 41, 9


def normal(rng):
    return rng.standard_normal((COUNT + QUERIES, DEPTH))


def times_powers_of_ten(rng, low, high):
    return normal(rng) * 10 ** rng.uniform(low, high, (COUNT + QUERIES, 1))


def with_columns(rows, scales, offset=0):
    rows[:, : len(scales)] = rows[:, : len(scales)] * scales + offset
    return rows


def with_rows(rng, rows, share, scale):
    rows[rng.random(len(rows)) < share] *= scale
    return rows


def near_duplicates(rng, noise=1e-6):
    return normal(rng)[rng.integers(3, size=COUNT + QUERIES)] + noise * normal(rng)


def queries_without_the_offset(rng):
    rows = normal(rng)
    rows[QUERIES:] += 300
    return rows


SINGLES = {
    "normal": normal,
    "near-duplicates": near_duplicates,
    "duplicates": lambda rng: near_duplicates(rng, 0),
    "one vector": lambda rng: normal(rng)[:1] + 0 * normal(rng),
    "an offset": lambda rng: normal(rng) + 30 * normal(rng)[0],
    "an offset that leaves few bits": lambda rng: normal(rng) + 1e6,
    "an offset that the queries lack": queries_without_the_offset,
    "a huge dimension": lambda rng: with_columns(normal(rng), [1e4]),
    "a huge constant dimension": lambda rng: with_columns(normal(rng), [1], 1e5),
    "five huge dimensions and an offset": lambda rng: with_columns(normal(rng), [1e6, -1e3, 300, 100, 50]) + 20,
    "norms from 1e-15 to 1e15": lambda rng: times_powers_of_ten(rng, -15, 15),
    "those with a huge dimension": lambda rng: with_columns(times_powers_of_ten(rng, -15, 12), [1e3]),
    "all of float32": lambda rng: times_powers_of_ten(rng, -46, 37),
    "scores that underflow": lambda rng: times_powers_of_ten(rng, -24, -20),
    "scores that overflow": lambda rng: times_powers_of_ten(rng, 15, 20),
    "zero vectors": lambda rng: with_rows(rng, normal(rng), 0.5, 0),
    "zeros among an offset": lambda rng: with_rows(rng, normal(rng) + 9, 0.2, 0),
    "all zeros": lambda rng: 0 * normal(rng),
    "a few giants": lambda rng: with_rows(rng, normal(rng) + 5, 0.01, 1e25),
    "sparse": lambda rng: normal(rng) * (normal(rng) > 1.7),
    "small integers": lambda rng: np.round(normal(rng) / 2),
    "ascending": lambda rng: normal(rng) / 100 + np.r_[[9] * QUERIES, np.linspace(-1, 1, COUNT)][:, None],
}
DOUBLES = {
    "differences that float32 lacks": lambda rng: near_duplicates(rng, 1e-11),
    "an offset that float32 cannot hold": lambda rng: normal(rng) + 1e13,
    "most of float64": lambda rng: times_powers_of_ten(rng, -320, 148),
    "squares that underflow": lambda rng: times_powers_of_ten(rng, -165, -150),
}


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", [*SINGLES, *DOUBLES])
def test_the_answer_is_the_stable_sort(isa, rng, kind, metric):
    rows = (SINGLES | DOUBLES)[kind](rng).astype(np.float32 if kind in SINGLES else np.float64)
    queries, vectors = rows[:QUERIES], rows[QUERIES:]
    index, ranking = acl_py.Index(vectors, metric=metric), Ranking(queries, vectors, metric)
    for k in 1, 7, 90:  # The last is enough of the corpus for the first pass to be in floats.
        ranking.check_search(index.search(queries, k), k)
        ranking.check_search(index.search(queries[1], k), k, 1)
    for row, rank in enumerate([0, 5, 300, COUNT - 1]):
        bound = ranking.scores[row, rank]
        ranking.check_within(index.within(queries, bound), bound)


def rounded_the_worst_way(rng, nudge):
    """Each value but the first, which sets the scale, lies `nudge` beyond a whole step. Then both residuals are
    parallel to the other operand, and the error of the 8-bit product all but reaches the bound."""
    signs = rng.choice([-1, 1], (200, 256))
    queries, vectors = signs[:8] * (22 + nudge), signs * (126 + nudge)
    queries[:, 0] = vectors[:, 0] = 127
    return queries.astype(np.float32), vectors.astype(np.float32)


@pytest.mark.parametrize("metric", METRICS)
def test_a_hit_survives_when_rounding_takes_the_most_off_it(isa, rng, metric):
    queries, vectors = rounded_the_worst_way(rng, 0.499)
    ranking = Ranking(queries, vectors, metric)
    bound = ranking.scores[0, 0]
    ranking.check_within(acl_py.Index(vectors, metric=metric).within(queries, bound), bound)


def test_a_rival_that_rounding_flatters_the_most_does_not_rule_out_the_best(isa, rng):
    """The best is a single spike, which rounding does not flatter. It beats the rival by a hair."""
    queries, vectors = rounded_the_worst_way(rng, -0.499)
    vectors[-1] = 0
    vectors[-1, 0] = Ranking(queries[0], vectors, "dot").scores[0, 0] * 1.00001 / queries[0, 0]
    scores, indices = acl_py.Index(vectors).search(queries, 1)
    assert indices[0] == len(vectors) - 1
    Ranking(queries, vectors, "dot").check_search((scores, indices), 1)


def first_passes(index, queries, k):
    return ["float" in plan.method for plan in traced(index.search, queries, k, threads=1)[1]]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("kind", "in_floats"),
    [(kind, [False]) for kind in ("normal", "an offset", "a huge dimension", "copies")] + [("clusters", [False, True])],
)
def test_floats_take_over_only_where_8_bits_rule_out_too_little(rng, metric, kind, in_floats):
    rows = rng.standard_normal((12_000, 48), np.float32)
    if kind in ("clusters", "copies"):  # Floats could tell copies apart no better than 8 bits.
        rows = rows[rng.integers(3, size=len(rows))] + rows * (0.02 if kind == "clusters" else 1e-7)
    rows += 50 * (kind == "an offset")
    rows[:, 3] *= 30 if kind == "a huge dimension" else 1
    index = acl_py.Index(rows, metric=metric)
    assert first_passes(index, rows[:12], 5) == in_floats
    Ranking(rows[:12], rows, metric).check_search(index.search(rows[:12], 5), 5)
    assert first_passes(acl_py.Index(rows[:50], metric=metric), rows[:12], 5) == [True]
