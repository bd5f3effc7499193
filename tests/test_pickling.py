import copy
import pickle
import pickletools

import numpy as np
import oracle
import pytest
from oracle import assert_same, bell_shaped, full_range, product
from support import TESTS

import acl_py
from acl_py import Dequantize, Linear, Requantize
from acl_py._inspect import select_isa

A, B = np.uint8([[255, 0, 7], [1, 128, 200]]), np.int8([[-128, 127], [3, -4], [100, 55]])
X, WEIGHT = np.float32([[0.5, -1, 2]]), np.float32([[1, -2, 0.25], [4, 0.5, -3]])


def staged(stage):
    return acl_py.matmul(A, B, stage=stage)


# For each kind: an object, how to use it, and what that must give. stored_format_1.txt holds the same objects.
SAMPLES = {
    "packed int8": (acl_py.pack(B), lambda b: acl_py.matmul(A, b), product(A, B).astype(np.int32)),
    "packed float32": (acl_py.pack(WEIGHT.T), lambda b: acl_py.gemm(X, b), X @ WEIGHT.T),
    "requantize": (
        Requantize([0.001, 0.003], 40, np.uint8, rounding="ruy", clamp=(10, 130)),
        staged,
        oracle.requantize(product(A, B), [0.001, 0.003], 40, np.uint8, "ruy", (10, 130)),
    ),
    "fixed point": (
        Requantize.fixed_point([2**30, 1518500250], 3, -2, np.int16),
        staged,
        oracle.requantize(product(A, B), None, -2, np.int16, "gemmlowp", multiplier=[2**30, 1518500250], shift=3),
    ),
    "dequantize": (
        Dequantize([0.1, 0.2], 0.01, bias=[1, -1], activation=(-20, 30)),
        staged,
        oracle.dequantize(product(A, B), [0.1, 0.2], 0.01, [1, -1], (-20, 30)),
    ),
    "linear": (
        Linear(WEIGHT, [0.5, 1], activation="relu"),
        lambda layer: layer(X),
        oracle.linear(X, WEIGHT, [0.5, 1], "relu"),
    ),
}
every_kind = pytest.mark.parametrize("kind", SAMPLES)


def assert_works(kind, loaded):
    original, use, expected = SAMPLES[kind]
    assert repr(loaded) == repr(original)
    assert_same(use(loaded), expected, expected.dtype)


@every_kind
def test_round_trip(isa, kind):
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        assert_works(kind, pickle.loads(pickle.dumps(SAMPLES[kind][0], protocol)))
    assert_works(kind, copy.deepcopy(SAMPLES[kind][0]))


@every_kind
def test_format_1_loads_in_every_release(isa, kind):
    """Never write this file again: users hold pickles like these."""
    lines = (TESTS / "stored_format_1.txt").read_text().splitlines()
    assert_works(kind, pickle.loads(bytes.fromhex(dict(line.split(": ") for line in lines)[kind])))


@pytest.mark.parametrize("other", acl_py.available_isas())
def test_a_pickle_moves_between_isas(isa, rng, other):
    a, b = full_range(rng, (5, 301), np.uint8), bell_shaped(rng, (2, 301, 37))
    x, weight = rng.standard_normal((5, 301), np.float32), rng.standard_normal((37, 301), np.float32)
    stored = pickle.dumps((acl_py.pack(b), Linear(weight)))
    select_isa(other)
    packed, layer = pickle.loads(stored)
    assert_same(acl_py.matmul(a, packed), product(a, b))
    assert_same(layer(x), oracle.linear(x, weight), np.float32)


@every_kind
def test_a_pickle_names_nothing_but_the_loader(kind):
    operations = pickletools.genops(pickle.dumps(SAMPLES[kind][0], 3))
    assert [argument for code, argument, _ in operations if code.name == "GLOBAL"] == ["acl_py._stored load"]


@every_kind
def test_a_newer_format_is_refused_by_name(kind):
    load, (name, _, fields) = SAMPLES[kind][0].__reduce__()
    with pytest.raises(pickle.UnpicklingError, match=f"{name} was stored in format 3"):
        load(name, 3, fields)


@every_kind
def test_a_truncated_pickle_is_refused(kind):
    stored = pickle.dumps(SAMPLES[kind][0])
    for length in range(len(stored)):
        with pytest.raises((pickle.UnpicklingError, EOFError)):
            pickle.loads(stored[:length])


@every_kind
def test_an_inconsistent_pickle_is_refused(kind):
    load, (name, number, fields) = SAMPLES[kind][0].__reduce__()
    damaged = [{**fields, "surplus": 1}]
    for key, value in fields.items():
        damaged.append({**fields, key: "nonsense"})
        if isinstance(value, dict):
            changes = [{"data": value["data"][:-1]}, {"dtype": "|O"}, {"shape": (-1,)}, {"shape": (2**62, 4)}]
            damaged += [{**fields, key: {**value, **change}} for change in changes] + [{**fields, key: {}}]
    for broken in damaged:
        with pytest.raises(pickle.UnpicklingError, match=f"stored {name} is inconsistent"):
            load(name, number, broken)


def test_a_layer_whose_vectors_do_not_match_is_refused():
    load, (name, number, fields) = Linear(WEIGHT, [0, 0]).__reduce__()
    for key in "scale", "bias":
        with pytest.raises(pickle.UnpicklingError, match=f"{key} must have shape"):
            load(name, number, {**fields, key: {"dtype": "<f4", "shape": (3,), "data": bytes(12)}})
