"""`acl_py.sklearn` against scikit-learn's own neighbours."""

import numpy as np
import pytest
from support import require_module
from threadpoolctl import threadpool_limits

require_module("sklearn")

from sklearn import neighbors  # noqa: E402
from sklearn.cluster import DBSCAN  # noqa: E402
from sklearn.manifold import TSNE  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402
from sklearn.utils.estimator_checks import check_estimator  # noqa: E402

from acl_py.sklearn import KNeighborsTransformer  # noqa: E402

BOTH = KNeighborsTransformer, neighbors.KNeighborsTransformer
pytestmark = [
    pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning"),
    pytest.mark.parametrize("metric", ["euclidean", "cosine"]),
]


@pytest.fixture
def blobs(rng):
    labels = rng.integers(4, size=240)
    return rng.standard_normal((4, 30))[labels] + 0.4 * rng.standard_normal((240, 30)), labels


def test_it_passes_scikit_learns_checks(metric):
    check_estimator(KNeighborsTransformer(metric=metric), on_skip=None)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_graph_is_scikit_learns(blobs, metric, mode):
    samples = blobs[0]
    fitted = [kind(n_neighbors=7, mode=mode, metric=metric, n_jobs=-1).fit(samples[:200]) for kind in BOTH]
    ours, theirs = (transformer.transform(samples) for transformer in fitted)
    assert (ours.format, ours.shape, ours.dtype) == (theirs.format, theirs.shape, theirs.dtype)
    np.testing.assert_array_equal(ours.indptr, theirs.indptr)
    np.testing.assert_array_equal(ours.indices, theirs.indices)
    np.testing.assert_allclose(ours.data, theirs.data, atol=1e-6)
    assert ours.data.min() >= 0
    np.testing.assert_array_equal(*(transformer.get_feature_names_out() for transformer in fitted))


def test_samples_that_are_nearly_parallel_or_zero(rng, metric):
    samples = 1000 + rng.standard_normal((300, 3))
    samples[0] = 0
    ours, theirs = (kind(metric=metric).fit(samples).transform(samples.copy()) for kind in BOTH)
    np.testing.assert_array_equal(ours[1:].indices, theirs[1:].indices)
    np.testing.assert_allclose(ours[0].data, theirs[0].data, rtol=1e-6)


def test_it_feeds_a_classifier_and_dbscan(blobs, metric):
    samples, labels = blobs
    classifier = neighbors.KNeighborsClassifier(5, metric="precomputed")
    noisy = np.where(np.arange(200) % 3, labels[:200], 0)
    votes = [
        make_pipeline(kind(metric=metric), classifier).fit(samples[:200], noisy).predict_proba(samples[200:])
        for kind in BOTH
    ]
    np.testing.assert_array_equal(*votes)
    dbscan = DBSCAN(eps=0.1 if metric == "cosine" else 2.6, metric="precomputed")
    clusters = [make_pipeline(kind(n_neighbors=20, metric=metric), dbscan).fit_predict(samples) for kind in BOTH]
    np.testing.assert_array_equal(*clusters)
    assert clusters[0].max() >= 2


def test_it_feeds_tsne(blobs, metric):
    samples, labels = blobs[0][:80], blobs[1][:80]
    tsne = TSNE(perplexity=8, metric="precomputed", init="random", max_iter=300, random_state=0)
    with threadpool_limits(1):  # Its threads wait for each other, which on a busy machine takes long.
        flat = make_pipeline(KNeighborsTransformer(26, metric=metric), tsne).fit_transform(samples)
    nearest = neighbors.NearestNeighbors(n_neighbors=1).fit(flat).kneighbors()[1][:, 0]
    assert np.mean(labels[nearest] == labels) > 0.9


@pytest.mark.parametrize(
    ("name", "value"), [("n_neighbors", 0), ("n_neighbors", 9), ("mode", "graph"), ("metric", "l1"), ("n_jobs", 0)]
)
def test_a_bad_parameter_is_named(metric, name, value):
    with pytest.raises(ValueError, match=f"^{name}"):
        KNeighborsTransformer(metric=metric).set_params(**{name: value}).fit_transform(np.eye(9))
