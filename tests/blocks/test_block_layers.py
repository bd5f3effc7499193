"""Linear with a scale for each block of inputs."""

import copy
import itertools
import pickle

import block_oracle
import linear_oracle
import numpy as np
import oracle
import pytest
from block_oracle import F32, assert_same_bits
from support import MATRIX_ISAS, TESTS, require_module

from acl_py import Linear
from acl_py._inspect import traced

# The range of the values and their type, by the bits that they need.
RANGES = {4: (0, 15, np.uint8), -4: (-8, 7, np.int8), 5: (0, 31, np.uint8), 6: (0, 63, np.uint8)}
RANGES |= {7: (0, 127, np.uint8), 8: (0, 255, np.uint8), -8: (-128, 127, np.int8)}
TERMS = ["float16", "float16 offset", "float32", "float32 offset zeros", "float16 zeros"]
FORMS = list(itertools.product(RANGES, [16, 32, 96, 128], TERMS))


def quantized(rng, outputs, inputs, needs, block_size, terms):
    """Arguments for `from_quantized`. The first rows have the extreme values, and some scales are 0 or subnormal."""
    (low, high, dtype), blocks = RANGES[needs], (outputs, -(-inputs // block_size))
    values = rng.integers(low, high, (outputs, inputs), dtype, endpoint=True)
    values[:1], values[1:2] = high, low

    def reals():
        sizes = rng.choice([0, 1e-6, 1, 1, 1, 1e4], blocks)
        return (rng.uniform(-1, 1, blocks) * sizes).astype(terms.split()[0])

    return {
        "values": values,
        "scale": reals(),
        "zero_point": rng.integers(low, high, blocks if "zeros" in terms else None, endpoint=True),
        "offset": reals() if "offset" in terms else 0,
        "block_size": block_size,
    }


def layer_of(given, needs, **options):
    return Linear.from_quantized(**given, bits=4 if abs(needs) == 4 else 8, **options)


def inputs_of(rng, rows, inputs):
    x = rng.standard_normal((rows, inputs), F32) * rng.choice(F32([1e-3, 1, 300]), (rows, 1))
    x[1:2], x[2:3], x[3:4] = 5, -5, 0
    return x


def weight_of(given):
    values, size = given["values"], given["block_size"]
    scale, zero_point, offset = (
        np.repeat(each, size, axis=1)[:, : values.shape[1]] if np.ndim(each) else each
        for each in (F32(given["scale"]), given["zero_point"], F32(given["offset"]))
    )
    return (values.astype(np.int64) - zero_point).astype(F32) * scale + offset


def test_every_form_has_the_documented_bits(isa, rng):
    for form in FORMS:
        given = quantized(rng, rng.integers(2, 70), rng.integers(1, 200), *form)
        x, layer = inputs_of(rng, rng.integers(4, 8), given["values"].shape[1]), layer_of(given, form[0])
        expected = block_oracle.product(x, **given)
        assert_same_bits(layer(x), expected)
        assert_same_bits(layer(x[1]), expected[1])


@pytest.mark.parametrize("caches", ["small", "typical"], indirect=True)
@pytest.mark.parametrize("shape", [(1, 2100, 70), (131, 70, 300), (35, 150, 2600), (2, 40, 33_000)], ids=str)
def test_no_split_of_the_work_changes_a_bit(isa, rng, shape):
    rows, outputs, inputs = shape
    form = FORMS[rng.integers(len(FORMS)) * sum(shape) % len(FORMS)]
    given, x = quantized(rng, outputs, inputs, *form), inputs_of(rng, rows, inputs)
    layer, expected = layer_of(given, form[0]), block_oracle.product(x, **given)
    for threads in 1, 2, 5:
        found, plans, _ = traced(layer, x, threads=threads)
        assert_same_bits(found, expected)
        assert [plan.method for plan in plans] == [f"{MATRIX_ISAS.get(isa, isa)}-blocks"]
    assert_same_bits(layer(x[::-2]), expected[::-2])


@pytest.mark.parametrize("size", [1e-45, 1e-38, 1e-36, 1e20, 3.4e38])
def test_extreme_inputs_give_no_nan(isa, rng, size):
    given = quantized(rng, 40, 130, 8, 32, "float32 offset zeros")
    given["scale"][::2] = rng.choice([-(2.0**100), 2.0**100, 1e-45], (20, 5))
    x = (rng.uniform(-1, 1, (5, 130)) * size).astype(F32)
    found = layer_of(given, 8)(x)
    assert not np.isnan(found).any()
    with np.errstate(all="ignore"):
        assert_same_bits(found, block_oracle.product(x, **given))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("column", [0, 31, 600, 649])
def test_an_input_that_is_not_finite_is_refused(isa, value, column):
    x = np.ones((3, 650), F32)
    x[2, column] = value
    with pytest.raises(ValueError, match=r"\bx\b"):
        Linear(np.ones((2, 650)), bits=4)(x)


@pytest.mark.parametrize("options", [{"bits": 4}, {"bits": 4, "block_size": 16}, {"block_size": 64}], ids=str)
@pytest.mark.parametrize("activation", ["relu", "silu"])
def test_the_other_options_work_with_blocks(isa, rng, options, activation):
    weight, bias, x = (rng.standard_normal(shape, F32) for shape in ((37, 150), 37, (9, 150)))
    layer = Linear(weight, bias, activation=activation, rotate=64, float_columns=[3, 140], **options)
    y = block_oracle.product(linear_oracle.rotated(x, 64, [3, 140]), **block_oracle.parameters_of(layer)) + bias
    for column in 3, 140:
        y = oracle.fused(x[:, column, None], weight[:, column], y)
    out = np.empty((37, 9), F32).T
    assert_same_bits(layer(x.astype(np.float64), out=out), oracle.activate(y, activation))
    assert np.linalg.norm(layer.dequantize() - weight) < 0.08 * np.linalg.norm(weight)


def test_every_form_keeps_its_weights_when_stored(rng):
    for form in FORMS:
        given = quantized(rng, rng.integers(2, 70), rng.integers(1, 300), *form)
        layer, weight = layer_of(given, form[0]), weight_of(given)
        x, rows = inputs_of(rng, 2, layer.in_features), rng.integers(len(weight), size=(2, 3))
        for same in Linear.from_arrays(layer.to_arrays()), pickle.loads(pickle.dumps(layer)):
            np.testing.assert_array_equal(same.dequantize(), weight)
            np.testing.assert_array_equal(same.dequantize(rows), weight[rows])
            assert_same_bits(same(x), layer(x))
            assert (same.nbytes, repr(same)) == (layer.nbytes, repr(layer))


def test_layers_stored_in_format_2_give_their_old_bits(isa):
    lines = (TESTS / "blocks" / "stored_format_2.txt").read_text().splitlines()
    cases = [pickle.loads(bytes.fromhex(line)) for line in lines if not line.startswith("#")]
    assert len(cases) == 4
    for layer, expected in cases:
        assert layer(np.arange(layer.in_features, dtype=F32) % 13 - 5).tobytes() == expected


@pytest.mark.parametrize("shape", [(), (1,), (6,), (6, 1)])
def test_a_parameter_may_be_a_scalar_or_one_for_each_output(rng, shape):
    values, scale, zero_point = (
        rng.integers(0, 16, (6, 192), np.uint8),
        rng.random(shape, F32),
        rng.integers(0, 16, shape),
    )
    layer = Linear.from_quantized(values, scale, zero_point, offset=scale, bits=4)
    scale, zero_point = np.reshape(scale, (-1, 1)), np.reshape(zero_point, (-1, 1))
    np.testing.assert_array_equal(layer.dequantize(), (values - zero_point).astype(F32) * scale + scale)


@pytest.mark.parametrize("options", [{"bits": 4}, {"block_size": 32}], ids=str)
def test_no_rows_and_no_outputs(options):
    assert Linear(np.ones((3, 40)), **options)(np.ones((0, 40))).shape == (0, 3)
    empty = copy.deepcopy(Linear(np.ones((0, 40)), **options))
    assert (empty(np.ones((2, 40))).shape, empty.dequantize().shape) == ((2, 0), (0, 40))


WEIGHTS = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "heavy tails": lambda rng, shape: rng.standard_t(2, shape),
    "uniform": lambda rng, shape: rng.random(shape),
    "far from 0": lambda rng, shape: rng.standard_normal(shape) + 100,
    "sparse": lambda rng, shape: rng.standard_normal(shape) * (rng.random(shape) < 0.1),
}


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize("size", [1e-5, 0.02, 10])
@pytest.mark.parametrize(("bits", "peer", "margin"), [(4, "Q4_1", 1), (8, "Q8_0", 1.01)])
def test_rounding_is_as_accurate_as_ggml(rng, kind, size, bits, peer, margin):
    gguf = require_module("gguf")
    weight, peer = (WEIGHTS[kind](rng, (40, 256)) * size).astype(F32), gguf.GGMLQuantizationType[peer]
    theirs = gguf.quants.dequantize(gguf.quants.quantize(weight, peer), peer)
    ours = Linear(weight, bits=bits, block_size=32).dequantize()
    assert np.linalg.norm(ours - weight) <= margin * np.linalg.norm(theirs - weight)


@pytest.mark.parametrize("size", [1e-30, 1e-8, 1e6, 1e28])
def test_weights_beyond_float16_lose_nothing_more(rng, size):
    weight = rng.standard_normal((5, 100))
    assert np.linalg.norm(Linear(weight * size, bits=4).dequantize() / size - weight) < 0.08 * np.linalg.norm(weight)


def test_constant_blocks_are_kept_and_ordinary_weights_take_5_bits(rng):
    flat = np.repeat(F32([[0, 0.5, -3]]), 32, axis=1)
    np.testing.assert_array_equal(Linear(flat, bits=4).dequantize(), flat)
    assert Linear(0.02 * rng.standard_normal((64, 1024)), bits=4).nbytes <= 64 * 1024 * 5.1 / 8


VALUES = np.zeros((3, 64), np.int8)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Linear(np.ones((3, 64)), bits=5), "bits must be 4 or 8"),
        (lambda: Linear(np.ones((3, 64)), block_size=48), "block_size must be 16 or a multiple of 32"),
        (lambda: Linear(np.ones((3, 64)), block_size=0), "block_size"),
        (lambda: Linear(np.full((3, 64), np.nan), bits=4), "weight must be finite"),
        (lambda: Linear(np.full((3, 64), 1e38), bits=4), "weight is too large"),
        (lambda: Linear.from_quantized(VALUES + 16, 1, bits=4), "values must be 0 to 15 or -8 to 7"),
        (lambda: Linear.from_quantized(np.int8([[-1, 8]]), 1, bits=4), "are -1 to 8"),
        (lambda: Linear.from_quantized(VALUES, 1, 16, bits=4), "zero_point must be from"),
        (lambda: Linear.from_quantized(VALUES, np.ones((3, 3)), bits=4), r"scale must be .* \(3, 2\)"),
        (lambda: Linear.from_quantized(VALUES, np.inf, bits=4), "scale must be finite"),
        (lambda: Linear.from_quantized(VALUES, 1, offset=1e31, bits=4), "offset must be at most"),
        (lambda: Linear.from_quantized(VALUES[:, :0], 1, bits=4), "values must have shape"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_damaged_arrays_are_refused(rng):
    arrays = layer_of(quantized(rng, 5, 100, 4, 32, "float32 offset zeros"), 4).to_arrays()
    changes = [{name: arrays[name][:, :-1]} for name in ("weight", "scale", "offset", "zero_point")]
    changes += [{"in_features": np.int64(1 << 40)}, {"bits": np.int64(8)}, {"block_size": np.int64(16)}]
    changes += [{"scale": arrays["scale"] * np.nan}, {"scale_factor": VALUES}, {"stranger": VALUES}]
    for change in changes:
        with pytest.raises(ValueError, match="inconsistent"):
            Linear.from_arrays(arrays | change)
    for name in "weight", "scale", "offset", "zero_point":
        with pytest.raises(ValueError, match=name):
            Linear.from_arrays({key: arrays[key] for key in arrays if key != name})
