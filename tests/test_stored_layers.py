"""Stored format 2, as pickles and as arrays."""

import json
import pickle
import tracemalloc

import linear_oracle
import numpy as np
import oracle
import pytest
from oracle import assert_same
from support import TESTS, require_module

import acl_py
from acl_py import Dequantize, Linear

X, WEIGHT = np.float32(np.arange(22).reshape(2, 11) % 7 - 2.25), np.float32(np.arange(33).reshape(3, 11) % 13 / 8 - 0.7)
VALUES, BIAS = np.uint8(np.arange(33).reshape(3, 11) * 7), [0.5, -1, 2]
SCALE, ZERO_POINT, OFFSET = [0.01, -0.02, 0], [128, 3, 255], [0.25, 0, -1]

# A layer, and its result for X. stored_format_2.json holds the same layers.
SAMPLES = {
    "plain": (Linear(WEIGHT), oracle.linear(X, WEIGHT)),
    "rotated": (
        Linear(WEIGHT, BIAS, activation="gelu", rotate=8, float_columns=[9, 2]),
        linear_oracle.linear(X, WEIGHT, BIAS, "gelu", 8, [2, 9]),
    ),
    "from quantized": (
        Linear.from_quantized(VALUES, SCALE, ZERO_POINT, offset=OFFSET, activation=(-9, np.inf)),
        linear_oracle.from_quantized(X, VALUES, SCALE, ZERO_POINT, OFFSET, activation=(-9, np.inf)),
    ),
}
every_sample = pytest.mark.parametrize("name", SAMPLES)


def assert_works(name, loaded):
    original, expected = SAMPLES[name]
    assert repr(loaded) == repr(original)
    assert_same(loaded(X), expected, np.float32)
    assert_same(loaded.dequantize(), original.dequantize(), np.float32)


@every_sample
def test_round_trips(isa, name):
    files, layer = require_module("safetensors.numpy"), SAMPLES[name][0]
    assert_works(name, pickle.loads(pickle.dumps(layer)))
    assert_works(name, Linear.from_arrays(files.load(files.save(layer.to_arrays()))))


@every_sample
def test_a_layer_shares_no_memory_with_its_arrays(name):
    given = SAMPLES[name][0].to_arrays()
    layer = Linear.from_arrays(given)
    for array in *given.values(), *layer.to_arrays().values():
        array[...] = 0
    assert_works(name, layer)


@every_sample
def test_format_2_loads_in_every_release(isa, name):
    """Never write this file again: users hold data like it."""
    stored = json.loads((TESTS / "stored_format_2.json").read_text())[name]
    arrays = {field: np.array(values, dtype) for field, (dtype, values) in stored["arrays"].items()}
    for layer in pickle.loads(bytes.fromhex(stored["pickle"])), Linear.from_arrays(arrays):
        assert_works(name, layer)
        assert layer(X).tolist() == stored["result"]


def test_a_stage_of_format_2_loads_in_every_release():
    stage = pickle.loads(bytes.fromhex(json.loads((TESTS / "stored_format_2.json").read_text())["dequantize"]))
    expected = oracle.dequantize(oracle.product(VALUES, VALUES.T), 1e-4, SCALE, BIAS, "silu")
    assert_same(acl_py.matmul(VALUES, VALUES.T, stage=stage), expected, np.float32)


def test_only_what_needs_format_2_is_pickled_in_it():
    old = [Linear(WEIGHT, activation="relu"), Linear.from_quantized(VALUES.view(np.int8), 2), Dequantize(2)]
    new = [Linear(WEIGHT, activation="silu"), Linear(WEIGHT, rotate=2), Linear.from_quantized(VALUES, 2)]
    new += [Dequantize(activation="gelu"), Dequantize(-1), acl_py.Requantize(-1)]
    assert [each.__reduce__()[1][1] for each in old + new] == [1] * len(old) + [2] * len(new)


@every_sample
def test_damaged_arrays_are_refused(name):
    arrays = SAMPLES[name][0].to_arrays()
    with pytest.raises(ValueError, match="stored in format 3"):
        Linear.from_arrays({**arrays, "format": np.array(3)})
    damaged = [{**arrays, "surplus": np.ones(1)}]
    for field, array in arrays.items():
        damaged.append({other: arrays[other] for other in arrays if other != field})
        damaged.append({**arrays, field: np.full((5, 5, 5), 0.5)})
        if array.dtype.kind == "f":
            damaged.append({**arrays, field: array.view(f"i{array.itemsize}")})
        if array.size > 1:
            damaged.append({**arrays, field: array[..., :-1]})
    for field in ("float_columns", "float_weight") if name == "rotated" else ("weight", "scale"):
        damaged.append({**arrays, field: np.zeros(0, bool)})
    for broken in damaged:
        with pytest.raises(ValueError, match="stored Linear is inconsistent"):
            Linear.from_arrays(broken)


def test_four_bit_weights_must_end_where_in_features_says():
    arrays = Linear.from_quantized(np.full((2, 10), 5, np.uint8), 1, bits=4).to_arrays()
    with pytest.raises(ValueError, match="in_features is 9, but weight has 10"):
        Linear.from_arrays(arrays | {"in_features": np.array(9)})


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint64])
@pytest.mark.parametrize("options", [{}, {"bits": 4}, {"block_size": 16}], ids=str)
def test_a_count_may_be_any_type_of_integer(dtype, options):
    layer = Linear(WEIGHT, rotate=8, float_columns=[3], **options)
    arrays = {name: each.astype(dtype) if each.ndim == 0 else each for name, each in layer.to_arrays().items()}
    typed = Linear(WEIGHT, rotate=dtype(8), float_columns=[3], **{name: dtype(each) for name, each in options.items()})
    for same in Linear.from_arrays(arrays), pickle.loads(pickle.dumps(typed)):
        assert_same(same(X), layer(X), np.float32)


@pytest.mark.parametrize("inputs", [2**28, 2**40])
@pytest.mark.parametrize("options", [{"rotate": 64}, {"float_columns": [1]}, {"bits": 4, "rotate": 2}], ids=str)
def test_a_layer_without_outputs_takes_no_memory_for_its_inputs(options, inputs):
    small = Linear(np.ones((0, 64)), **options)
    assert small(np.ones((2, 64))).shape == (2, 0)
    arrays = small.to_arrays() | {"in_features": np.array(inputs)}
    for name in "weight", "scale", "offset":
        if arrays[name].ndim == 2:
            arrays[name] = np.empty((0, arrays[name].shape[1] * inputs // 64), arrays[name].dtype)
    tracemalloc.start()
    try:
        assert pickle.loads(pickle.dumps(Linear.from_arrays(arrays))).in_features == inputs
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()
