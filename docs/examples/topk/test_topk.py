"""Checks the installed example against NumPy."""

import tracemalloc

import numpy as np
import pytest
import topk


def vectors(seed, shape, low=-128, high=127):
    return np.random.default_rng(seed).integers(low, high, shape, np.int8, endpoint=True)


@pytest.mark.parametrize("threads", [0, 1, 3])
@pytest.mark.parametrize("values", [(-128, 127), (-1, 1)], ids=["full range", "many ties"])
@pytest.mark.parametrize(
    ("queries", "size", "dimensions", "k"),
    [(1, 5000, 96, 10), (200, 1300, 33, 7), (300, 40, 8, 40), (3, 1025, 16, 700), (0, 9, 4, 2), (2, 9, 0, 3)],
)
def test_search_equals_a_full_sort(queries, size, dimensions, k, values, threads):
    corpus, asked = vectors(1, (size, dimensions), *values), vectors(2, (queries, dimensions), *values)
    every_score = asked.astype(np.int64) @ corpus.T.astype(np.int64)
    expected = np.argsort(-every_score, axis=1, kind="stable")[:, :k]
    scores, rows = topk.Index(corpus).search(asked, k, threads=threads)
    np.testing.assert_array_equal(rows, expected)
    np.testing.assert_array_equal(scores, np.take_along_axis(every_score, expected, 1))


def test_the_score_matrix_is_never_held():
    index, asked = topk.Index(vectors(1, (50_000, 16))), vectors(2, (500, 16))
    tracemalloc.start()
    index.search(asked, 5, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 50_000 * 500 / 50


def test_a_failure_in_the_kernel_is_raised():
    long = np.full((1, 140_000), -128, np.int8)
    with pytest.raises(OverflowError, match="does not fit"):
        topk.Index(long).search(long, 1)
