"""Linear's options, bit for bit."""


import tracemalloc

import linear_oracle
import numpy as np
import pytest
from oracle import assert_same, bell_shaped, full_range
from support import require_module

from acl_py import Linear

F32 = np.float32
SHAPES = [(1, 1, 1), (3, 5, 7), (1, 149, 75), (37, 83, 69), (70, 17, 16), (5, 300, 515), (301, 35, 259), (18, 9, 6403)]
every_shape = pytest.mark.parametrize(("m", "n", "k"), SHAPES)


def normal(rng, *shape):
    return rng.standard_normal(shape, F32)


def relative_error(found, true):
    return np.linalg.norm(found - true) / np.linalg.norm(true)


@every_shape
@pytest.mark.parametrize(
    ("rotate", "columns", "activation"), [(64, 0, None), (None, 1, "relu"), (64, 4, "gelu"), (256, 7, (-1, 2))]
)
def test_rotation_and_float_columns(isa, rng, m, n, k, rotate, columns, activation):
    x, weight, bias, chosen = normal(rng, m, k), normal(rng, n, k), normal(rng, n), rng.permutation(k)[:columns]
    layer = Linear(weight, bias, activation=activation, rotate=rotate, float_columns=chosen)
    expected = linear_oracle.linear(x, weight, bias, activation, rotate, chosen)
    for threads in 1, 3:
        assert_same(layer(x, threads=threads), expected, F32)
    assert_same(layer(x[-1]), expected[-1], F32)


@pytest.mark.parametrize("rotate", [None, 2, 4, 8, 16, 32, 64, 128, 256])
def test_every_run_with_every_remainder(isa, rng, rotate):
    for k in [*range(1, 20), 31, 48, 63, 65, 100, 127, 192, 255, 511]:
        x, weight = normal(rng, 3, k), normal(rng, 2, k)
        assert_same(Linear(weight, rotate=rotate)(x), linear_oracle.linear(x, weight, rotate=rotate), F32)


def test_rows_are_rounded_as_a_true_division_would(isa, rng):
    """Values at and next to ties, with scales from the subnormal to the largest."""
    scale = F32(rng.uniform(1, 2, (2000, 1)) * 2.0 ** rng.integers(-149, 119, (2000, 1)))
    x = F32((rng.integers(0, 255, (2000, 40)) + 0.5) * scale)
    x = (x.view(np.int32) + rng.integers(0, 3, x.shape, np.int32) - (x > 0)).view(F32)
    x[:, :1] = 255 * scale
    x[::2] *= -1
    layer = Linear.from_quantized(np.eye(40, dtype=np.int8), 1.0)
    assert_same(layer(x), linear_oracle.from_quantized(x, np.eye(40, dtype=np.int8), 1.0), F32)


def test_the_options_save_accuracy_from_large_inputs(rng):
    x, weight = normal(rng, 32, 256), normal(rng, 64, 256)
    x[:, [3, 200]] *= 100
    weight[:, [3, 200]] /= 100
    options = [{}, {"rotate": 64}, {"rotate": 64, "float_columns": {200, 3}}]
    plain, rotated, both = (relative_error(Linear(weight, **each)(x), x @ weight.T) for each in options)
    assert plain > 1.5 * rotated > 4 * both and both < 0.015


@every_shape
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_from_quantized(isa, rng, m, n, k, dtype):
    x, bias, scale = normal(rng, m, k), normal(rng, n), normal(rng, n) * (np.arange(n) != 2)
    zero_point, offset = full_range(rng, n, dtype), normal(rng, n)
    for values in full_range(rng, (n, k), dtype), bell_shaped(rng, (n, k), dtype=dtype):
        for parameters in (F32(0.5), 0, 0), (F32(-0.5), 7, 0.25), (scale, zero_point, 0), (scale, zero_point, offset):
            layer = Linear.from_quantized(values, *parameters[:2], offset=parameters[2], bias=bias, activation="silu")
            assert_same(layer(x, threads=2), linear_oracle.from_quantized(x, values, *parameters, bias, "silu"), F32)
            factor, zero, addend = (F32(parameter).reshape(-1, 1) for parameter in parameters)
            assert_same(layer.dequantize(), (values - zero) * factor + addend, F32)
        assert_same(layer.to_arrays()["weight"], values, dtype)


def test_zero_points_that_take_a_sum_beyond_int32(isa):
    x, values = np.ones((2, 34_000), F32), np.full((3, 34_000), 127, np.int8)
    found = Linear.from_quantized(values, 0.5, -128, offset=2)(x)
    assert_same(found, linear_oracle.from_quantized(x, values, 0.5, -128, 2), F32)


def test_dequantize_undoes_the_rotation_and_looks_up_rows(isa, rng):
    weight = normal(rng, 40, 100)
    layer = Linear(weight, rotate=32, float_columns=[99, 5])
    whole = layer.dequantize()
    assert relative_error(whole, weight) < 0.01
    assert_same(whole[:, [5, 99]], weight[:, [5, 99]], F32)
    for rows in 3, -1, [], [[39, 0], [0, -40]], np.uint8([7]), slice(30, 2, -9):
        assert_same(layer.dequantize(rows), whole[rows], F32)


@pytest.mark.parametrize("options", [{}, {"rotate": 16, "float_columns": [2, 36]}])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4", "longdouble", "bfloat16", "float8_e4m3fn"])
def test_x_of_any_float_type_and_layout(isa, rng, options, dtype):
    dtype = getattr(require_module("ml_dtypes"), dtype) if "float" in dtype else dtype
    layer, x = Linear(normal(rng, 19, 37), **options), rng.normal(size=(3, 40, 74)).astype(dtype)
    unaligned = np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    layouts = [x[..., ::-2], x[:, 1:, :37], x[::-1, None, :, 37:], x.swapaxes(0, 1)[..., :37], x[0, :37].T]
    for given in *layouts, unaligned[..., :37], np.broadcast_to(x[0, 0, 0], (2, 5, 37)), x[:, :0, :37]:
        assert_same(layer(given), layer(np.ascontiguousarray(given, F32)), F32)


def test_every_float16_is_widened_exactly():
    x, layer = np.arange(2**16, dtype=np.uint16).view(np.float16)[:, None], Linear([[1.0]], float_columns=[0])
    finite = np.isfinite(x[:, 0])
    assert_same(layer(x[finite]), x[finite], F32)
    for value in x[~finite][::128]:
        with pytest.raises(ValueError, match="NaN or infinity"):
            layer(value)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_call_makes_no_copy_of_x(rng, dtype):
    layer, x = Linear(normal(rng, 4, 256), rotate=64, float_columns=[1]), np.ones((8, 512, 256), dtype)[:, 1:]
    tracemalloc.start()
    layer(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.size / 4


def test_out_may_have_any_layout_and_may_be_x(isa, rng):
    layer, x = Linear(normal(rng, 300, 300), activation="gelu", float_columns=[0]), normal(rng, 2, 33, 300)
    expected, room = layer(x), np.zeros((2, 34, 600), F32)
    for out in np.empty_like(x), np.empty_like(x, order="F"), room[:, 1:, ::2], room.reshape(68, -1)[:66, ::-2], x:
        given = x.reshape(out.shape)
        assert layer(given, out=out) is out
        assert_same(out.reshape(x.shape), expected, F32)


@pytest.mark.parametrize("options", [{}, {"rotate": 8}, {"float_columns": [0, 40]}])
@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf, -np.inf])
def test_what_is_not_finite_is_found_anywhere(isa, options, value):
    layer = Linear(np.ones((2, 75)), **options)
    for place in range(0, 20 * 75, 19):
        x = np.ones((20, 75), F32)
        x.flat[place] = value
        with pytest.raises(ValueError, match=r"^x holds NaN or infinity"):
            layer(x)


W, Q = np.ones((3, 4)), np.ones((3, 4), np.int8)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        *((lambda run=run: Linear(W, rotate=run), ValueError, "^rotate") for run in (0, 1, 48, 512)),
        (lambda: Linear(W, rotate=64.0), TypeError, "^rotate"),
        (lambda: Linear(W, rotate=True), (TypeError, ValueError), "^rotate"),
        *((lambda c=c: Linear(W, float_columns=c), ValueError, "^float_columns") for c in ([4], [-1], [1, 1], 2)),
        *((lambda c=c: Linear(W, float_columns=c), TypeError, "^float_columns") for c in ([0.5], [True, False])),
        (lambda: Linear(W * np.inf, float_columns=range(4)), ValueError, "^weight .*infinity"),
        (lambda: Linear(W * 3e38, rotate=4), ValueError, "weight overflows"),
        (lambda: Linear(W, activation="swish"), ValueError, "^activation .*silu"),
        (lambda: Linear(W, bits=5), ValueError, "^bits"),
        (lambda: Linear(W, rotate=4)(np.full(4, 3e38)), ValueError, "range of x overflows"),
        (lambda: Linear.from_quantized(Q, 1, offset=[0, 1, 0])(np.full(4, 3e38)), ValueError, "range of x overflows"),
        (lambda: Linear(W)(W, out=np.empty((3, 3))), TypeError, "^out .*float32"),
        (lambda: Linear(W)(W, out=np.empty((2, 3), F32)), ValueError, r"^out .*\(3, 3\)"),
        (lambda: Linear(W)(W, out=np.broadcast_to(F32(0), (3, 3))), ValueError, "^out "),
        (lambda: Linear(W).dequantize([3]), IndexError, "^rows holds 3"),
        (lambda: Linear(W).dequantize([0.0]), TypeError, "^rows"),
        (lambda: Linear.from_quantized(W, 1), TypeError, "values"),
        (lambda: Linear.from_quantized(Q[0], 1), ValueError, "^values .*shape"),
        (lambda: Linear.from_quantized(Q, [1] * 4), ValueError, "^scale .*shape"),
        (lambda: Linear.from_quantized(Q, None), TypeError, "^scale"),
        (lambda: Linear.from_quantized(Q, np.nan), ValueError, "^scale .*NaN"),
        (lambda: Linear.from_quantized(Q, 1, 128), ValueError, "^zero_point"),
        (lambda: Linear.from_quantized(Q, 1, 0.5), TypeError, "^zero_point"),
        (lambda: Linear.from_quantized(Q, 1, offset=np.inf), ValueError, "^offset"),
        (lambda: Linear.from_arrays([]), TypeError, "^arrays"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
