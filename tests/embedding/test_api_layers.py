import numpy as np
import oracle
import pytest
from downstream import ACL, call

import acl_py


def quantized(later, x, dtype, threads=0):
    values, scale, zero = np.empty(x.shape, dtype), np.empty(len(x), np.float32), np.empty(len(x), np.int32)
    return call(later.quantize_rows, x, values, scale, zero, threads), values, scale, zero


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (37, 5), (3, 20_001), (900, 333)])
def test_rows_are_rounded_as_documented(isa, later, rng, dtype, shape):
    x = rng.standard_normal((shape[0], shape[1] + 2), np.float32)[::-1, 2:]
    x *= rng.choice(np.float32([0, 1, 1e9]), (len(x), 1))
    status, *found = quantized(later, x, dtype, 3)
    low, high = x.min(1, initial=0), x.max(1, initial=0)
    scale = np.maximum(-low, high) / np.float32(127) if dtype == np.int8 else (high - low) / np.float32(255)
    scale[scale == 0] = 1
    zero = np.rint(-low / scale) * (dtype == np.uint8)
    values = np.clip(np.rint(x / scale[:, None]) + zero[:, None], np.iinfo(dtype).min, np.iinfo(dtype).max)
    assert status == ACL.OK
    for part, expected in zip(found, (values, scale, zero), strict=True):
        np.testing.assert_array_equal(part, expected)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_bad_rows_are_refused(later, dtype):
    x, scale, zero = np.ones((2, 4), np.float32), np.empty(2, np.float32), np.empty(2, np.int32)
    values = np.empty((2, 4), dtype)
    assert quantized(later, x * np.nan, dtype)[0] == ACL.NOT_FINITE
    assert quantized(later, x[:, ::2], dtype)[0] == quantized(later, values, dtype)[0] == ACL.BAD_A
    assert quantized(later, x, np.int32)[0] == ACL.BAD_OUT
    assert quantized(later, x, dtype, -1)[0] == ACL.BAD_THREADS
    assert call(later.quantize_rows, x, values[:1], scale, zero, 0) == ACL.BAD_SHAPES
    assert call(later.quantize_rows, x, values, x[0], zero, 0) == ACL.BAD_OVERLAP
    assert call(later.quantize_rows, x, values, scale, (0, 0), 0) == (ACL.OK if dtype == np.int8 else ACL.NULL_ARGUMENT)


@pytest.mark.parametrize("options", [{}, {"rotate": 16, "float_columns": [3], "activation": "gelu"}, {"bits": 4}])
@pytest.mark.parametrize("order", "CF")
def test_a_borrowed_layer_gives_pythons_bits(isa, later, rng, options, order):
    layer = acl_py.Linear(rng.standard_normal((150, 70)), rng.standard_normal(150), **options)
    x, out = np.asarray(rng.standard_normal((200, 70), np.float32), order=order), np.empty((200, 150), "f4", order)
    assert later.linear_shape(layer) == (70, 150)
    assert call(later.linear_run, layer, x, out, 2) == ACL.OK
    oracle.assert_same(out, layer(x), np.float32)


def test_bad_calls_of_a_layer_are_refused(later):
    layer, x = acl_py.Linear(np.ones((3, 3))), np.ones((2, 3), np.float32)
    for arguments, status in [
        ((None, x, x.copy(), 0), ACL.BAD_LINEAR),
        ((acl_py.Linear.__new__(acl_py.Linear), x, x.copy(), 0), ACL.BAD_LINEAR),
        ((layer, None, x, 0), ACL.NULL_ARGUMENT),
        ((layer, x.astype(np.int8), x, 0), ACL.BAD_A),
        ((layer, x, x.astype(np.int32), 0), ACL.BAD_OUT),
        ((layer, x, x[:1].copy(), 0), ACL.BAD_SHAPES),
        ((layer, x, x, 0), ACL.BAD_OVERLAP),
        ((layer, x, x.copy(), 5000), ACL.BAD_THREADS),
        ((layer, x * np.inf, x, 0), ACL.NOT_FINITE),
    ]:
        assert call(later.linear_run, *arguments) == status
