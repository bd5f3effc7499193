"""`conv` and `pack_filters` against the oracle."""

import tracemalloc

import numpy as np
import oracle
import pytest
from convolution import conv_oracle
from oracle import SIGN_PAIRS, assert_same, bell_shaped, full_range

import acl_py
from acl_py import Dequantize, Requantize, conv, pack_filters
from acl_py._inspect import traced

# The shapes of x and w, and the settings, of a convolution for each way of reading x.
WAYS = {
    "in place": ((2, 5, 6, 20), (19, 1, 1, 20), {}),
    "overlapping rows in place": ((2, 30, 6), (19, 3, 6), {"stride": 2}),
    "patches": ((2, 6, 7, 5), (19, 3, 3, 5), {"padding": 1}),
    "groups": ((2, 6, 7, 6), (21, 3, 2, 2), {"padding": "same", "groups": 3, "dilation": 2}),
    "depthwise": ((2, 6, 11, 37), (37, 3, 3, 1), {"padding": 1, "groups": 37}),
    "depthwise from a copy": ((2, 6, 7, 5), (15, 3, 3, 1), {"padding": 1, "groups": 5, "stride": 2}),
}
every_way = pytest.mark.parametrize(("x_shape", "w_shape", "settings"), WAYS.values(), ids=WAYS)


def operands(rng, x_shape, w_shape, x_type=np.uint8, w_type=np.int8):
    """With a zero point for each image and each output, and a bias."""
    terms = {
        "x_zero_point": full_range(rng, x_shape[0], x_type),
        "w_zero_point": full_range(rng, w_shape[0], w_type),
        "bias": rng.integers(-50_000, 50_000, w_shape[0]),
    }
    return full_range(rng, x_shape, x_type), full_range(rng, w_shape, w_type), terms


def test_a_result_worked_out_by_hand():
    x, w = np.uint8([[[1], [2], [3], [4]]]), np.int8([[[1], [10]]])
    assert conv(x, w).ravel().tolist() == [21, 32, 43]
    assert conv(x, w, padding="same", x_zero_point=1).ravel().tolist() == [10, 21, 32, 3]
    assert conv(x, w, padding=[(2, 0)], dilation=2, stride=3).ravel().tolist() == [10, 42]


@pytest.mark.parametrize(("x_type", "w_type"), SIGN_PAIRS)
def test_random_geometries(isa, x_type, w_type):
    rng = np.random.default_rng(SIGN_PAIRS.index((x_type, w_type)))
    for _ in range(60):
        x_shape, w_shape, settings = conv_oracle.random_geometry(rng)
        x, w, terms = operands(rng, x_shape, w_shape, x_type, w_type)
        terms = {
            name: value if rng.random() < 0.5 else int(value[0]) for name, value in terms.items() if rng.random() < 0.7
        }
        assert_same(conv(x, w, **settings, **terms), conv_oracle.conv(x, w, **settings, **terms))


@every_way
def test_every_stage(isa, rng, x_shape, w_shape, settings):
    x, w, terms = operands(rng, x_shape, w_shape)
    sums, packed = conv_oracle.conv(x, w, **settings, **terms), pack_filters(w, groups=settings.get("groups", 1))
    scale, image_scale = rng.uniform(1e-4, 3e-3, len(w)), rng.uniform(0.5, 2, len(x))
    assert_same(conv(x, packed, **settings, **terms, dtype=np.int64), sums, np.int64)
    for rounding, dtype in ("onnx", np.uint8), ("gemmlowp", np.int8), ("ruy", np.int16), ("twice_up", np.int8):
        found = conv(
            x, packed, **settings, **terms, stage=Requantize(scale, 5, dtype, rounding=rounding, clamp=(-99, 120))
        )
        assert_same(found[:, :2], oracle.requantize(sums[:, :2], scale, 5, dtype, rounding, (-99, 120)), dtype)
    found = conv(x, packed, **settings, **terms, stage=Dequantize(image_scale, scale, bias=-scale, activation="gelu"))
    expected = oracle.dequantize(sums, image_scale.reshape(-1, *[1] * (x.ndim - 1)), scale, -scale, "gelu")
    assert_same(found, expected, np.float32)


@pytest.mark.parametrize("caches", ["small", "typical"], indirect=True)
@pytest.mark.parametrize(
    ("x_shape", "w_shape", "groups"),
    [
        ((3, 30, 31, 16), (40, 3, 3, 16), 1),  # Threads split the rows.
        ((2, 4, 4, 130), (300, 3, 3, 130), 1),  # They split the columns, and share the patches.
        ((2, 2, 2, 9000), (8, 3, 3, 9000), 1),  # They split K.
        ((2, 20, 20, 48), (64, 3, 3, 12), 4),
        ((1, 40, 41, 33), (33, 3, 3, 1), 33),
        ((2, 9, 10, 800), (800, 3, 3, 1), 800),  # The last of three blocks of channels is wider.
        ((2, 40, 41, 7), (21, 3, 3, 1), 7),
        ((2, 9, 10, 37), (37, 5, 7, 1), 37),  # The taps take several passes, and the last channels overlap.
    ],
    ids=str,
)
def test_larger_ones_on_any_threads(isa, rng, x_shape, w_shape, groups):
    x, _, terms = operands(rng, x_shape, w_shape)
    w, stage = bell_shaped(rng, w_shape), Dequantize(np.arange(1.0, len(x) + 1))
    sums = conv_oracle.conv(x, w, padding=1, groups=groups, **terms)
    expected = oracle.dequantize(sums, stage.a_scale.reshape(-1, 1, 1, 1))
    for threads in 1, 2, 5:
        assert_same(conv(x, w, padding=1, groups=groups, **terms, stage=stage, threads=threads), expected, np.float32)


@every_way
def test_channels_first_arrays_and_an_out_that_overlaps(rng, x_shape, w_shape, settings):
    x, w, terms = operands(rng, x_shape, w_shape)
    expected = conv_oracle.conv(x, w, **settings, **terms)

    def channels_first(array):
        return np.moveaxis(np.moveaxis(array, -1, 1).copy(), 1, -1)

    out = channels_first(np.zeros(expected.shape, np.int64))
    assert conv(channels_first(x), channels_first(w), **settings, **terms, out=out) is out
    assert_same(out, expected, np.int64)

    memory = np.zeros(max(x.size, expected.size), np.int32)
    inside, out = memory.view(np.uint8)[: x.size].reshape(x.shape), memory[: expected.size].reshape(expected.shape)
    inside[...] = x
    assert_same(conv(inside, w, **settings, **terms, out=out), expected)
    out.reshape(-1)[: len(w)] = terms["bias"]
    assert_same(conv(x, w, **settings, **terms | {"bias": out.reshape(-1)[: len(w)]}, out=out), expected)


@every_way
def test_a_bias_that_overflows(isa, rng, x_shape, w_shape, settings):
    x, w, terms = operands(rng, x_shape, w_shape)
    terms["bias"] = 2**31 - 1
    expected = conv_oracle.conv(x, w, **settings, **terms)
    assert_same(conv(x, w, **settings, **terms, dtype=np.int64), expected, np.int64)
    assert_same(conv(x, w, **settings, **terms, stage=Dequantize()), expected.astype(np.float32), np.float32)
    with pytest.raises(OverflowError, match=r"np\.int64"):
        conv(x, w, **settings, **terms)
    with pytest.raises(OverflowError, match="Requantize"):
        conv(x, w, **settings, **terms, stage=Requantize(1.0))


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("taps", [32768, 33026])
def test_the_longest_sums(isa, taps, groups):
    x, w = np.full((1, taps, groups), 255, np.uint8), np.full((2, taps, 1), -128, np.int8)
    found = conv(x, w, groups=groups, padding=[(1, 0)], w_zero_point=127, dtype=np.int64)
    assert found[0].tolist() == [[-255 * 255 * (taps - 1)] * 2, [-255 * 255 * taps] * 2]


@pytest.mark.parametrize("groups", [1, 4])
def test_empty_arrays(groups):
    x, w = np.ones((2, 5, 5, 4), np.uint8), np.ones((4, 3, 3, 4 // groups), np.int8)
    assert conv(x[:0], w, groups=groups).shape == (0, 3, 3, 4)
    assert conv(x, pack_filters(w[:0], groups=groups)).shape == (2, 3, 3, 0)
    assert_same(conv(x[..., :0], w[..., :0], groups=groups, padding=1, bias=7), np.full((2, 5, 5, 4), 7))
    assert_same(conv(x[:, :0], w, groups=groups, padding=2, x_zero_point=9, bias=7), np.full((2, 2, 7, 4), 7))


@pytest.mark.parametrize("groups", [1, 4])
def test_a_huge_padding_or_dilation_takes_no_memory(rng, groups):
    x, w = full_range(rng, (1, 5, 5, 4), np.uint8), full_range(rng, (4, 3, 3, 4 // groups), np.int8)
    centre, huge = conv_oracle.conv(x, w[:, 1:2, 1:2], groups=groups), 2**31 - 1
    tracemalloc.start()
    try:
        assert_same(conv(x, w, groups=groups, dilation=huge, padding="same"), centre)
        found = conv(x, w, groups=groups, stride=huge, padding=huge)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()
    assert_same(found, np.pad(conv_oracle.conv(x[:, :3, :3], w, groups=groups), [(0, 0), (1, 1), (1, 1), (0, 0)]))


def test_a_pointwise_convolution_is_planned_as_its_product(rng):
    x, w = full_range(rng, (3, 9, 9, 40), np.uint8), full_range(rng, (50, 1, 1, 40), np.int8)
    _, plans, _ = traced(conv, x, w)
    assert plans == traced(acl_py.matmul, x.reshape(-1, 40), acl_py.pack(w.reshape(50, 40).T))[1]


@every_way
def test_packed_filters_keep_their_values(rng, x_shape, w_shape, settings):
    x, w, _ = operands(rng, x_shape, w_shape, np.int8, np.uint8)
    groups, kept = settings.get("groups", 1), w.copy()
    packed = pack_filters(w, groups=groups)
    w[...] = 0
    assert (packed.shape, packed.dtype, packed.groups) == (w_shape, np.uint8, groups)
    assert packed.nbytes >= w.nbytes and pack_filters(packed) is packed
    assert_same(packed.unpack(), kept, np.uint8)
    assert_same(conv(x, packed, **settings | {"groups": 1}), conv_oracle.conv(x, kept, **settings))
