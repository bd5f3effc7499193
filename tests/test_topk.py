"""acl_py.topk equals a stable sort of every score."""

import numpy as np
import oracle
import pytest
from oracle import assert_same, full_range

import acl_py
from acl_py import topk
from acl_py._inspect import explain, traced

KINDS = ["dot", "scaled", "cosine", "l2"]
BYTES = np.ones((6, 4), np.int8)


def options_of(rng, kind, size, masked=False):
    options = {"corpus_scale": rng.normal(0, 1, size).astype(np.float32)} if kind == "scaled" else {"metric": kind}
    return options | ({"where": rng.random(size) < 0.5} if masked else {})


def check(queries, corpus, k, threads=(1, 3), packs=True, **options):
    scores, indices = oracle.nearest(queries, corpus, k, **options)
    for given in [corpus, acl_py.pack(corpus.T)] if packs else [corpus]:
        for count in threads:
            found = topk(queries, given, k, threads=count, **options)
            assert_same(found[1], indices, np.int64)
            assert_same(found[0], scores, scores.dtype)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtypes", oracle.SIGN_PAIRS)
def test_every_metric_and_sign(isa, rng, kind, dtypes):
    for count, size, depth, k in (1, 4500, 70, 10), (15, 1100, 33, 7), (3, 40, 5, 9), (7, 1, 64, 1):
        queries, corpus = full_range(rng, (count, depth), dtypes[0]), full_range(rng, (size, depth), dtypes[1])
        check(queries, corpus, k, **options_of(rng, kind, size, masked=size > 1 and rng.random() < 0.5))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("count", "size", "depth"),
    [(1, 40_000, 64), (20, 9000, 48), (300, 700, 128), (4, 9000, 40), (9, 300, 2500), (900, 250, 20)],
)
def test_threads_do_not_change_the_answer(rng, kind, count, size, depth):
    """Values of -1, 0 and 1 in a few places make most scores tie."""
    queries = rng.integers(-1, 2, (count, depth), np.int8)
    corpus = rng.integers(-1, 2, (20, depth), np.int8)[rng.integers(20, size=size)]
    options = options_of(rng, kind, size, masked=True)
    if kind == "scaled":
        options["corpus_scale"] = np.sign(options["corpus_scale"]) * (rng.random(size) < 0.9)
    check(queries, corpus, 100, threads=(1, 2, 5), **options)


@pytest.mark.parametrize("kind", ["dot", "cosine", "l2"])
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("step", [1, -1], ids=["best first", "each beats the last"])
def test_a_sorted_corpus(rng, kind, count, step):
    query, corpus = full_range(rng, 24, np.int8), full_range(rng, (9000, 24), np.int8)
    corpus = corpus[oracle.nearest(query, corpus, len(corpus), metric=kind)[1][::step]]
    check(np.tile(query, (count, 1)), corpus, 300, metric=kind)


@pytest.mark.parametrize("k", [1, 2, 3, 10, 1000])
def test_orders_that_are_hard_to_select_from(k):
    """The scales are the scores."""
    ramp, ones = np.arange(6000, dtype=np.float32), np.ones((6000, 1), np.int8)
    for scales in np.minimum(ramp, ramp[::-1]), ramp % 21, ramp // 50, ramp * (-1) ** ramp, 0 * ramp:
        check(ones[:2], ones, k, packs=False, corpus_scale=scales)


@pytest.mark.parametrize("count", [1, 5])
def test_threads_that_add_to_the_same_shortlists_lose_nothing(count):
    """Each thread's vectors ascend through the same scores, so they all keep adding."""
    scales = np.arange(200_000, dtype=np.float32) % 5000
    ones = np.ones((len(scales), 32), np.int8)
    for k in 100, 3000, len(scales):
        indices = topk(ones[:count], ones, k, corpus_scale=scales, threads=4)[1]
        assert (indices == np.argsort(-scales, kind="stable")[:k]).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("depth", [3072, 33_025, 33_026])
def test_scores_that_float32_cannot_tell_apart(rng, kind, depth):
    """Sums near the largest, which differ by 1. The last depth takes them beyond int32."""
    queries, corpus = np.full((2, depth), 255, np.uint8), np.full((14, depth), 255, np.uint8)
    queries[:, :3], corpus[:, :3] = [[1, 1, 0], [0, 1, 2]], rng.integers(0, 9, (14, 3))
    for asked in queries[0], queries[[0, 1, 1, 0, 1]], queries[:, ::-1].view(np.int8):
        check(asked, corpus, 5, threads=[2], **options_of(rng, kind, 14), where=np.arange(14) % 4 > 0)


@pytest.mark.parametrize("kind", ["dot", "cosine", "l2"])
def test_near_ties_across_tiles(isa, rng, kind):
    """The sift works in float32, and must let through whatever the exact score would admit."""
    query = rng.integers(200, 256, 1024).astype(np.uint8)
    query[:4] = 1
    corpus = np.tile(query, (1500, 1))
    corpus[:, :4] = rng.integers(0, 6, (1500, 4))
    for asked in query, np.stack([query, 255 - query] * 3):
        check(asked, corpus, 20, threads=[1], packs=False, metric=kind)


@pytest.mark.parametrize("kind", ["cosine", "l2"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("spread", [12, 30])
def test_norms_count_the_values_that_packing_sets_aside(isa, rng, kind, dtype, spread):
    corpus = oracle.bell_shaped(rng, (530, 131), spread, dtype)
    corpus[rng.integers(530, size=40), rng.integers(131, size=40)] = np.iinfo(dtype).max
    check(full_range(rng, (3, 131), dtype), corpus, 530, threads=[1], metric=kind)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [1, 5])
def test_any_strides(isa, rng, kind, count):
    queries, corpus = full_range(rng, (count, 90), np.uint8), full_range(rng, (700, 90), np.int8)
    options = options_of(rng, kind, 700, masked=True)
    options = {name: value if name == "metric" else np.repeat(value, 2)[::-2] for name, value in options.items()}
    for asked, vectors in [
        (queries, np.asfortranarray(corpus)),
        (queries[::-1, ::2], corpus[::-1, ::-2]),
        (np.asfortranarray(queries[:, :41]), corpus[::-1, 3:44]),
        (queries, np.broadcast_to(corpus[0], corpus.shape)),
        (np.broadcast_to(queries[:, :1], queries.shape), np.broadcast_to(corpus[:, :1], corpus.shape)),
    ]:
        check(asked, vectors, 8, threads=[1], packs=False, **options)


def test_a_memory_map(rng, tmp_path):
    queries, corpus = full_range(rng, (4, 32), np.int8), full_range(rng, (3000, 32), np.uint8)
    np.save(tmp_path / "corpus.npy", corpus)
    check(queries, np.load(tmp_path / "corpus.npy", mmap_mode="r"), 6, metric="l2")


@pytest.mark.parametrize("kind", KINDS)
def test_empty_axes_and_zero_vectors(rng, kind):
    options = options_of(rng, kind, 50)
    check(np.zeros((0, 8), np.int8), full_range(rng, (50, 8), np.int8), 3, **options)
    check(np.zeros((2, 0), np.int8), np.zeros((50, 0), np.uint8), 3, **options)
    check(np.zeros(0, np.int8), np.zeros((50, 0), np.uint8), 3, **options)
    corpus = full_range(rng, (50, 8), np.int8) * (rng.random((50, 1)) < 0.5)
    check(corpus[:10], corpus, 50, **options)


def test_a_mask_may_leave_exactly_k(rng):
    queries, corpus = full_range(rng, (3, 16), np.int8), full_range(rng, (9000, 16), np.int8)
    where = np.zeros(9000, np.uint8)
    where[[0, 4095, 4096, 8999]] = 1, 2, 128, 255  # any byte but 0 is true
    for kind in KINDS:
        check(queries, corpus, 4, **options_of(rng, kind, 9000), where=where.view(bool))


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f4", "f8", "i8", "u1"])
def test_scales_of_any_type_count_as_float32(rng, dtype):
    scales = rng.uniform(1, 99, 300).astype(dtype)
    check(full_range(rng, (2, 9), np.int8), full_range(rng, (300, 9), np.int8), 5, corpus_scale=scales)


def test_scales_at_the_ends_of_float32(isa, rng):
    scales = rng.choice(np.array([0, -0.0, 1e-45, -1e-45, 3e38, -3e38], np.float32), 600)
    corpus = rng.integers(-2, 3, (600, 3), np.int8)
    for k in 5, 300, 590:
        check(corpus[:4], corpus, k, threads=[1], corpus_scale=scales)


def test_many_queries_with_a_large_k_take_several_passes(rng):
    queries, corpus = full_range(rng, (700, 8), np.int8), full_range(rng, (1300, 8), np.int8)
    assert len(traced(topk, queries, corpus, 600, threads=2)[1]) > 1
    check(queries, corpus, 600, [2], False, metric="l2")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [15, 16, 100, 300])
def test_the_nearest_of_a_few_vectors_for_many_queries(isa, rng, kind, size):
    """As in a step of k-means. Small values tie, and large ones beside them differ by less than a guess can see."""
    queries, corpus = rng.integers(0, 3, (400, 24), np.uint8), rng.integers(0, 3, (size, 24), np.uint8)
    check(queries, corpus, 1, **options_of(rng, kind, size, masked=True))
    check(queries + 250, corpus + 250, 1, **options_of(rng, kind, size))


@pytest.mark.parametrize("size", [2, 3, 7, 129, 20_001])
def test_the_whole_corpus_in_order(rng, size):
    check(full_range(rng, (2, 3), np.int8), rng.integers(-9, 9, (size, 3), np.int8), size, packs=False)


def test_a_search_can_be_explained_without_being_run():
    assert sorted(explain(topk, BYTES[:5], BYTES, 2).shape) == [4, 5, 6]


def test_booleans_count_as_uint8():
    bits = np.array([[1, 0, 1], [0, 0, 1], [1, 1, 1], [0, 1, 0]], bool)
    distances, indices = topk(bits[0], bits, 4, metric="l2")
    assert (distances.tolist(), indices.tolist()) == ([0, 1, 1, 3], [0, 1, 2, 3])


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"queries": BYTES.astype(np.float32)}, TypeError, "queries must be int8 or uint8, not float32.*quantize"),
        ({"corpus": BYTES.astype(np.int16)}, TypeError, "corpus must be int8 or uint8, not int16"),
        ({"corpus": acl_py.pack(np.ones((4, 6), np.float32))}, TypeError, "corpus must be int8 or uint8, not float32"),
        ({"queries": BYTES[None]}, ValueError, r"queries must have shape \(Q, D\) or \(D,\)"),
        ({"queries": np.int8(1)}, ValueError, "queries must have shape"),
        ({"corpus": BYTES[0]}, ValueError, r"corpus must have shape \(N, 4\)"),
        ({"corpus": BYTES.T}, ValueError, r"corpus must have shape \(N, 4\).*not \(4, 6\)"),
        ({"corpus": acl_py.pack(BYTES)}, ValueError, r"corpus must have shape \(4, N\), as pack\(corpus.T\)"),
        ({"corpus": acl_py.pack(BYTES.T[None])}, ValueError, "corpus must have shape"),
        ({"corpus": BYTES[:0]}, ValueError, "k must not exceed the 0 vectors of corpus"),
        ({"k": 7}, ValueError, "k must not exceed the 6 vectors of corpus, but is 7"),
        ({"k": 0}, ValueError, "k must be from 1"),
        ({"k": 2**70}, ValueError, "k must be from 1"),
        ({"k": 2.0}, TypeError, "k must be an integer"),
        ({"k": True}, TypeError, "k must be an integer"),
        ({"metric": "euclidean"}, ValueError, "metric must be 'dot', 'cosine' or 'l2', not 'euclidean'"),
        ({"metric": None}, TypeError, "metric must be"),
        ({"metric": "l2", "corpus_scale": np.ones(6)}, ValueError, "corpus_scale goes only with metric='dot'"),
        ({"corpus_scale": np.ones(5)}, ValueError, r"corpus_scale must have shape \(6,\)"),
        ({"corpus_scale": np.ones(6, complex)}, TypeError, "corpus_scale must hold real numbers"),
        ({"corpus_scale": [1, 1, 1, np.nan, 1, 1]}, ValueError, "corpus_scale must be finite"),
        ({"corpus_scale": [1, 1, 1, 1, 1, 1e39]}, ValueError, "corpus_scale must be finite in float32"),
        ({"queries": BYTES[0], "corpus_scale": np.full(6, np.inf, "f4")}, ValueError, "corpus_scale must be finite"),
        ({"where": np.arange(6)}, TypeError, "where must be a boolean mask, not int"),
        ({"where": np.ones((6, 6), bool)}, ValueError, r"where must have shape \(6,\)"),
        ({"where": np.arange(6) == 2}, ValueError, "k must not exceed the 1 vectors that where selects, but is 2"),
        ({"threads": 0}, ValueError, "threads"),
    ],
)
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=message):
        topk(**{"queries": BYTES, "corpus": BYTES, "k": 2} | changes)
