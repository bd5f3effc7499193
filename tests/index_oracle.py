"""The scores of `Index` as docs/search.md defines them, in NumPy, and checks against their stable sort."""

import numpy as np
from oracle import assert_same

METRICS = ["dot", "cosine", "l2"]


def ordered_sum(terms):
    sums = np.zeros((*terms.shape[:-1], 16))
    for first in range(0, terms.shape[-1], 16):
        part = terms[..., first : first + 16]
        sums[..., : part.shape[-1]] += part
    for half in 8, 4, 2, 1:
        sums = sums[..., :half] + sums[..., half:]
    return sums[..., 0]


def all_scores(queries, vectors, metric):
    queries, vectors = np.atleast_2d(queries).astype(np.float64), vectors.astype(np.float64)
    scores = np.zeros((len(queries), len(vectors)))
    with np.errstate(all="ignore"):
        for row, query in zip(scores, queries, strict=True):
            row[:] = ordered_sum(np.square(query - vectors) if metric == "l2" else query * vectors)
        if metric == "cosine":
            norms = np.outer(*(np.sqrt(ordered_sum(np.square(rows))) for rows in (queries, vectors)))
            scores = np.where(norms != 0, scores / norms, 0)
        return scores.astype(np.float32)


class Ranking:
    """Every candidate of every query, best first."""

    def __init__(self, queries, vectors, metric, where=None):
        self.sign = 1 if metric == "l2" else -1
        allowed = np.arange(len(vectors)) if where is None else np.flatnonzero(where)
        scores = all_scores(queries, vectors[allowed], metric)
        order = np.argsort(self.sign * scores, kind="stable")
        self.scores, self.indices = np.take_along_axis(scores, order, 1), allowed[order]

    def check_search(self, found, k, rows=slice(None)):
        assert_same(found[1], self.indices[rows, :k], np.int64)
        assert_same(found[0], self.scores[rows, :k], np.float32)

    def check_within(self, found, bound, rows=slice(None)):
        is_hit = self.sign * self.scores[rows] <= self.sign * np.float32(bound)
        assert_same(found[0], np.concatenate([[0], np.cumsum(is_hit.sum(axis=1))]), np.int64)
        assert_same(found[2], self.indices[rows][is_hit], np.int64)
        assert_same(found[1], self.scores[rows][is_hit], np.float32)
