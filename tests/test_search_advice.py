"""Searches that are easy to ask for wrongly: each error says what to call, and what it says finds the neighbours."""

import numpy as np
import oracle
import pytest
from oracle import assert_same, full_range

import acl_py


@pytest.mark.parametrize("name", ["queries", "corpus"])
def test_floats_and_the_tuple_from_quantize_are_refused_with_advice(rng, name):
    floats = rng.standard_normal((3, 3))
    search = {"queries": np.ones((3, 3), np.int8), "corpus": np.ones((3, 3), np.int8), "k": 1}
    for dtype in np.float16, np.float32, np.float64:
        with pytest.raises(TypeError, match=rf"^{name} must be int8.*acl_py.quantize\(vectors, axis=0\).*corpus_scale"):
            acl_py.topk(**search | {name: floats.astype(dtype)})
    for result in (
        acl_py.quantize(floats),
        acl_py.quantize(floats, np.uint8, axis=0),
        acl_py.quantize(floats[0], axis=0),
    ):
        with pytest.raises(TypeError, match=f"^{name} is the tuple .* pass its values"):
            acl_py.topk(**search | {name: result})
    assert acl_py.topk(**search | {name: tuple(search[name])})[1].shape == (3, 1)


def test_other_functions_know_that_tuple_too():
    result = acl_py.quantize(np.ones((3, 3)))
    for call in acl_py.pack, lambda a: acl_py.matmul(a, result[0]), lambda values: acl_py.dequantize(values, 1):
        with pytest.raises(TypeError, match="pass its values"):
            call(result)


@pytest.mark.parametrize(
    ("metric", "advice"), [("hamming", "metric='l2'.*unpackbits"), ("Euclidean", "'l2' is"), ("ip", "'dot' is")]
)
def test_the_metrics_of_other_libraries_name_ours(metric, advice):
    with pytest.raises(ValueError, match=advice):
        acl_py.topk(np.ones(3, np.uint8), np.ones((3, 3), np.uint8), 1, metric=metric)


@pytest.mark.parametrize("scale", [0.3, -2, np.float16(0.3), np.float32([0.3]), np.full((1, 1), 0.3)], ids=repr)
def test_one_scale_serves_the_whole_corpus(isa, rng, scale):
    queries, corpus = full_range(rng, (5, 40), np.int8), full_range(rng, (300, 40), np.int8)
    expected = oracle.nearest(queries, corpus, 7, corpus_scale=scale)
    for found, wanted in zip(acl_py.topk(queries, corpus, 7, corpus_scale=scale), expected, strict=True):
        assert_same(found, wanted, wanted.dtype)


def test_the_recalls_that_the_manual_gives(rng):
    vectors = rng.standard_normal((10_000, 384), np.float32)
    queries = vectors[:40] + 0.1
    dots = queries @ vectors.T
    true = {"dot": np.argsort(-dots)[:, :10], "l2": np.argsort(np.square(vectors).sum(axis=1) - 2 * dots)[:, :10]}

    def recall(metric, dtype, axis):
        corpus, scale, zero_point = acl_py.quantize(vectors, dtype, axis=axis)
        like_corpus = {"scale": scale, "zero_point": zero_point} if axis is None else {"axis": axis}
        rounded = acl_py.quantize(queries, dtype, **like_corpus)[0]
        found = acl_py.topk(rounded, corpus, 10, metric=metric, corpus_scale=scale if metric == "dot" else None)[1]
        return np.mean([np.isin(*pair) for pair in zip(found, true[metric], strict=True)])

    assert min(recall("dot", np.int8, 0), recall("dot", np.int8, None), recall("l2", np.int8, None)) > 0.95
    assert recall("dot", np.uint8, 0) < 0.05
    assert recall("l2", np.int8, 0) < 0.2
