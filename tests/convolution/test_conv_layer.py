"""`Conv` against the oracle, and its stored form and that of packed filters."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from convolution import conv_oracle
from oracle import assert_same

from acl_py import Conv, Linear, conv, pack_filters


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def error_of(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def test_random_geometries(isa, rng):
    for trial in range(120):
        x_shape, w_shape, settings = conv_oracle.random_geometry(rng)
        x = normal(rng, *x_shape).astype([np.float32, np.float32, np.float64, np.float16][trial % 4])
        weight, bias = normal(rng, *w_shape), normal(rng, w_shape[0]) if trial % 5 else None
        settings |= {"activation": [None, "relu", "silu"][trial % 3], "rotate": rng.choice([None, 4, 64])}
        assert_same(Conv(weight, bias, **settings)(x), conv_oracle.layer(x, weight, bias, **settings), np.float32)


@pytest.mark.parametrize(("kernel", "groups"), [(1, 1), (3, 1), (3, 2), (3, 48)])
def test_an_image_has_the_same_bits_in_any_batch_and_on_any_threads(isa, rng, kernel, groups):
    x = normal(rng, 3, 25, 26, 48) * np.float32([1, 1000, 0]).reshape(3, 1, 1, 1)
    weight, settings = (
        normal(rng, 48, kernel, kernel, 48 // groups),
        {"padding": "same", "groups": groups, "rotate": 16},
    )
    layer, expected = Conv(weight, **settings), conv_oracle.layer(x, weight, **settings)
    for threads in 1, 2, 5:
        assert_same(layer(x, threads=threads), expected, np.float32)
    assert_same(layer(x[1:2]), expected[1:2], np.float32)
    assert layer(x[:0]).shape == (0, 25, 26, 48)
    assert_same(layer(x, out=x), expected, np.float32)


def test_a_pointwise_layer_is_a_linear(rng):
    x, weight = normal(rng, 2, 7, 7, 70), normal(rng, 9, 70)
    found = Conv(weight[:, None, None], stride=2, rotate=64)(x)
    assert_same(found, Linear(weight, rotate=64)(x[:, ::2, ::2]), np.float32)


@pytest.mark.parametrize("settings", [{"stride": 2}, {"padding": 4}, {"dilation": 2, "padding": "same"}], ids=str)
def test_the_quiet_part_of_a_sound_keeps_its_accuracy(isa, rng, settings):
    x, weight = normal(rng, 2, 900, 24), normal(rng, 20, 3, 24)
    x[:, 450:] *= 1e-4
    layer, expected = Conv(weight, rotate=8, **settings), conv_oracle.layer(x, weight, rotate=8, **settings)
    for threads in 1, 2, 5:
        assert_same(layer(x, threads=threads), expected, np.float32)
    assert_same(layer(x[:, 500:])[:, -100:], expected[:, -100:], np.float32)
    assert expected[:, -100:-10].all()


def test_sums_beyond_int32():
    x, weight = np.ones((1, 2, 40_000), np.float32), np.ones((1, 2, 40_000), np.float32)
    assert_same(Conv(weight)(x), conv_oracle.layer(x, weight), np.float32)


def test_rotation_saves_accuracy_beside_a_large_channel(rng):
    x, weight = normal(rng, 1, 40, 64), normal(rng, 20, 3, 64)
    x[..., 5] *= 100
    exact = sum(x[:, tap : 38 + tap] @ weight[:, tap].T for tap in range(3))
    assert error_of(Conv(weight, rotate=64)(x), exact) < 0.7 * error_of(Conv(weight)(x), exact)


@pytest.mark.parametrize("rotate", [None, 8])
def test_what_a_layer_says_of_itself(rng, rotate):
    weight = normal(rng, 6, 3, 2, 11)
    layer = Conv(weight, groups=2, rotate=rotate)
    assert (layer.in_channels, layer.out_channels) == (22, 6)
    assert layer.nbytes > weight.size
    assert layer.dequantize().shape == weight.shape and error_of(layer.dequantize(), weight) < 0.01


# Stored forms. stored_convolutions.json holds the same objects.

X = np.float32(np.arange(2 * 4 * 5 * 16).reshape(2, 4, 5, 16) % 23 / 4 - 2.25)
WEIGHT = np.float32(np.arange(16 * 2 * 3 * 8).reshape(16, 2, 3, 8) % 13 / 8 - 0.7)
FILTERS = np.uint8(WEIGHT * 100 + 100)
LAYERS = {
    "grouped": (
        X,
        WEIGHT[:2],
        {"groups": 2, "stride": (2, 3), "padding": [(1, 0), 1], "rotate": 4, "activation": "gelu"},
    ),
    "depthwise": (X[:1, 0], WEIGHT[:, 0, :, :1], {"groups": 16, "padding": "same", "dilation": 2, "stride": 3}),
    "pointwise": (X[..., :8], WEIGHT[:2, :1, :1], {"stride": 3, "bias": [0.5, -1], "activation": (-1, np.inf)}),
}
STORED = Path(__file__).with_name("stored_convolutions.json")


def make_layer(name):
    return Conv(LAYERS[name][1], **LAYERS[name][2])


def assert_works(name, loaded):
    x, weight, settings = LAYERS[name]
    assert repr(loaded) == repr(make_layer(name))
    assert_same(loaded(x), conv_oracle.layer(x, weight, **settings), np.float32)


@pytest.mark.parametrize("name", LAYERS)
def test_round_trips(isa, name, tmp_path):
    assert_works(name, pickle.loads(pickle.dumps(make_layer(name))))
    np.savez(tmp_path / "layer.npz", **make_layer(name).to_arrays())
    with np.load(tmp_path / "layer.npz") as arrays:
        assert_works(name, Conv.from_arrays(arrays))


@pytest.mark.parametrize("name", LAYERS)
def test_stored_layers_load_in_every_release(isa, name):
    """Never write this file again: users hold data like it."""
    stored = json.loads(STORED.read_text())[name]
    arrays = {field: np.array(values, dtype) for field, (dtype, values) in stored["arrays"].items()}
    for layer in pickle.loads(bytes.fromhex(stored["pickle"])), Conv.from_arrays(arrays):
        assert_works(name, layer)
        assert layer(LAYERS[name][0]).tolist() == stored["result"]


@pytest.mark.parametrize(
    ("name", "w", "groups"), [("filters", FILTERS[:2], 2), ("depthwise filters", FILTERS[..., :1], 16)]
)
def test_packed_filters_load_in_every_release(isa, name, w, groups):
    x = np.int8(X * 20)
    for data in bytes.fromhex(json.loads(STORED.read_text())[name]), pickle.dumps(pack_filters(w, groups=groups)):
        assert_same(conv(x, pickle.loads(data)), conv_oracle.conv(x, w, groups=groups))


@pytest.mark.parametrize(
    "change",
    [
        {"weight": np.zeros((2, 2, 3, 8), np.uint8)},
        {"scale": np.ones(2, np.int32)},
        {"scale": np.ones(3, np.float32)},
        {"stride": np.array([0, 1])},
        {"groups": np.array(3)},
        {"padding": np.zeros((3, 2), int)},
        {"padding": np.array([1, 0])},
        {"stride": np.array(2)},
        {"more": np.zeros(1)},
        {"format": np.array(99)},
    ],
    ids=lambda change: next(iter(change)),
)
def test_inconsistent_arrays_are_refused(change):
    with pytest.raises(pickle.UnpicklingError, match=next(iter(change))):
        Conv.from_arrays(make_layer("grouped").to_arrays() | change)


def test_a_missing_array_is_noticed():
    arrays = make_layer("grouped").to_arrays()
    for name in arrays:
        with pytest.raises(pickle.UnpicklingError, match=name):
            Conv.from_arrays({other: array for other, array in arrays.items() if other != name})
