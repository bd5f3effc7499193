"""`Index`: its types, shapes, masks, threads, errors and pickles."""

import copy
import gc
import pickle

import numpy as np
import pytest
from index_oracle import METRICS, Ranking
from support import TESTS, require_module

import acl_py


def dtype_named(name):
    return np.dtype(getattr(require_module("ml_dtypes"), name) if "float" in name else name)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("depth", [0, 1, 2, 3, 15, 16, 17, 31, 130, 33_100])
def test_any_depth(isa, rng, metric, depth):
    vectors, queries = (rng.standard_normal((n, depth), np.float32) for n in (200 if depth < 1000 else 6, 5))
    index, ranking = acl_py.Index(vectors, metric=metric), Ranking(queries, vectors, metric)
    for count in 1, 2, 5:
        ranking.check_search(index.search(queries[:count], 3), 3, slice(count))
    ranking.check_within(index.within(queries, ranking.scores[0, 2]), ranking.scores[0, 2])


def test_vectors_too_long_for_any_bound(rng):
    vectors = rng.standard_normal((3, (1 << 20) + 1), np.float32)
    scores, indices = acl_py.Index(vectors, metric="l2").search(vectors[1], 2)
    distances = np.square(vectors.astype(np.float64) - vectors[1]).sum(axis=1)
    assert indices.tolist() == np.argsort(distances)[:2].tolist()
    np.testing.assert_allclose(scores, distances[indices], rtol=1e-7)


def test_the_order_of_a_sum_is_the_defined_one(isa, rng):
    """Huge terms cancel, and what they leave of the small ones shows the order."""
    vectors = rng.standard_normal((300, 53))
    for row in vectors:
        row[rng.choice(53, 4, replace=False)] = [2.0**52, -(2.0**52), 2.0**54, -(2.0**54)]
    for rows in vectors, vectors.astype(np.float32):
        Ranking(np.ones(53), rows, "dot").check_search(acl_py.Index(rows).search(np.ones((1, 53)), 300), 300)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    "name",
    ["f2", "f8", ">f4", ">f8"]
    + [pytest.param(name, marks=pytest.mark.needs_extra) for name in ("bfloat16", "float8_e5m2")],
)
def test_any_type_of_float_counts_exactly(rng, metric, name):
    rows = (rng.standard_normal((400, 40)) * 10.0 ** rng.integers(-6, 3, (400, 1))).astype(dtype_named(name))
    index = acl_py.Index(rows, metric=metric)
    for queries in rows[:6], rng.standard_normal((6, 40)):
        ranking = Ranking(queries, rows, metric)
        for k in 4, 100:
            ranking.check_search(index.search(queries, k), k)
        ranking.check_search(pickle.loads(pickle.dumps(index)).search(queries, 4), 4)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("size", "count"), [(20_000, 1), (20_000, 3), (6000, 20), (300, 400)])
def test_threads_and_masks_change_nothing(isa, rng, metric, size, count):
    vectors, queries = (np.round(rng.standard_normal((n, 16), np.float32)) for n in (size, count))
    where = rng.random(size) < 0.5
    index, ranking = acl_py.Index(vectors, metric=metric), Ranking(queries, vectors, metric, where)
    bound = ranking.scores[0, len(ranking.scores[0]) // 10]
    for threads in 1, 2, 5:
        for k in 6, 200:
            ranking.check_search(index.search(queries, k, where=where, threads=threads), k)
        ranking.check_within(index.within(queries, bound, where=where, threads=threads), bound)


@pytest.mark.parametrize("count", [1, 5])
def test_threads_that_score_for_the_same_queries_lose_nothing(rng, count):
    """No bound tells these vectors apart, so every thread keeps running out of room for those that wait."""
    vectors = np.repeat([[1.0], [-1.0]], 20_000, axis=0) + 1e-6 * rng.standard_normal((40_000, 32))
    queries = vectors[:count]
    index, ranking = acl_py.Index(vectors, metric="l2"), Ranking(queries, vectors, "l2")
    for k in 1, 50, 1500:
        ranking.check_search(index.search(queries, k, threads=4), k)
    ranking.check_within(index.within(queries, 1, threads=4), 1)


def test_more_queries_than_one_group_holds(rng):
    vectors, queries = rng.standard_normal((100, 12)), rng.standard_normal((50, 12))
    index, ranking = acl_py.Index(vectors), Ranking(queries, vectors, "dot")
    rows = rng.integers(50, size=20_000)
    ranking.check_search(index.search(queries[rows], 2), 2, rows)
    ranking.check_within(index.within(queries[rows], 6), 6, rows)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("size", "selected", "count"), [(0, 0, 2), (5, 5, 2), (5, 2, 2), (5, 0, 2), (5, 5, 0)])
def test_fewer_candidates_give_fewer_columns(rng, metric, size, selected, count):
    vectors, queries = rng.standard_normal((size, 4)), rng.standard_normal((count, 4))
    where = np.arange(size) >= size - selected
    index, ranking = acl_py.Index(vectors, metric=metric), Ranking(queries, vectors, metric, where)
    assert len(index) == size
    found = index.search(queries, 9, where=where)
    assert found[0].shape == (count, selected)
    ranking.check_search(found, 9)
    for bound in -np.inf, np.inf:
        ranking.check_within(index.within(queries, bound, where=where), bound)


def test_it_holds_a_byte_for_each_value_and_keeps_its_vectors_alive(rng):
    vectors = rng.standard_normal((1000, 200), np.float32)
    query, index = vectors[7].tolist(), acl_py.Index(vectors, metric="cosine")
    assert vectors.size < index.nbytes < vectors.size + 40 * len(vectors)
    assert repr(index) == "<acl_py.Index of 1000 x 200 float32, metric='cosine'>"
    del vectors
    gc.collect()
    assert [part.tolist() for part in index.within(query, 0.9)] == [[0, 1], [1.0], [7]]
    assert copy.deepcopy(index).search(query, 1)[1].tolist() == [7]


def test_a_search_reads_only_the_survivors(rng):
    """Vectors that are overwritten with the query would be hits, if the search looked at them."""
    vectors = rng.standard_normal((2000, 64), np.float32)
    index = acl_py.Index(vectors, metric="l2")
    vectors[100:] = vectors[5]
    assert index.within(vectors[5], 10)[2].tolist() == [5]


def test_a_stored_index_opens():
    """The file holds pickle.dumps(Index(stored, metric="l2"), 2).hex(), and must never be written again."""
    stored = np.float16([[1, 2], [3, 4], [-1, 0.5]])
    index = pickle.loads(bytes.fromhex((TESTS / "search/stored_index_format_2.txt").read_text()))
    Ranking(stored, stored, "l2").check_search(index.search(stored, 3), 3)
    assert b"numpy" not in pickle.dumps(index)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("value", "words"), [(np.nan, "holds NaN"), (-np.inf, "holds inf"), (1e200, "holds 1e\\+200")])
@pytest.mark.parametrize("row", [0, 30_001])
def test_a_bad_value_names_its_row(metric, value, words, row):
    for dtype in [np.float64] if np.isfinite(value) else [np.float16, np.float32]:
        rows = np.ones((30_003, 20), dtype)
        index = acl_py.Index(rows[:3].copy(), metric=metric)
        rows[row, 5] = rows[-1, 0] = value
        with pytest.raises(ValueError, match=f"^vectors must .* row {row} {words}"):
            acl_py.Index(rows, metric=metric)
        for call in index.search, index.within:
            with pytest.raises(ValueError, match=f"^queries must .* row {row} {words}"):
                call(rows, 1)


def test_bad_arguments():
    ones = np.ones((5, 3))
    index = acl_py.Index(ones)
    for error, message, call in [
        (ValueError, r"vectors must have shape \(N, D\)", lambda: acl_py.Index(ones[0])),
        (TypeError, "vectors must .* acl_py.topk", lambda: acl_py.Index(ones.astype(np.int8))),
        (TypeError, "vectors must hold floating", lambda: acl_py.Index(ones.astype(complex))),
        (ValueError, "metric must .* 'l2' is the squared", lambda: acl_py.Index(ones, metric="euclidean")),
        (ValueError, r"queries must have shape \(Q, 3\)", lambda: index.search(ones.T, 1)),
        (ValueError, r"queries must have shape \(Q, 3\)", lambda: index.within(ones[None], 1)),
        (ValueError, "k must be from 1", lambda: index.search(ones, 0)),
        (TypeError, "k must be an integer", lambda: index.search(ones, 1.5)),
        (TypeError, "where must be a boolean", lambda: index.search(ones, 1, where=[0, 1, 2, 3, 4])),
        (ValueError, r"where must have shape \(5,\)", lambda: index.within(ones, 1, where=[True])),
        (ValueError, "threads must", lambda: index.search(ones, 1, threads=0)),
        (ValueError, "bound must not be NaN", lambda: index.within(ones, np.nan)),
        (TypeError, "bound must be a real number", lambda: index.within(ones, [1, 2])),
    ]:
        with pytest.raises(error, match=message):
            call()
