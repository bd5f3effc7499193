import numpy as np
import oracle
import pytest
from oracle import assert_same, full_range, product
from routes import every_route

import acl_py
from acl_py import Dequantize, Requantize

ROUNDINGS = ["onnx", "gemmlowp", "ruy", "twice_up"]
EXTREMES = [0, 1, -1, 2**31 - 1, 2**31 - 2, -(2**31), 1 - 2**31, 2**30, -(2**30), 2**24 + 1, -(2**24) - 3]


def apply(stage, sums, columns):
    """Runs the stage on chosen sums, `columns` at a time: 1 is all tail, and 64 all vector body."""
    a, b = np.zeros((2, 1), np.int8), np.zeros((1, columns), np.int8)
    bias = np.resize(np.array(sums, np.int32), (-(-len(sums) // columns), 1, columns))
    result = acl_py.matmul(np.broadcast_to(a, (len(bias), 2, 1)), b, bias=bias, stage=stage)
    return result[:, 1].ravel()[: len(sums)]


def around_ties(shift):
    halves = [odd * 2 ** max(shift, 0) for odd in (-255, -5, -3, -1, 1, 3, 5, 253)]
    return [x for half in halves for x in range(half - 2, half + 3) if abs(x) < 2**31]


@every_route
@pytest.mark.parametrize(("rounding", "dtype"), [("onnx", np.int8), ("gemmlowp", np.uint8), ("ruy", np.int16)])
def test_requantize_on_every_route(isa, rng, route, rounding, dtype):
    a, b = full_range(rng, (route.m, route.k), np.uint8), full_range(rng, (route.k, route.n), np.int8)
    bias = rng.integers(-9999, 9999, route.n)
    sums = product(a, b, 128, 1, bias)
    scale = rng.uniform(0.5, 2, route.n) * np.iinfo(dtype).max / np.abs(sums).max()
    stage = Requantize(scale, 3, dtype, rounding=rounding)
    result = route.matmul(a, b, a_zero_point=128, b_zero_point=1, bias=bias, stage=stage)
    rows = slice(None, None, 1 + sums.size // 3000)  # the oracle works in Python integers
    assert_same(result[rows], oracle.requantize(sums[rows], scale, 3, dtype, rounding), dtype)


@every_route
@pytest.mark.parametrize("activation", [None, "relu6"])
def test_dequantize_on_every_route(isa, rng, route, activation):
    a, b = full_range(rng, (route.m, route.k), np.int8), full_range(rng, (route.k, route.n), np.uint8)
    scales, bias = (rng.random(route.m) / 99, rng.random(route.n) / 99), rng.normal(size=route.n)
    stage = Dequantize(*scales, bias=bias, activation=activation)
    expected = oracle.dequantize(product(a, b, -1, 127, 5), *scales, bias, activation)
    assert_same(route.matmul(a, b, a_zero_point=-1, b_zero_point=127, bias=5, stage=stage), expected, np.float32)


@pytest.mark.parametrize("rounding", ROUNDINGS[1:])
@pytest.mark.parametrize("multiplier", [0, 1, 2**30, 2**30 + 1, 1518500250, 2**31 - 1])
def test_fixed_point_on_ties_and_extremes(isa, rounding, multiplier):
    for shift in -(2**31) + 1, -40, -32, -31, -30, -8, -1, 0, 1, 2, 15, 16, 29, 30, 31, 32, 64, 2**31 - 1:
        modest = max(-64, min(shift, 64))  # further shifts change nothing
        sums = EXTREMES + around_ties(modest)
        stage = Requantize.fixed_point(multiplier, shift, -5, np.int16, rounding=rounding)
        expected = oracle.requantize(sums, None, -5, np.int16, rounding, multiplier=multiplier, shift=modest)
        for columns in 1, 7, 64:
            assert_same(apply(stage, sums, columns), expected, np.int16)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
def test_scales_on_ties_and_extremes(isa, rounding, dtype):
    scales = [0, 1e-40, 2**-32, 2**-31, 2**-24, 2**-9, 0.1, 0.25, 0.5, 1 - 2**-33, 1, 1.5, 1e6, 3e38]
    for scale in [*scales, -(2**-31), -0.1, -0.25, 2**-33 - 1, 2**-31 - 1, -1.5, -3e38]:
        sums = EXTREMES + around_ties(oracle.fixed_point(scale)[1])
        expected = oracle.requantize(sums, scale, 101, dtype, rounding)
        for columns in 1, 7, 64:
            assert_same(apply(Requantize(scale, 101, dtype, rounding=rounding), sums, columns), expected, dtype)


@pytest.mark.parametrize("rounding", ROUNDINGS[1:])
def test_each_column_has_its_own_shift(isa, rng, rounding):
    multiplier, shift = rng.integers(2**30, 2**31, 75), rng.permutation(np.arange(-37, 38))
    sums = rng.integers(-(2**31), 2**31, 75) >> np.clip(17 - shift, 0, 31)
    expected = oracle.requantize(sums, None, 0, np.int16, rounding, multiplier=multiplier, shift=shift)
    stage = Requantize.fixed_point(multiplier, shift, dtype=np.int16, rounding=rounding)
    assert_same(apply(stage, sums, 75), expected, np.int16)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("clamp", [(10, 90), (7, 7), (-1000, 20), (200, 1000)])
def test_clamp_comes_after_the_zero_point(isa, rounding, clamp):
    sums = list(range(-300, 700, 3))
    stage = Requantize(0.5, 40, np.uint8, rounding=rounding, clamp=clamp)
    assert_same(apply(stage, sums, 21), oracle.requantize(sums, 0.5, 40, np.uint8, rounding, clamp), np.uint8)


def test_negative_scales(isa):
    a, b = np.int8([[2, 3]]), np.uint8([[0, 15], [9, 3]])
    assert acl_py.matmul(a, b, b_zero_point=8, stage=Dequantize(1, [-0.5, 0.25])).tolist() == [[6.5, -0.25]]
    assert acl_py.matmul(a, b, b_zero_point=8, stage=Dequantize(-2, [-0.5, 0.25])).tolist() == [[-13, 0.5]]


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_a_broadcast_scale_is_that_of_each_column(isa, rounding):
    stage = Requantize(np.broadcast_to(-0.3, 21), rounding=rounding)
    assert_same(apply(stage, range(-50, 50), 21), oracle.requantize(range(-50, 50), -0.3, rounding=rounding), np.int8)


@pytest.mark.parametrize("activation", ["relu", (-0.5, 0.25)])
@pytest.mark.parametrize("shapes", [((), ()), ((3, 1, 1), (2, 1, 1, 1)), ((2, 3, 5, 1), (3, 1, 19))])
def test_each_batch_has_its_own_scales(isa, rng, activation, shapes):
    a, b = full_range(rng, (2, 3, 5, 9), np.uint8), full_range(rng, (9, 19), np.int8)
    a_scale, b_scale, bias = (rng.normal(size=shapes[axis]) / 99 for axis in (0, 1, 1))
    result = acl_py.matmul(a, b, stage=Dequantize(a_scale, b_scale, bias=bias, activation=activation))
    assert_same(result, oracle.dequantize(product(a, b), a_scale, b_scale, bias, activation), np.float32)


def test_sums_beyond_int32(isa):
    a, b = np.full((2, 40_001), 255, np.uint8), np.full((40_001, 19), 255, np.uint8)
    assert_same(acl_py.matmul(a, b, stage=Dequantize(0.3)), oracle.dequantize(product(a, b), 0.3), np.float32)
    with pytest.raises(OverflowError):
        acl_py.matmul(a, b, stage=Requantize(1e-9))


@pytest.mark.parametrize("stage", [Requantize(1e-3), Requantize(0.1, dtype=np.int16), Dequantize(0.1)], ids=repr)
def test_stages_write_only_into_out(isa, rng, stage):
    a, b = full_range(rng, (5, 9), np.int8), full_range(rng, (9, 37), np.int8)
    for where in np.s_[1:6, 1:38], np.s_[5:0:-1, 1:75:2]:
        frame = np.full((7, 76), 7, stage.dtype)
        expected = frame.copy()
        expected[where] = acl_py.matmul(a, b, stage=stage)
        acl_py.matmul(a, b, stage=stage, out=frame[where])
        assert_same(frame, expected, stage.dtype)


def test_stages_are_immutable():
    scale = np.float32([1, 2])
    stage = Requantize(scale)
    scale[:] = 0
    assert stage.scale.tolist() == [1, 2]
    with pytest.raises(AttributeError, match="immutable"):
        stage.zero_point = 1
    with pytest.raises(AttributeError, match="immutable"):
        del stage.scale
    with pytest.raises(ValueError, match="read-only"):
        stage.scale[0] = 0
