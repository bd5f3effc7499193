"""The transformer operators, written from docs/arithmetic.md with NumPy alone; and the same in float64."""

import numpy as np
from oracle import fused

F32 = np.float32
PAGE, UNIT = 128, 16
LEAST_PEAK, LOWEST = F32(2.0**-119), np.finfo(F32).min


def padded(x):
    x = np.asarray(x, F32)
    return np.concatenate([x, np.zeros((*x.shape[:-1], -x.shape[-1] % UNIT), F32)], -1)


def ordered_sum(x, y=1):
    """Σ x·y along the last axis, which stays."""
    x, y = (padded(each) for each in np.broadcast_arrays(x, y))
    sums = np.zeros((*x.shape[:-1], UNIT), F32)
    for start in range(0, x.shape[-1], UNIT):
        sums = fused(x[..., start : start + UNIT], y[..., start : start + UNIT], sums)
    while sums.shape[-1] > 1:
        sums = np.add(*np.split(sums, 2, -1))
    return sums


def exp(x):
    log2_e, rounder = F32(1.442695), F32(1.5 * 2**23)
    kept = np.maximum(x, F32(-64))
    n = fused(kept, log2_e, rounder + F32(127)) - (rounder + F32(127))
    f = fused(kept, log2_e, -n)
    power = fused(fused(fused(F32(0.05500893), f, F32(0.24221096)), f, F32(0.69328293)), f, F32(1))
    return np.where(x < -64, F32(0), np.ldexp(power, n.astype(np.int32)))


def peak(x):
    return np.maximum(np.abs(x).max(-1, keepdims=True), LEAST_PEAK)


def rounded(x, highest):
    """The integers, as float64 so that their products are exact, and their scale."""
    return np.rint(x * (F32(highest) / peak(x))).astype(np.float64), peak(x) / F32(highest)


def rotated(x):
    for distance in 1, 2, 4, 8:
        pairs = x.reshape(*x.shape[:-1], x.shape[-1] // (2 * distance), 2, distance)
        a, b = pairs[..., 0, :], pairs[..., 1, :]
        x = np.stack([a + b, a - b], -2).reshape(x.shape)
    return x


def transposed(x):
    return x.swapaxes(-1, -2)


def page_scores(q, k, scale):
    direction = k[..., :1, :] * (1 / peak(k[..., :1, :]))
    along = ordered_sum(k, direction) * (1 / np.maximum(ordered_sum(direction, direction), F32(1)))
    keys, key_scales = rounded(rotated(fused(-along, direction, k)), 127)
    queries, query_scales = rounded(rotated(q), 127)
    products = (queries @ transposed(keys)).astype(F32) * transposed(key_scales)
    return fused(products, query_scales * (scale / F32(16)), ordered_sum(q, direction) * scale * transposed(along))


def added_mask(mask, causal, shape, dtype):
    added = np.zeros(shape, dtype)
    if mask is not None:
        added += np.where(mask, 0, -np.inf).astype(dtype) if mask.dtype == bool else mask.astype(dtype)
    if causal:
        queries, keys = shape[-2:]
        added[..., ~np.tri(queries, keys, keys - queries, bool)] = -np.inf
    return added


def for_each_head(q, x):
    return np.repeat(x, q.shape[-3] // x.shape[-3], -3) if x.ndim > 2 else x


def attention(q, k, v, mask=None, causal=False, scale=None):
    scale = F32(1 / np.sqrt(q.shape[-1]) if scale is None else scale)
    q, k, v = padded(q), for_each_head(q, padded(k)), for_each_head(q, np.asarray(v, F32))
    added = added_mask(mask, causal, (*q.shape[:-1], k.shape[-2]), F32)
    top, total = np.full((*q.shape[:-1], 1), LOWEST), np.zeros((*q.shape[:-1], 1), F32)
    sums = np.zeros((*q.shape[:-1], v.shape[-1]), F32)
    for start in range(0, k.shape[-2], PAGE):
        page = slice(start, start + PAGE)
        with np.errstate(over="ignore", invalid="ignore"):
            scores = page_scores(q, k[..., page, :], scale) + added[..., page]
            scores[added[..., page] == -np.inf] = -np.inf
            page_top = np.maximum(scores.max(-1, keepdims=True), LOWEST)
            new_top = np.maximum(top, page_top)
            shares, old, new = exp(scores - page_top), exp(top - new_top), exp(page_top - new_top)
        values, value_scales = rounded(v[..., page, :], 127)
        weights, weight_scale = rounded(shares * transposed(value_scales), 255)
        top, total = new_top, fused(total, old, ordered_sum(shares) * new)
        sums = fused(sums, old, (weights @ values).astype(F32) * (weight_scale * new))
    return sums * (1 / np.maximum(total, F32(1))) + F32(0)


def norm(x, weight=None, bias=None, *, eps, is_centred):
    x, size = np.asarray(x, F32), F32(np.shape(x)[-1])
    if is_centred:
        x = x - x[..., :1]
        x = x - ordered_sum(x) / size
    y = x * (1 / np.sqrt(np.maximum(ordered_sum(x, x) / size + F32(eps), np.finfo(F32).tiny)))
    y = y if weight is None else y * np.asarray(weight, F32)
    return y if bias is None else y + np.asarray(bias, F32)


def rotary(x, table, interleaved):
    pairs = x.shape[-1] // 2
    first, second = (np.s_[..., ::2], np.s_[..., 1::2]) if interleaved else (np.s_[..., :pairs], np.s_[..., pairs:])
    cosine, sine, result = table[:, :1], table[:, 1:], np.empty_like(x)
    result[first] = x[first] * cosine - x[second] * sine
    result[second] = x[second] * cosine + x[first] * sine
    return result


def true_attention(q, k, v, mask=None, causal=False):
    """In float64, for queries that each see a key."""
    q, k, v = (np.asarray(each, np.float64) for each in (q, for_each_head(q, k), for_each_head(q, v)))
    scores = q @ transposed(k) / np.sqrt(q.shape[-1])
    scores += added_mask(mask, causal, scores.shape, np.float64)
    shares = np.exp(scores - scores.max(-1, keepdims=True))
    return shares @ v / shares.sum(-1, keepdims=True)


def assert_same_bits(actual, expected):
    assert actual.dtype == expected.dtype == F32
    assert actual.shape == expected.shape
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual), np.signbit(expected))


def heads(rng, heads=4, kv_heads=2, queries=30, keys=150, size=32, value_size=None, batch=()):
    """Normal queries, keys and values."""
    shapes = (heads, queries, size), (kv_heads, keys, size), (kv_heads, keys, value_size or size)
    return [rng.standard_normal((*batch, *shape), F32) for shape in shapes]
