"""Convolution, written from docs/arithmetic.md with NumPy alone: one tap at a time, over a padded copy."""

import itertools

import linear_oracle
import numpy as np
import oracle


def _each_axis(value, axes):
    return list(value) if np.iterable(value) else [value] * axes


def padding_pairs(space, kernel, stride, padding, dilation):
    if not isinstance(padding, str):
        return [tuple(_each_axis(one, 2)) for one in _each_axis(padding, len(space))]
    pairs = []
    for length, taps, step, gap in zip(space, kernel, stride, dilation, strict=True):
        outputs = -(-length // step)
        total = max((outputs - 1) * step + (taps - 1) * gap + 1 - length, 0) if padding == "same" else 0
        pairs.append((total // 2, total - total // 2))
    return pairs


def _along_first_axis(values, ndim):
    return np.reshape(values, (-1, *[1] * (ndim - 1))).astype(np.int64)


def _under_each_tap(x, kernel, stride, padding, dilation):
    """Each tap, and the pixel that lies under it for each pixel of the result."""
    stride, dilation = _each_axis(stride, len(kernel)), _each_axis(dilation, len(kernel))
    x = np.pad(x, [(0, 0), *padding_pairs(x.shape[1:-1], kernel, stride, padding, dilation), (0, 0)])
    for tap in itertools.product(*map(range, kernel)):
        window = [
            slice(index * gap, length - (taps - 1 - index) * gap, step)
            for index, taps, gap, step, length in zip(tap, kernel, dilation, stride, x.shape[1:-1], strict=True)
        ]
        yield tap, x[(slice(None), *window)]


def conv(x, w, stride=1, padding=0, dilation=1, groups=1, x_zero_point=0, w_zero_point=0, bias=None):
    """The int64 result."""
    x, w = x - _along_first_axis(x_zero_point, x.ndim), w - _along_first_axis(w_zero_point, w.ndim)
    result = 0
    for tap, under in _under_each_tap(x, w.shape[1:-1], stride, padding, dilation):
        weights = w[(slice(None), *tap)].reshape(groups, len(w) // groups, w.shape[-1])
        sums = np.einsum("...gc,goc->...go", under.reshape(*under.shape[:-1], groups, w.shape[-1]), weights)
        result = result + sums.reshape(*under.shape[:-1], len(w))
    return result + np.asarray(0 if bias is None else bias, np.int64)


def _rotated(array, channels, rotate):
    rows = array.reshape(-1, channels)
    return linear_oracle.rotated(rows, rotate if channels >= 8 else None).reshape(array.shape)


def rounded_weight(weight, rotate=None):
    weight = _rotated(weight, weight.shape[-1], rotate)
    scale, _ = oracle.choose_scale(weight, np.int8, True, (0,))
    return oracle.quantize(weight, scale, 0, np.int8), scale.reshape(-1)


def layer(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1, activation=None, rotate=None):
    x, (values, weight_scale) = _rotated(x, weight.shape[-1], rotate), rounded_weight(weight, rotate)
    kernel, strides = weight.shape[1:-1], _each_axis(stride, x.ndim - 2)
    pairs = padding_pairs(x.shape[1:-1], kernel, strides, padding, _each_axis(dilation, len(kernel)))
    if groups == 1 and (len(kernel) == 1 or (max(kernel) == 1 and not np.any(pairs))):
        patches = np.concatenate([under for _, under in _under_each_tap(x, kernel, stride, padding, dilation)], -1)
        scale, zero = oracle.choose_scale(patches, np.uint8, False, range(x.ndim - 1))
        rounded = oracle.quantize(patches, scale, zero, np.uint8) - zero.astype(np.int64)
        sums = rounded @ values.reshape(len(values), -1).T
    else:
        scale, zero = oracle.choose_scale(x, np.uint8, False, (0,))
        sums = conv(oracle.quantize(x, scale, zero, np.uint8), values, stride, padding, dilation, groups, zero)
    return oracle.dequantize(sums, scale, weight_scale, bias, activation)


def random_geometry(rng, longest=12, most_channels=40):
    """The shapes of `x` and `w`, and the settings. Between them they reach every way of reading `x`."""

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    def up_to(limit):
        return int(rng.integers(1, limit, endpoint=True))

    axes = one_of(1, 2, 2)
    groups, inputs, outputs = one_of(
        (1, up_to(most_channels), up_to(most_channels)),
        (1, up_to(most_channels), up_to(most_channels)),
        (1 + up_to(3), up_to(20), up_to(20)),
        (1 + up_to(2 * most_channels), 1, 1),
        (1 + up_to(most_channels), 1, up_to(4)),
    )
    kernel = one_of([1] * axes, *[[up_to(4) for _ in range(axes)]] * 3)
    stride, dilation = ([one_of(1, 1, 2, 3) for _ in range(axes)] for _ in range(2))
    pairs = rng.integers(0, 5, (axes, 2)).tolist()
    padding = one_of("same", "valid", 0, pairs, pairs)
    padded_by = [sum(pair) if padding is pairs else 0 for pair in pairs]
    shortest = [
        1 if padding == "same" else (k - 1) * d + 1 - p for k, d, p in zip(kernel, dilation, padded_by, strict=True)
    ]
    space = [max(up_to(longest), least) for least in shortest]
    settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return (up_to(3), *space, groups * inputs), (groups * outputs, *kernel, inputs), settings
