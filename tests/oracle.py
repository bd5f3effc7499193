"""The arithmetic, written the slow and obvious way, sharing only the activations' tables with acl_py."""

import math
from fractions import Fraction

import numpy as np

SIGN_PAIRS = [(a, b) for a in (np.uint8, np.int8) for b in (np.int8, np.uint8)]


def full_range(rng, shape, dtype):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def bell_shaped(rng, shape, spread=36, dtype=np.int8):
    values = np.clip(np.rint(rng.normal(0, spread, shape)), -128, 127)
    return (values + (128 if dtype == np.uint8 else 0)).astype(dtype)


def per_row(value):
    value = np.asarray(value)
    return value.reshape(()) if value.size == 1 else value[:, None] if value.ndim == 1 else value


def per_column(value):
    value = np.asarray(value)
    return value.reshape(()) if value.size == 1 else value


def product(a, b, a_zero_point=0, b_zero_point=0, bias=None):
    """The int64 result. Large ones go through float64, which holds every partial sum exactly."""
    a, b = np.asarray(a), np.asarray(b)
    left = (a[None, :] if a.ndim == 1 else a).astype(np.int64) - per_row(a_zero_point).astype(np.int64)
    right = (b[:, None] if b.ndim == 1 else b).astype(np.int64) - per_column(b_zero_point).astype(np.int64)
    if left.size * right.shape[-1] > 1 << 17:
        left, right = left.astype(np.float64), right.astype(np.float64)
    result = (left @ right).astype(np.int64) + per_column(0 if bias is None else bias).astype(np.int64)
    result = result[..., 0, :] if a.ndim == 1 else result
    return result[..., 0] if b.ndim == 1 else result


def _round_away(value):
    return int(math.copysign(math.floor(abs(value) + Fraction(1, 2)), value))


def fixed_point(scale):
    fraction, exponent = math.frexp(scale)
    multiplier = _round_away(Fraction(fraction) * 2**31)
    return (2**30, -exponent - 1) if multiplier == 2**31 else (multiplier, -exponent)


def scale_fixed_point(x, multiplier, shift, rounding):
    if shift > 31:
        return 0
    if shift < 0:
        x, shift = max(-(2**31), min(2**31 - 1, x * 2**-shift)), 0
    if rounding == "ruy":
        return (x * multiplier + 2 ** (30 + shift)) // 2 ** (31 + shift)
    quotient = Fraction((x * multiplier + 2**30) // 2**31, 2**shift)
    return math.floor(quotient + Fraction(1, 2)) if rounding == "twice_up" else _round_away(quotient)


def requantize(x, scale=None, zero_point=0, dtype=np.int8, rounding="onnx", clamp=None, multiplier=None, shift=None):
    if rounding == "onnx":
        with np.errstate(over="ignore"):
            scaled = np.rint(np.asarray(x).astype(np.float32) * np.asarray(scale, np.float32)).astype(np.float64)
    else:
        if scale is not None:
            multiplier, shift = np.vectorize(fixed_point, [object, object])(np.asarray(scale, np.float64))
        arguments = [np.asarray(value).astype(object) for value in (x, multiplier, shift)]
        scaled = np.vectorize(scale_fixed_point, [np.float64])(*arguments, rounding)
    result = np.clip(scaled + zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return (result if clamp is None else np.clip(result, *clamp)).astype(dtype)


def fused(a, b, c):
    """float32 a * b + c with one rounding: in float64, rounded to odd, and from there."""
    with np.errstate(all="ignore"):
        a, b, c = np.broadcast_arrays(*(np.asarray(each, np.float64) for each in (a, b, c)))
        product = a * b
        total = np.asarray(product + c)
        kept = total - product
        error = (product - (total - kept)) + (c - kept)
        is_even_and_inexact = (total.view(np.int64) % 2 == 0) & (np.abs(error) > 0)
        return np.where(is_even_and_inexact, np.nextafter(total, error * np.inf), total).astype(np.float32)


def _smooth(x, curve):
    (limit, slope, bend), coefficients = curve[:3], curve[3:].reshape(5, 16)
    t = np.minimum(np.abs(x), limit)
    piece, tail = fused(t, fused(t, bend, slope), 1.5 * 2**23).view(np.int32) % 16, 0
    for row in coefficients:
        tail = fused(tail, t, row[piece])
    return fused(-t, tail, np.where(x < 0, 0, x))


def activate(x, activation):
    from acl_py._bind._curves import CURVES  # late, for the tests that set a process up before acl_py is imported

    if activation in CURVES:
        return _smooth(x.astype(np.float32), CURVES[activation])
    bounds = {None: (-np.inf, np.inf), "relu": (0, np.inf), "relu6": (0, 6)}.get(activation, activation)
    return np.clip(x, *np.array(bounds, x.dtype))


def dequantize(x, a_scale=1.0, b_scale=1.0, bias=None, activation=None):
    with np.errstate(over="ignore"):
        scale = per_row(a_scale).astype(np.float32) * per_column(b_scale).astype(np.float32)
        result = np.asarray(x).astype(np.float32) * np.where(np.asarray(x) == 0, np.sign(scale), scale)
    return activate(result if bias is None else result + per_column(bias).astype(np.float32), activation)


def choose_scale(x, dtype, symmetric, axes=()):
    """The scale and zero point, with as many axes as x. `axes` are those with one for each index."""
    others = tuple(axis for axis in range(x.ndim) if axis not in axes and axis - x.ndim not in axes)
    low, high = x.min(others, keepdims=True, initial=0), x.max(others, keepdims=True, initial=0)
    scale = np.maximum(-low, high) / np.float32(127) if symmetric else (high - low) / np.float32(255)
    scale = np.where(scale == 0, np.float32(1), scale)
    zero_point = np.full(scale.shape, 128) if symmetric else np.clip(np.rint(-low / scale), 0, 255)
    return scale, (zero_point + np.iinfo(dtype).min).astype(dtype)


def quantize(x, scale, zero_point, dtype):
    with np.errstate(over="ignore"):
        rounded = np.rint(x / np.asarray(scale, np.float32)).astype(np.float64)
    return np.clip(rounded + zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def linear(x, weight, bias=None, activation=None):
    rows = x.reshape(-1, x.shape[-1])
    x_scale, x_zero = choose_scale(rows, np.uint8, False, (0,))
    weight_scale, _ = choose_scale(weight, np.int8, True, (0,))
    sums = product(quantize(rows, x_scale, x_zero, np.uint8), quantize(weight, weight_scale, 0, np.int8).T, x_zero)
    return dequantize(sums, x_scale, weight_scale.T, bias, activation).reshape(*x.shape[:-1], len(weight))


def nearest(queries, corpus, k, metric="dot", corpus_scale=None, where=None):
    """A stable sort of every score."""
    scores = product(queries, corpus.T)
    query_squares, squares = (np.square(vectors, dtype=np.int64).sum(axis=-1) for vectors in (queries, corpus))
    if metric == "l2":
        scores = query_squares[..., None] + squares - 2 * scores
    elif metric == "cosine":
        norms = np.sqrt(query_squares[..., None].astype(np.float64) * squares)
        scores = (scores / np.where(norms, norms, 1)).astype(np.float32)
    elif corpus_scale is not None:
        with np.errstate(over="ignore"):
            scores = scores.astype(np.float32) * np.asarray(corpus_scale).astype(np.float32)
    allowed = np.arange(len(corpus)) if where is None else np.flatnonzero(where)
    ranks = np.argsort(scores[..., allowed] * (1 if metric == "l2" else -1), kind="stable")[..., :k]
    return np.take_along_axis(scores, allowed[ranks], -1), allowed[ranks]


def assert_same(actual, expected, dtype=np.int32):
    assert actual.dtype == dtype
    assert actual.shape == np.shape(expected)
    np.testing.assert_array_equal(actual, expected)
