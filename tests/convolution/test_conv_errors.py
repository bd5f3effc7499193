"""Each bad argument of `conv`, `pack_filters` and `Conv` is named."""

import numpy as np
import pytest

from acl_py import Conv, Dequantize, PackedFilters, Requantize, conv, pack_filters

X, W = np.ones((2, 5, 6, 4), np.uint8), np.ones((6, 3, 3, 4), np.int8)

# These are mistakes for `conv` and `Conv` alike.
SHARED = [
    ({"stride": 0}, ValueError, "stride must be from 1"),
    ({"stride": (1, -1)}, ValueError, "stride must be from 1"),
    ({"stride": 1.0}, TypeError, "stride must be an integer"),
    ({"stride": (1, 1, 1)}, ValueError, "stride must have one entry for each"),
    ({"dilation": 0}, ValueError, "dilation must be from 1"),
    ({"dilation": 10**30}, ValueError, "dilation must be from 1"),
    ({"dilation": 3}, ValueError, "kernel of w.* is 3 long, or 7 with its dilation, but axis 1 of x is only 5"),
    ({"dilation": 2**31 - 1}, ValueError, "with its dilation"),
    ({"padding": -1}, ValueError, "padding must be from 0"),
    ({"padding": 10**12}, ValueError, "padding must be from 0"),
    ({"padding": 2**31 - 1}, MemoryError, "too large to hold.*padding"),
    ({"padding": "full"}, ValueError, "padding must be 'same', 'valid'"),
    ({"padding": None}, TypeError, "padding must be an integer"),
    ({"padding": (1, 1, 1, 1)}, ValueError, "padding must have one entry for each"),
    ({"padding": [(1, 1, 1), 0]}, ValueError, r"padding must be an integer or a pair"),
    ({"x": X[:, 0], "w": W[:, 0], "padding": (1, 2)}, ValueError, r"as \[\(before, after\)\]"),
    ({"groups": 0}, ValueError, "groups must be from 1"),
    ({"groups": 4}, ValueError, "groups is 4, which does not divide the 6 output channels"),
    ({"groups": 3}, ValueError, "groups is 3, which does not divide the 4 channels of x"),
    ({"groups": 2}, ValueError, "has 4 channels, but w.* takes 8"),
    ({"x": X[:, :, :2]}, ValueError, "kernel of w.* is 3 long, but axis 2 of x is only 2"),
    ({"x": X[0]}, ValueError, r"x must have shape \(batch, height, width, channels\)"),
    ({"x": X.transpose(0, 3, 1, 2)}, ValueError, "channels come last"),
    ({"w": W[0, 0]}, ValueError, "w.* must have shape"),
    ({"w": W[..., None]}, ValueError, "w.* must have shape"),
    ({"w": W[:, :0]}, ValueError, "kernel of w.* must be from 1"),
    ({"bias": np.ones(5, int)}, ValueError, "bias must"),
    ({"out": np.zeros((2, 3, 4, 6), np.int8)}, TypeError, "out must"),
    ({"threads": 0}, ValueError, "threads"),
]
ONLY_EXACT = [
    ({"x": X.astype(np.float32)}, TypeError, "x must be int8 or uint8"),
    ({"w": W.astype(np.int16)}, TypeError, "w must be int8 or uint8"),
    ({"w": pack_filters(W), "groups": 2}, ValueError, "groups is 2, but w was packed with groups=1"),
    ({"w": PackedFilters.__new__(PackedFilters)}, ValueError, "not made by"),
    ({"x_zero_point": 256}, ValueError, "x_zero_point must be from 0 to 255"),
    ({"x_zero_point": [1, 2, 3, 4]}, ValueError, "x_zero_point must be a scalar, have length 2"),
    ({"w_zero_point": [128] * 6}, ValueError, "w_zero_point must be from -128 to 127"),
    ({"stage": Requantize([1.0, 2.0])}, ValueError, "scale must be a scalar, have length 6"),
    ({"stage": Dequantize(np.ones(6))}, ValueError, "a_scale must be a scalar, have length 2"),
    ({"stage": Dequantize(), "dtype": np.int32}, ValueError, "stage excludes dtype"),
    ({"dtype": np.int16}, TypeError, "dtype must be"),
    ({"out": np.zeros((2, 3, 4, 5), np.int32)}, ValueError, r"out must have shape \(2, 3, 4, 6\)"),
    ({"out": np.broadcast_to(np.int32(0), (2, 3, 4, 6))}, ValueError, "out is read-only"),
]
ONLY_FLOAT = [
    ({"x": X * np.nan}, ValueError, "x holds NaN or infinity"),
    ({"x": X * np.inf, "w": W[:, :1, :1]}, ValueError, "x holds NaN or infinity"),
    ({"x": X * np.float32([3e38, -3e38, 0, 0])}, ValueError, "range of x overflows"),
    ({"w": W * np.nan}, ValueError, "weight holds NaN or infinity"),
    ({"w": W[..., :0]}, ValueError, "weight must have input channels"),
    ({"rotate": 3}, ValueError, "rotate must be a power of two"),
    ({"activation": "tanh"}, ValueError, "activation must be"),
]


def call_layer(x, w, out=None, threads=None, **settings):
    return Conv(w.astype(np.float32), **settings)(x.astype(np.float32), out=out, threads=threads)


@pytest.mark.parametrize(("arguments", "error", "message"), SHARED + ONLY_EXACT)
def test_conv(arguments, error, message):
    with pytest.raises(error, match=message):
        conv(**{"x": X, "w": W, **arguments})


@pytest.mark.parametrize(("arguments", "error", "message"), SHARED + ONLY_FLOAT)
def test_layer(arguments, error, message):
    with pytest.raises(error, match=message):
        call_layer(**{"x": X, "w": W, **arguments})


def test_a_layer_takes_only_floats():
    with pytest.raises(TypeError, match="weight must hold floating-point"):
        Conv(W)
    with pytest.raises(TypeError, match="x must hold floating-point"):
        Conv(W * 1.0)(X)


def test_a_copy_too_large_to_hold_fails_at_once():
    """The result is small, but both of these would first copy all of a huge broadcast `x`."""
    shape, settings = (1, 2**28, 2**28, 2), {"stride": 2**28, "groups": 2}
    with pytest.raises(MemoryError):
        conv(np.broadcast_to(np.uint8(1), shape), W[..., :1], **settings)
    with pytest.raises(MemoryError):
        Conv(W[..., :1] * 1.0, **settings)(np.broadcast_to(np.float32(1), shape))
