"""topk, called from Cython."""

import numpy as np
import oracle
import pytest
from downstream import ACL, call, described
from oracle import assert_same, full_range


@pytest.mark.parametrize("kind", ["dot", "scaled", "cosine", "l2"])
def test_every_metric_with_any_strides(later, form, rng, kind):
    for count, size, depth, k in (1, 5000, 40, 7), (21, 300, 33, 150), (0, 9, 4, 2), (2, 9, 0, 3):
        queries, corpus = full_range(rng, (count, depth), np.uint8)[::-1], full_range(rng, (size, depth), np.int8)
        arrays = {"where": np.arange(size) % 3 > 0}
        arrays |= {"corpus_scale": rng.standard_normal(size, np.float32)} if kind == "scaled" else {}
        metric = "dot" if kind == "scaled" else kind
        expected = oracle.nearest(queries, corpus, k, metric, **arrays)
        scores, indices = np.empty((k, count), expected[0].dtype).T, np.empty((count, k), np.int64)[:, ::-1]
        b = form(corpus.T)
        b = b if isinstance(b, int) else corpus
        assert call(later.topk, queries, b, scores, indices, metric=getattr(ACL, metric.upper()), **arrays) == ACL.OK
        assert_same(scores, expected[0], scores.dtype)
        assert_same(indices, expected[1], np.int64)


def test_bad_arguments_leave_the_results_untouched(later):
    a, b, results = np.ones((2, 4), np.int8), np.ones((5, 4), np.uint8), np.full((2, 2, 3), 7, np.int64)
    good = {"a": a, "b": b, "scores": results[0], "indices": results[1]}
    real, wide = np.full((2, 3), 7, np.float32), np.full((2, 2, 6), 7, np.int64)
    for changes, status in [
        *(({name: None}, ACL.NULL_ARGUMENT) for name in good),
        ({"a": a.astype(np.float32)}, ACL.BAD_A),
        ({"b": described(b)._replace(rows=-1)}, ACL.BAD_B),
        ({"b": b.T}, ACL.BAD_SHAPES),
        ({"a": a[:1]}, ACL.BAD_SHAPES),
        ({"indices": results[1, :, :2]}, ACL.BAD_SHAPES),
        ({"scores": real}, ACL.BAD_OUT),
        ({"indices": real}, ACL.BAD_OUT),
        ({"metric": ACL.COSINE}, ACL.BAD_OUT),
        ({"scores": np.broadcast_to(results[0, 0], (2, 3))}, ACL.BAD_OUT),
        ({"indices": results[0]}, ACL.BAD_OVERLAP),
        ({"b": results[1].view(np.uint8).reshape(-1, 4)}, ACL.BAD_OVERLAP),
        ({"where": results[0, 0].view(np.uint8)}, ACL.BAD_OVERLAP),
        ({"metric": 3}, ACL.BAD_METRIC),
        ({"metric": ACL.L2, "corpus_scale": np.ones(5, np.float32)}, ACL.BAD_METRIC),
        ({"scores": real, "corpus_scale": np.ones(4, np.float32)}, ACL.BAD_SCALE),
        ({"scores": real, "corpus_scale": np.full(1, np.nan, np.float32)}, ACL.NOT_FINITE),
        ({"scores": wide[0], "indices": wide[1]}, ACL.BAD_K),
        ({"scores": results[0, :, :0], "indices": results[1, :, :0]}, ACL.BAD_K),
        ({"where": np.arange(5) < 2}, ACL.BAD_K),
        ({"threads": -1}, ACL.BAD_THREADS),
        ({"size": 1000}, ACL.BAD_OPTIONS),
    ]:
        assert call(later.topk, **good | changes) == status, changes
    assert (results == 7).all() and (real == 7).all() and (wide == 7).all()
    assert call(later.topk, **good) == ACL.OK
    assert results.tolist() == [[[4, 4, 4]] * 2, [[0, 1, 2]] * 2]
