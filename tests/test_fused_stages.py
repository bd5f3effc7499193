"""The stages that a kernel applies to a tile in its registers. The other kernels must give the same bits by a merge."""

import linear_oracle
import numpy as np
import oracle
import pytest
from oracle import assert_same, full_range, product
from routes import with_rates

import acl_py
from acl_py import Dequantize, Linear, Requantize
from acl_py._inspect import traced

FUSING_METHODS = {"avx512vnni", "avxvnni", "i8mm", "dotprod", "sme-dotprod", "neon-widening"}
# Between them they have tall and narrow tiles, whole and ragged last panels, and rows that make no full tile.
every_shape = pytest.mark.parametrize(("m", "n", "k"), [(24, 48, 32), (31, 24, 35), (104, 13, 21), (17, 141, 70)])


def fused(function, *operands, **arguments):
    with with_rates(small_step=1e5):  # Beside a slow kernel, these shapes would take the small route.
        result, (plan,), _ = traced(function, *operands, **arguments)
    assert (plan.destination == "fused") == (plan.method in FUSING_METHODS)
    return result


@every_shape
@pytest.mark.parametrize(
    ("a_type", "out_type", "clamp"),
    [(np.uint8, np.uint8, None), (np.int8, np.int8, None), (np.uint8, np.int8, (-9, 99))],
)
def test_requantize(isa, rng, m, n, k, a_type, out_type, clamp):
    a, b, bias = full_range(rng, (m, k), a_type), full_range(rng, (k, n), np.int8), rng.integers(-9999, 9999, n)
    sums = product(a, b, 7, 0, bias)
    scale = rng.uniform(-4, 4, n) * 127 / np.abs(sums).max()
    around = np.full((m, n + 3), 77, out_type)
    stage = Requantize(scale, 5, out_type, clamp=clamp)
    fused(acl_py.matmul, a, acl_py.pack(b), a_zero_point=7, bias=bias, stage=stage, out=around[::-1, 1:-2])
    assert_same(around[::-1, 1:-2], oracle.requantize(sums, scale, 5, out_type, "onnx", clamp), out_type)
    assert (around[:, [0, -2, -1]] == 77).all()


@pytest.mark.parametrize("scale", [np.nextafter(np.float32(1), 0), 1, 3, -3, 1e30])
def test_the_largest_sums_saturate_on_their_own_side(isa, scale):
    a, b = np.zeros((24, 20), np.uint8), acl_py.pack(np.zeros((20, 48), np.int8))
    bias = np.resize([2**31 - 2**20, 2**20 - 2**31], 48)
    result = fused(acl_py.matmul, a, b, bias=bias, stage=Requantize(scale, 0, np.int8))
    assert_same(result, np.tile(np.where(bias * float(scale) > 0, 127, -128), (24, 1)), np.int8)


@every_shape
@pytest.mark.parametrize("activation", [None, "relu6"])
def test_dequantize_in_batches(isa, rng, m, n, k, activation):
    a, b = full_range(rng, (2, m, k), np.int8), full_range(rng, (k, n), np.int8)
    zero, bias = full_range(rng, m, np.int8), rng.normal(size=n)
    scales = rng.random((2, m, 1)) / 99, rng.random((2, 1, n)) / 99
    stage = Dequantize(*scales, bias=bias, activation=activation)
    result = fused(acl_py.matmul, a, acl_py.pack(b), a_zero_point=zero, stage=stage)
    for batch in range(2):
        own_scales = [scale[batch].ravel() for scale in scales]
        expected = oracle.dequantize(product(a[batch], b, zero), *own_scales, bias, activation)
        assert_same(result[batch], expected, np.float32)


def test_a_sum_of_zero_stays_zero_where_the_scales_overflow(isa):
    a, b = np.zeros((24, 20), np.uint8), acl_py.pack(np.zeros((20, 48), np.int8))
    row_scale = np.where(np.arange(24) == 13, 1e30, 1)
    assert_same(fused(acl_py.matmul, a, b, stage=Dequantize(row_scale, 1e30)), np.zeros((24, 48)), np.float32)


@every_shape
def test_linear_with_float_columns_and_a_curve(isa, rng, m, n, k):
    x, weight, bias = (rng.standard_normal(shape, np.float32) for shape in [(m, k), (n, k), n])
    layer = Linear(weight, bias, activation="gelu", rotate=16, float_columns=[2, 19])
    assert_same(fused(layer, x), linear_oracle.linear(x, weight, bias, "gelu", 16, [2, 19]), np.float32)
