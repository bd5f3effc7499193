import numpy as np
import oracle
import pytest
from oracle import assert_same, full_range

from acl_py import Linear, dequantize, quantize


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("symmetric", [None, False, True])
@pytest.mark.parametrize("axis", [None, 0, 1, -1, (0, 2), (1,), (0, 1, 2), ()])
@pytest.mark.parametrize("shape", [(3, 5, 37), (1, 4, 1), (2, 0, 3), (7, 131, 149), (2, 5003, 4), (3, 900, 7)])
def test_scales_from_the_data(isa, rng, dtype, symmetric, axis, shape):
    x = (rng.normal(0.3, 1, shape) * rng.random(shape[-1])).astype(np.float32)
    axes = axis if isinstance(axis, tuple) else () if axis is None else (axis,)
    scale, zero = oracle.choose_scale(x, dtype, dtype == np.int8 if symmetric is None else symmetric, axes)
    returned_shape = scale.shape if isinstance(axis, tuple) else () if axis is None else (shape[axis],)

    values, found_scale, found_zero = quantize(x, dtype, axis=axis, symmetric=symmetric, threads=3)

    assert_same(found_scale, scale.reshape(returned_shape), np.float32)
    assert_same(found_zero, zero.reshape(returned_shape), dtype)
    assert_same(values, oracle.quantize(x, scale, zero, dtype), dtype)
    assert_same(quantize(x, dtype, axis=axis, scale=found_scale, zero_point=found_zero)[0], values, dtype)
    restored = (values.astype(np.float32) - zero) * scale
    assert_same(dequantize(values, found_scale, found_zero, axis=axis, threads=3), restored, np.float32)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("scale", [1, 0.1, 3, 1e-42, 1e36, -1, -0.1])
def test_ties_and_saturation(isa, dtype, scale):
    halves = np.arange(-601, 602, dtype=np.float32) / 2 * np.float32(scale)
    x = np.concatenate([halves, np.nextafter(halves, np.inf), np.nextafter(halves, -np.inf), np.float32([3e38, -3e38])])
    assert_same(quantize(x, dtype, scale=scale, zero_point=3)[0], oracle.quantize(x, scale, 3, dtype), dtype)


@pytest.mark.parametrize("x", [[0, 0], [-0.0], [1e-45, 0], [5e-43, -1e-44], [2, 7], [-2, -7], [3e38], 1.5])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_degenerate_ranges(isa, x, dtype):
    x = np.array(x, np.float32)
    scale, zero = oracle.choose_scale(x, dtype, dtype == np.int8)
    values, found_scale, found_zero = quantize(x, dtype)
    assert (found_scale, found_zero) == (scale.item(), zero.item())
    assert_same(values, oracle.quantize(x, scale, zero, dtype), dtype)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32])
def test_dequantize_subtracts_before_rounding(isa, rng, dtype):
    values, zero = full_range(rng, (37, 3), dtype).T, full_range(rng, 3, dtype)
    expected = (values.astype(np.int64) - zero[:, None]).astype(np.float32) * np.float32(0.3)
    assert_same(dequantize(values, 0.3, zero, axis=0), expected, np.float32)


@pytest.mark.parametrize("axis", [1, -2, 7, (0, 5)])
@pytest.mark.parametrize("scale", [0.5, [0.5]])
def test_a_scalar_scale_ignores_the_axis(axis, scale):
    assert dequantize(np.int32([2, -4, 6]), scale, axis=axis).tolist() == [1, -2, 3]
    values, found_scale, zero = quantize([1, -2, 3], scale=scale, zero_point=[1], axis=axis)
    assert (values.tolist(), found_scale.item(), zero.item()) == ([3, -3, 7], 0.5, 1)
    assert dequantize(values, found_scale, zero, axis=axis).tolist() == [1, -2, 3]


@pytest.mark.parametrize("order", [(0, 2, 1), (2, 1, 0), (1, 2, 0)])
@pytest.mark.parametrize("axis", [None, 0, 2, (0, 1)])
@pytest.mark.parametrize("shape", [(4, 33, 50), (1, 70, 300)])
def test_the_order_in_memory_changes_nothing(rng, shape, order, axis):
    x = rng.standard_normal(shape, np.float32)
    permuted = x.transpose(order).copy().transpose(np.argsort(order))
    for one, other in (x, permuted), (x[0], np.asfortranarray(x[0])):
        axis = axis if one.ndim == 3 else None if axis is None else 1
        expected = quantize(one, np.uint8, axis=axis)
        given = {"scale": expected[1], "zero_point": expected[2]}
        for found in quantize(other, np.uint8, axis=axis), quantize(other, np.uint8, axis=axis, **given):
            assert found[0].flags.c_contiguous
            for part, wanted in zip(found, expected, strict=True):
                assert_same(part, wanted, wanted.dtype)


def test_other_floats_and_strides_are_read_as_float32(rng):
    x = rng.normal(size=(9, 20))
    for given in x, x.astype(np.float16), x.astype(">f4"), x.astype(np.float32).T[::-2], x.tolist():
        assert_same(quantize(given)[0], quantize(np.array(given, np.float32, order="C"))[0], np.int8)


@pytest.mark.parametrize("activation", [None, "relu", (-1, 0.5)])
@pytest.mark.parametrize(
    ("x_shape", "outputs"),
    [((37,), 19), ((1, 37), 1), ((5, 1), 3), ((2, 3, 70), 45), ((0, 9), 4), ((2, 9), 0), ((201, 403), 99)],
)
def test_linear(isa, rng, activation, x_shape, outputs):
    x, weight = rng.standard_normal(x_shape, np.float32), rng.standard_normal((outputs, x_shape[-1]), np.float32)
    for bias in None, rng.standard_normal(outputs, np.float32):
        layer, expected = Linear(weight, bias, activation=activation), oracle.linear(x, weight, bias, activation)
        assert (layer.out_features, layer.in_features) == weight.shape
        assert_same(layer(x, threads=3), expected, np.float32)
        assert_same(layer(np.asfortranarray(x, np.float64)), expected, np.float32)


def test_linear_is_close_to_float32(rng):
    x, weight = rng.normal(size=(16, 384)), rng.normal(size=(96, 384))
    assert np.linalg.norm(Linear(weight)(x) - x @ weight.T) < 0.015 * np.linalg.norm(x @ weight.T)


def test_linear_beyond_int32(isa):
    x, weight = np.ones((2, 70_001), np.float32), np.ones((3, 70_001), np.float32)
    assert_same(Linear(weight)(x), oracle.linear(x, weight), np.float32)


@pytest.mark.parametrize(("symmetric", "zero_point"), [(True, 128), (False, 0)])
def test_the_zero_point_that_goes_with_a_given_scale(symmetric, zero_point):
    values, _, found = quantize(np.float32([0, 1]), np.uint8, scale=0.5, symmetric=symmetric)
    assert (found, values.tolist()) == (zero_point, [zero_point, zero_point + 2])
