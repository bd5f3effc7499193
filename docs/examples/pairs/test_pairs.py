"""Checks the installed example against NumPy."""

import numpy as np
import pairs
import pytest


def vectors(seed, shape):
    return np.random.default_rng(seed).integers(-128, 128, shape, np.int8)


@pytest.mark.parametrize("threads", [None, 1, 3])
@pytest.mark.parametrize(
    ("m", "n", "depth"), [(1, 5000, 96), (300, 700, 33), (90, 3, 8), (0, 9, 4), (4, 0, 3), (2, 9, 0)]
)
def test_every_close_pair_is_found(m, n, depth, threads):
    a, b = vectors(1, (depth, m)).T, vectors(2, (n, depth))
    distances = np.square(a[:, None].astype(np.int32) - b).sum(axis=2)
    radius = int(np.sort(distances, axis=None)[distances.size // 20]) if distances.size else 0
    np.testing.assert_array_equal(pairs.within(a, b, radius, threads=threads), np.argwhere(distances <= radius))


@pytest.mark.parametrize("threads", [1, 3])
def test_the_limit(threads):
    a = vectors(1, (900, 64))
    assert len(pairs.within(a, a, 0, limit=900, threads=threads)) == 900
    with pytest.raises(ValueError, match="limit"):
        pairs.within(a, a, 0, limit=899, threads=threads)


def test_a_failure_of_the_product_is_raised():
    long = np.full((1, 140_000), -128, np.int8)
    with pytest.raises(OverflowError, match="does not fit"):
        pairs.within(long, long, 0)
