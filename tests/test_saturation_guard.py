"""AVX2's 16-bit loops, with weights just inside and just outside the bound that makes them exact."""

import numpy as np
import pytest
from oracle import assert_same, product

import acl_py
from acl_py._inspect import packing_of
from acl_py.functions import GemmInterleaved

pytestmark = [
    pytest.mark.skipif("avx2" not in acl_py.available_isas(), reason="needs AVX2"),
    pytest.mark.parametrize("isa", ["avx2"], indirect=True),
    pytest.mark.usefixtures("isa"),
]

# The depths that share a 16-bit sum, from the start of each group of eight.
LANES = {"avx2-pairs": [[0, 1], [2, 3], [4, 5], [6, 7]], "avx2-quads": [[0, 1, 4, 5], [2, 3, 6, 7]]}
# Every lane is at the bound of 128, and the pairs are too large for quads.
INSIDE = {
    "avx2-pairs": [[64, 64], [127, 1], [-64, -64], [-128, 0], [-1, -127]],
    "avx2-quads": [[32] * 4, [-32] * 4, [127, 1, -128, 0], [0, -128, 0, 127], [125, 1, 1, 1]],
}
# A lane, and how many of its values must leave it.
OUTSIDE = {
    "avx2-pairs": [([65, 64], 1), ([2, 127], 1), ([-64, -65], 1), ([-128, -1], 1), ([-128, -128], 1)],
    "avx2-quads": [([32, 32, 32, 33], 1), ([-33, -32, -32, -32], 1), ([127, -128, 2, -1], 2), ([-128] * 4, 3)],
}


def weights_inside(method, k, n):
    b = np.zeros((-(-k // 8), 8, n), np.int8)
    for column in range(n):
        for lane in LANES[method]:
            b[:, lane, column] = INSIDE[method][column % 5]
    return b.reshape(-1, n)[:k]


def assert_exact(rng, b, method, outliers):
    for weights in b, b.view(np.uint8) ^ np.uint8(128):
        packed = acl_py.pack(weights)
        assert packing_of(packed) == (method, outliers)
        assert_same(packed.unpack(), weights, weights.dtype)
        for m in 1, 3, 9, 17:
            shape = m, len(b)
            for a in np.full(shape, 255, np.uint8), np.full(shape, 127, np.int8), rng.choice(np.uint8([0, 255]), shape):
                assert_same(acl_py.matmul(a, packed), product(a, weights))


@pytest.mark.parametrize("method", LANES)
@pytest.mark.parametrize("k", [8, 61, 68, 2500])
def test_just_inside(rng, method, k):
    assert_exact(rng, weights_inside(method, k, 35), method, 0)


@pytest.mark.parametrize(("method", "values", "leaving"), [(name, *case) for name in LANES for case in OUTSIDE[name]])
def test_just_outside_in_each_place(rng, method, values, leaving):
    """Each lane of each column in turn, in the first and last groups of K and those between."""
    lanes = LANES[method]
    b = weights_inside(method, 8 * 240 + 3, 19)
    places = [(column, lane) for column in range(19) for lane in lanes]
    for (column, lane), group in zip(places, np.linspace(0, 239, len(places), dtype=int), strict=True):
        b[8 * group + np.array(lane), column] = values
    assert_exact(rng, b, method, leaving * len(places))


@pytest.mark.parametrize("method", LANES)
@pytest.mark.parametrize("k", range(410, 425))
def test_just_outside_at_the_end_of_k(rng, method, k):
    b = weights_inside(method, k, 19)
    b[-8:, 18] = 0
    b[k // 2 * 2 - 2 : k // 2 * 2, 18] = 65, 64
    assert_exact(rng, b, method, 1)


@pytest.mark.parametrize("method", LANES)
@pytest.mark.parametrize("m", [1, 5, 37])
@pytest.mark.parametrize("block", [16, 48, 128])
def test_outliers_on_both_sides_of_each_block_of_k(rng, method, m, block):
    b = weights_inside(method, 400, 35)
    for group in range(50):
        b[8 * group + np.array(LANES[method][-(group % 2)]), group % 35] = OUTSIDE[method][0][0]
    assert packing_of(acl_py.pack(b)) == (method, 50)
    for a in np.full((m, 400), 255, np.uint8), rng.choice(np.uint8([0, 255]), (m, 400)):
        c, function = np.empty((m, 35), np.int32), GemmInterleaved()
        function.configure(a, b, c, pretranspose_b=True, inner_block_size=block, outer_block_size=16)
        function.run()
        assert_same(c, product(a, b))


@pytest.mark.parametrize("method", LANES)
@pytest.mark.parametrize("crowded", [slice(0, 16), slice(70, 90), slice(-5, None)])
@pytest.mark.parametrize("block", [48, 400])
def test_outliers_crowded_into_a_few_of_many_columns(rng, method, crowded, block):
    """The remedy keeps its own pace beside the multiplying loop, so here it runs far ahead of that, or behind."""
    b = weights_inside(method, 400, 300)
    b.reshape(50, 8, -1)[:40, LANES[method][0], crowded] = np.int8(OUTSIDE[method][0][0])[:, None]
    assert packing_of(acl_py.pack(b)) == (method, 40 * len(b[0, crowded]))
    for m in 1, 7, 16:
        a, c, function = rng.integers(0, 256, (m, 400), np.uint8), np.empty((m, 300), np.int32), GemmInterleaved()
        function.configure(a, b, c, pretranspose_b=True, inner_block_size=block, outer_block_size=304)
        function.run()
        assert_same(c, product(a, b))


@pytest.mark.parametrize(("k", "method", "outliers"), [(2**18, "avx2-quads", 1), (2**18 + 2, "avx2-widening", 0)])
def test_the_deepest_outlier(k, method, outliers):
    a, b = np.full((2, k), 255, np.uint8), np.zeros((k, 2), np.int8)
    a[1, : k // 2], b[-2:, 1] = 1, 127
    packed = acl_py.pack(b)
    assert packing_of(packed) == (method, outliers)
    for left in a, a[1]:
        assert_same(acl_py.matmul(left, packed), product(left, b))


@pytest.mark.parametrize("clean_rows", [0, 1000])
def test_too_many_outliers_take_the_widening_loop(rng, clean_rows):
    """Also when they lie beyond the rows that packing samples."""
    b = np.full((1500, 19), -128, np.int8)
    b[:clean_rows] = 1
    assert_exact(rng, b, "avx2-widening", 0)
