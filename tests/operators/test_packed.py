"""Sequences that are packed into one call give the bits of a call each."""

import numpy as np
import pytest
from operators.operator_oracle import assert_same_bits

from acl_py import KVCache, attention
from acl_py.functions._transformer import attend_packed


def tokens(rng, rows):
    """As a model has them: views of one buffer, with the tokens first."""
    qkv = rng.standard_normal((rows, 10, 32), np.float32)
    return qkv[:, :6], qkv[:, 6:8], qkv[:, 8:]


def alone(arrays, **options):
    return attention(*(each.swapaxes(0, 1) for each in arrays), **options).swapaxes(0, 1)


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("lengths", [[], [5], [3, 0, 200, 1, 17], [20] * 12], ids=str)
def test_sequences_of_unequal_length(isa, rng, lengths, threads):
    arrays, bias = tokens(rng, sum(lengths)), rng.standard_normal((6, 200, 200), np.float32)
    result = attend_packed(*arrays, lengths, mask=bias, threads=threads)
    assert result.shape == arrays[0].shape
    for end, n in zip(np.cumsum(lengths), lengths, strict=True):
        assert_same_bits(result[end - n : end], alone([each[end - n : end] for each in arrays], mask=bias[:, :n, :n]))


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_a_cache_for_each_sequence(isa, rng, threads):
    caches, own_caches = [KVCache() for _ in range(3)], [KVCache() for _ in range(3)]
    window = ~np.tri(700, k=-150, dtype=bool)[None]
    for lengths in [600, 3, 127], [1, 1, 1], [1, 0, 2]:
        arrays = tokens(rng, sum(lengths))
        result = attend_packed(*arrays, lengths, mask=window, causal=True, caches=caches, threads=threads)
        for end, n, cache in zip(np.cumsum(lengths), lengths, own_caches, strict=True):
            mask = window[:, len(cache) : len(cache) + n, : len(cache) + n]
            expected = alone([each[end - n : end] for each in arrays], mask=mask, causal=True, cache=cache)
            assert_same_bits(result[end - n : end], expected)


@pytest.mark.parametrize(
    ("error", "message", "lengths", "options"),
    [
        (ValueError, "add up", [2, 2], {}),
        (ValueError, "a length", [6, -1], {}),
        (ValueError, "a cache for each", [5], {"caches": []}),
        (RuntimeError, "already in use", [2, 3], {"caches": [KVCache()] * 2}),
        (ValueError, "mask must have", [5], {"mask": np.ones((1, 4, 5), bool)}),
    ],
)
def test_bad_arguments(rng, error, message, lengths, options):
    with pytest.raises(error, match=message):
        attend_packed(*tokens(rng, 5), lengths, **options)
