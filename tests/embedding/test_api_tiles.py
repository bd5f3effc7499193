"""Products that hand their tiles to a callback."""

import numpy as np
import oracle
import pytest
from downstream import ACL, call
from oracle import assert_same, full_range

SHAPES = [(1, 5000, 70), (4500, 1, 65), (300, 3, 40), (5, 9, 3), (330, 290, 110), (900, 7, 300), (4, 5, 0), (0, 5, 3)]



def tiled(later, a, b, shape, dtype, **options):
    out, visits = np.zeros(shape, dtype), np.zeros(shape, np.int32)
    return call(later.matmul_tiles, a, b, out, visits, **{"threads": 3} | options), out, visits


@pytest.mark.parametrize("dtypes", oracle.SIGN_PAIRS)
def test_each_element_comes_once(later, form, isa, rng, dtypes):
    for index, (m, n, k) in enumerate(SHAPES):
        a, b = full_range(rng, (m, k), dtypes[0]), full_range(rng, (n, k), dtypes[1]).T
        a, b = (np.asfortranarray(a), np.ascontiguousarray(b)) if rng.random() < 0.3 else (a, b)
        options = {
            "a_zero_point": full_range(rng, m, dtypes[0]).astype(np.int32),
            "b_zero_point": full_range(rng, n, dtypes[1]).astype(np.int32),
        }
        dtype = (np.int32, np.int64)[(index + (dtypes[0] == np.int8)) % 2]
        for given in {}, options:
            status, out, visits = tiled(later, a, form(b), (m, n), dtype, **given)
            assert status == ACL.OK and (visits == 1).all()
            assert_same(out, oracle.product(a, b, **given), dtype)


@pytest.mark.parametrize(("m", "n", "k"), SHAPES[:6])
def test_tiles_have_been_through_the_stage(later, form, rng, m, n, k):
    a, b = full_range(rng, (m, k), np.uint8), full_range(rng, (k, n), np.int8)
    a_scale, b_scale = (rng.uniform(0, 2e-3, count).astype(np.float32) for count in (m, n))
    options = {"stage": ACL.DEQUANTIZE, "a_scale": a_scale, "b_scale": b_scale, "low": 0}
    expected = oracle.dequantize(oracle.product(a, b), a_scale, b_scale, None, "relu")
    assert_same(tiled(later, a, form(b), (m, n), np.float32, **options)[1], expected, np.float32)
    out = tiled(later, a, form(b), (m, n), np.int8, stage=ACL.REQUANTIZE_ONNX, scale=b_scale[:1])[1]
    assert_same(out, oracle.requantize(oracle.product(a, b), b_scale[0]), np.int8)


@pytest.mark.parametrize("status", [-7, ACL.NO_MEMORY])
def test_a_status_from_the_callback_stops_the_product(later, status):
    a = np.ones((3000, 64), np.int8)
    returned, _, visits = tiled(later, a, a.T, (3000, 3000), np.int32, status=status)
    assert returned == status and 0 < np.count_nonzero(visits) < visits.size / 10


def test_failures(later):
    a = np.full((2, 40_000), 255, np.uint8)
    assert tiled(later, a, a.T, (2, 2), np.int32)[0] == ACL.OUT_OF_RANGE
    for b, dtype, options, expected in [
        (a.T, np.float32, {}, ACL.BAD_OUT),
        (a, np.int32, {}, ACL.BAD_SHAPES),
        (a.T, np.int32, {"accumulate": True}, ACL.BAD_STAGE),
        (a.T, np.int32, {"threads": -1}, ACL.BAD_THREADS),
    ]:
        status, _, visits = tiled(later, a, b, (2, 2), dtype, **options)
        assert status == expected and not visits.any()
    assert set(later.statuses_for_null()) == {ACL.NULL_ARGUMENT}


@pytest.mark.parametrize("form", ["packed", "borrowed"], indirect=True)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "float32"])
def test_the_shape_of_a_packed_matrix(later, form, dtype):
    for shape in (5, 37), (0, 2), (300, 1):
        assert later.packed_shape(form(np.ones(shape, dtype))) == (*shape, getattr(ACL, dtype.upper()))
