"""The norms, the gate and the rotary embedding."""

import hashlib

import numpy as np
import pytest
from operators import operator_oracle as oracle
from operators.operator_oracle import assert_same_bits
from oracle import activate

from acl_py import layer_norm, rms_norm
from acl_py.functions._transformer import gate, rotary_frequencies, rotary_table, rotate_positions

F32 = np.float32
NORMS = pytest.mark.parametrize("norm", [layer_norm, rms_norm])


def expected_norm(norm, x, *parameters):
    return oracle.norm(x, *parameters, eps=1e-5 if norm is layer_norm else 1e-6, is_centred=norm is layer_norm)


@pytest.mark.parametrize("width", [1, 3, 8, 15, 16, 17, 43, 384, 1001])
def test_norms_match_the_definition(isa, rng, width):
    x = rng.standard_normal((7, width), F32) * np.logspace(-12, 12, 7, dtype=F32)[:, None] + F32(0.3)
    weight, bias = rng.standard_normal((2, width), F32)
    for parameters in (), (weight,), (None, bias), (weight, bias):
        assert_same_bits(layer_norm(x, *parameters), expected_norm(layer_norm, x, *parameters))
    for parameters in (), (weight,):
        assert_same_bits(rms_norm(x, *parameters), expected_norm(rms_norm, x, *parameters))


@pytest.mark.parametrize("mean", [0, 1e6])
def test_norms_are_close_to_float64(rng, mean):
    x = rng.standard_normal((5, 4096), F32) + F32(mean)
    wide = x.astype(np.float64)
    centred = wide - wide.mean(1, keepdims=True)
    np.testing.assert_allclose(layer_norm(x, eps=0.5), centred / np.sqrt(wide.var(1, keepdims=True) + 0.5), atol=1e-5)
    np.testing.assert_allclose(rms_norm(x, eps=0.5), wide / np.sqrt((wide**2).mean(1, keepdims=True) + 0.5), atol=1e-5)


def test_a_constant_row_gives_zeros_even_without_eps(isa):
    assert not layer_norm(np.full(100, 12345.678), eps=0).any()
    assert not rms_norm(np.zeros(100), eps=0).any()


@NORMS
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("target", ["new", "x", "residual"])
def test_the_residual_is_updated_in_place(isa, rng, norm, target, threads):
    x, residual = rng.standard_normal((2, 2, 150, 203), F32)
    total, out = residual + x, {"x": x, "residual": residual}.get(target)
    result = norm(x, residual=residual, out=out, threads=threads)
    assert out is None or result is out
    assert_same_bits(result, expected_norm(norm, total))
    assert_same_bits(residual, result if target == "residual" else total)


@NORMS
def test_inputs_may_overlap_what_is_written(rng, norm):
    memory = rng.standard_normal((9, 40), F32)
    expected = expected_norm(norm, memory[:-1], memory[2])
    assert_same_bits(norm(memory[:-1], memory[2], out=memory[1:]), expected)
    expected = expected_norm(norm, memory[:-1] + memory[1:], memory[2])
    assert_same_bits(norm(memory[:-1], memory[2], residual=memory[1:]), expected)


@NORMS
@pytest.mark.parametrize("shape", [(0,), (0, 5), (5, 0)])
def test_empty_arrays(norm, shape):
    assert norm(np.ones(shape)).shape == shape


X = np.ones((3, 5), F32)
SHARED = np.ones((4, 5), F32)


@NORMS
@pytest.mark.parametrize(
    ("error", "message", "changes"),
    [
        (TypeError, "x must hold floating", {"x": X.astype(int)}),
        (ValueError, "x must have at least one axis", {"x": 1.0}),
        (ValueError, r"weight must have shape \(5,\)", {"weight": X}),
        (TypeError, "eps must be a number", {"eps": None}),
        (ValueError, "eps must not be negative", {"eps": -1}),
        (ValueError, "eps must be finite", {"eps": np.inf}),
        (TypeError, "residual must have dtype float32", {"residual": np.ones((3, 5))}),
        (ValueError, "residual must have shape", {"residual": X[0].copy()}),
        (ValueError, "out must have shape", {"out": X.T.copy()}),
        (ValueError, "out must not share memory with a part of residual", {"out": SHARED[1:], "residual": SHARED[:3]}),
        (ValueError, "threads", {"threads": -1}),
        (ValueError, "x holds NaN", {"x": [1.0, np.nan]}),
        (ValueError, r"residual \+ x holds NaN or infinity", {"residual": X * np.inf}),
        (ValueError, "overflows float32", {"x": [1e30, -1e30]}),
    ],
)
def test_bad_arguments_of_the_norms(norm, error, message, changes):
    with pytest.raises(error, match=message):
        norm(**{"x": X} | changes)


@pytest.mark.parametrize("width", [1, 21, 700])
def test_gate(isa, rng, width):
    x, up = np.split(6 * rng.standard_normal((70, 2 * width), F32), 2, 1)
    expected = activate(x, "silu") * up
    assert_same_bits(gate(x, up, threads=2), expected)
    assert_same_bits(gate(x, up, out=x), expected)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("size", [2, 10, 24, 64, 82])
def test_rotary_embedding(isa, rng, size, interleaved):
    qkv = rng.standard_normal((150, 7, size), F32)
    table = rotary_table(rotary_frequencies(1e4, size), rng.integers(0, 5000, 150))
    expected = np.concatenate([oracle.rotary(qkv[:, :5], table, interleaved), qkv[:, 5:]], 1)
    rotate_positions(qkv[:, :5], table, interleaved=interleaved, threads=2)
    assert_same_bits(qkv, expected)


def test_rotary_tables_are_right_and_never_change():
    frequencies, positions = rotary_frequencies(500000, 128), np.arange(0, 1 << 20, 997)
    np.testing.assert_allclose(frequencies, 500000.0 ** (-np.arange(0, 128, 2) / 128), rtol=1e-14)
    table, angles = rotary_table(frequencies, positions), np.outer(positions, frequencies)
    np.testing.assert_allclose(table, np.stack([np.cos(angles), np.sin(angles)], 1), rtol=0, atol=3.1e-8)
    assert hashlib.sha256(table.tobytes()).hexdigest()[:16] == "71e6668120e0c2e5"


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "up must have shape", lambda: gate(X, X[0])),
        (TypeError, "x must have dtype float32", lambda: rotate_positions(np.ones((1, 1, 2)), X)),
        (ValueError, "even d", lambda: rotate_positions(X[None].copy(), X)),
        (ValueError, r"table must have shape \(1, 2, 1\)", lambda: rotate_positions(np.ones((1, 1, 2), F32), X)),
    ],
)
def test_bad_arguments_of_the_private_operators(error, message, call):
    with pytest.raises(error, match=message):
        call()
