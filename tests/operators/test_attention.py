"""attention against its definition, against float64, and the promises about its bits."""

import itertools

import numpy as np
import pytest
from operators import operator_oracle as oracle
from operators.operator_oracle import assert_same_bits, heads

from acl_py import attention
from acl_py._inspect import attention_route

F32 = np.float32


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    "shape",
    [
        {"queries": 1, "keys": 1, "size": 1},
        {"heads": 9, "kv_heads": 3, "queries": 1, "keys": 700, "size": 64},
        {"heads": 1, "kv_heads": 1, "queries": 131, "keys": 131, "size": 80, "value_size": 7},
        {"heads": 2, "kv_heads": 2, "queries": 23, "keys": 128, "size": 5, "value_size": 48, "batch": (2, 3)},
        {"heads": 7, "kv_heads": 1, "queries": 9, "keys": 257, "size": 130},
        {"heads": 30, "kv_heads": 1, "queries": 2, "keys": 17, "size": 16},
        {"queries": 40, "keys": 13},
    ],
    ids=str,
)
def test_matches_the_definition(isa, rng, shape, causal):
    q, k, v = heads(rng, **shape)
    k += 3 * rng.standard_normal(k.shape[-1], F32)
    v *= np.exp(3 * rng.standard_normal((*v.shape[:-1], 1), F32))
    assert_same_bits(attention(q, k, v, causal=causal), oracle.attention(q, k, v, causal=causal))


@pytest.mark.parametrize("scale", [0, -0.3, 40, np.float32(0.01)])
def test_any_scale(isa, rng, scale):
    q, k, v = heads(rng)
    assert_same_bits(attention(q, k, v, scale=scale), oracle.attention(q, k, v, scale=scale))


@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_integers_do_not_saturate(isa, sign):
    """Rotation spreads a single value evenly, and a first key of zeros leaves the others as they are."""
    q, k, v = np.zeros((1, 3, 64), F32), np.zeros((1, 128, 64), F32), np.full((1, 128, 64), sign, F32)
    q[..., ::16], k[:, 1:, ::16] = 1, sign
    assert_same_bits(attention(q, k, v, scale=1e-3), oracle.attention(q, k, v, scale=1e-3))


@pytest.mark.parametrize("shape", [(), (1,), (300,), (30, 1), (30, 300), (4, 1, 300), (2, 1, 1, 300), (2, 4, 30, 300)])
@pytest.mark.parametrize("dtype", [bool, np.float32, np.float64, np.float16])
def test_masks(isa, rng, shape, dtype):
    q, k, v = heads(rng, keys=300, size=16, batch=(2,))
    mask = np.asarray(rng.random(shape) < 0.7)
    if dtype is not bool:
        mask = np.where(mask, 3 * rng.standard_normal(shape), -np.inf).astype(dtype)
    causal = len(shape) % 2 == 1
    assert_same_bits(attention(q, k, v, mask=mask, causal=causal), oracle.attention(q, k, v, mask, causal))


def test_a_mask_and_causal_agree(isa, rng):
    q, k, v = heads(rng, queries=140, keys=290)
    expected, allowed = attention(q, k, v, causal=True), np.tri(140, 290, 150, bool)
    assert_same_bits(attention(q, k, v, mask=allowed), expected)
    assert_same_bits(attention(q, k, v, mask=np.where(allowed, 0, -np.inf)), expected)
    assert_same_bits(attention(q, k, v, mask=np.where(allowed, 0, np.finfo(F32).min)), expected)
    assert_same_bits(attention(q, k, v, mask=True, causal=True), expected)


def test_a_query_with_no_key_gives_zeros(isa, rng):
    q, k, v = heads(rng, queries=5, keys=3)
    zeros = np.zeros((4, 5, 32), F32)
    assert_same_bits(attention(q, k[:, :0], v[:, :0]), zeros)
    assert_same_bits(attention(q, k, v, mask=False), zeros)
    assert_same_bits(attention(q, k, v, mask=-np.inf), zeros)
    assert_same_bits(attention(q, k, v, causal=True)[:, :2], zeros[:, :2])


@pytest.mark.parametrize("empty", [{"queries": 0}, {"heads": 0}, {"batch": (0,)}, {"queries": 0, "keys": 0}], ids=str)
@pytest.mark.parametrize("threads", [1, 3])
def test_no_queries(rng, empty, threads):
    q, k, v = heads(rng, **{"keys": 1000} | empty)
    assert attention(q, k, v, causal=True, threads=threads).shape == q.shape


@pytest.mark.parametrize("keys", [1, 100, 128, 200])
def test_padding_changes_no_bit(isa, rng, keys):
    q, k, v = heads(rng, keys=400)
    expected, is_real = attention(q, k[:, :keys], v[:, :keys]), np.arange(400) < keys
    k[:, keys:] *= 1e30
    v[:, keys:] *= 1e30
    assert_same_bits(attention(q, k, v, mask=is_real), expected)
    assert_same_bits(attention(q, k, v, mask=np.where(is_real, 0, -np.inf)), expected)


def test_a_query_does_not_depend_on_the_others(isa, rng):
    q, k, v = heads(rng, queries=50, batch=(3,))
    together = attention(q, k, v)
    for entry, head, token in (0, 0, 0), (1, 3, 24), (2, 1, 49):
        alone = attention(q[entry, head, token : token + 1], k[entry, head // 2], v[entry, head // 2])
        assert_same_bits(alone[0], together[entry, head, token])


@pytest.mark.parametrize(
    ("route", "shape"),
    [
        ("heads", {"heads": 24, "kv_heads": 24, "queries": 40, "keys": 140}),
        ("tiles", {"heads": 2, "kv_heads": 1, "queries": 400, "keys": 300}),
        ("pages", {"heads": 3, "kv_heads": 1, "queries": 1, "keys": 3000}),
        ("pages", {"heads": 1, "kv_heads": 1, "queries": 30, "keys": 1000}),
    ],
)
def test_threads_change_no_bit(isa, rng, route, shape):
    q, k, v = heads(rng, **shape)
    assert {attention_route(q, v, threads) for threads in (2, 3, 8)} == {route}
    mask = np.arange(k.shape[1]) % 500 < 200  # This hides some pages altogether.
    for options in {}, {"causal": True, "mask": mask}:
        expected = attention(q, k, v, threads=1, **options)
        for threads in 2, 3, 8:
            assert_same_bits(attention(q, k, v, threads=threads, **options), expected)


@pytest.mark.parametrize("dtype", [np.float64, np.float16, ">f4", np.longdouble])
def test_other_floats_are_rounded_to_float32_first(rng, dtype):
    arrays = [(each / np.float64(3)).astype(dtype) for each in heads(rng)]
    assert_same_bits(attention(*arrays), attention(*(each.astype(F32) for each in arrays)))


def test_keys_and_values_broadcast_over_the_batch(rng):
    q, k, v = heads(rng, batch=(2, 3))
    k, v = k[:, :1], v[0, 0]
    assert_same_bits(attention(q, k, v), attention(q, np.repeat(k, 3, 1), np.broadcast_to(v, (2, 3, *v.shape))))


@pytest.mark.parametrize("index", range(3))
def test_out_may_be_an_input(rng, index):
    arrays = heads(rng, heads=2, queries=150)
    expected = attention(*arrays)
    assert attention(*arrays, out=arrays[index]) is arrays[index]
    assert_same_bits(arrays[index], expected)


@pytest.mark.parametrize(("keys", "size"), [*itertools.product([1, 16, 1500], [3, 32, 64, 256]), (30_000, 32)])
def test_within_two_percent_of_float64(rng, keys, size):
    q, k, v = heads(rng, heads=1, kv_heads=1, queries=48, keys=keys, size=size)
    assert relative_error(attention(q, k, v), oracle.true_attention(q, k, v)) < 0.02


@pytest.mark.parametrize("channels", [np.s_[:], np.s_[[3, 35, 60]]], ids=["all", "a few"])
def test_an_offset_that_the_keys_share_costs_no_accuracy(rng, channels):
    q, k, v = heads(rng, queries=300, keys=300, size=64)
    k[..., channels] += 300 * rng.standard_normal(64, F32)[channels]
    assert relative_error(attention(q, k, v, causal=True), oracle.true_attention(q, k, v, causal=True)) < 0.02


def test_a_huge_masked_key_costs_no_accuracy(rng):
    q, k, v = heads(rng, size=64)
    mask = np.arange(150) % 64 != 0
    k[:, ~mask] *= 1e20
    v[:, ~mask] *= 1e20
    assert relative_error(attention(q, k, v, mask=mask), oracle.true_attention(q, k, v, mask)) < 0.02


@pytest.mark.parametrize("magnitude", [1e-25, 1e25])
def test_the_size_of_the_inputs_costs_no_accuracy(rng, magnitude):
    q, k, v = heads(rng, size=64)
    v[:, 5] = 0
    result = attention(q * magnitude, k / magnitude, v * magnitude).astype(np.float64) / magnitude
    assert relative_error(result, oracle.true_attention(q, k, v)) < 0.02


def test_exp_is_as_accurate_as_documented():
    """Two keys of one value each turn exp(mask) into the ratio of two results."""
    x = np.linspace(-64, 0, 5001, dtype=F32)
    k, v, mask = np.zeros((129, 1)), np.zeros((129, 2)), np.full((len(x), 129), -np.inf, F32)
    v[0, 0] = v[128, 1] = 1
    mask[:, 0], mask[:, 128] = 0, x
    result = attention(np.zeros((len(x), 1)), k, v, mask=mask)
    np.testing.assert_allclose(result[:, 1] / result[:, 0], np.exp(x.astype(np.float64)), rtol=1.1e-4)
