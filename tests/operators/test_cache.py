"""A KVCache gives the bits of one whole call, however it was filled, cut or forked."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from operators.operator_oracle import assert_same_bits, heads

from acl_py import KVCache, attention


def feed(cache, arrays, start, end, **options):
    return attention(*(each[..., start:end, :] for each in arrays), causal=True, cache=cache, **options)


@pytest.mark.parametrize("shape", [{"size": 32}, {"heads": 2, "size": 20, "value_size": 50, "batch": (2,)}], ids=str)
@pytest.mark.parametrize("ends", [range(1, 141), [0, 5, 6, 6, 127, 128, 129, 300], [131, 256, 300]], ids=str)
def test_a_token_has_the_same_bits_in_any_prompt(isa, rng, shape, ends):
    arrays, cache = heads(rng, queries=ends[-1], keys=ends[-1], **shape), KVCache()
    pieces = [feed(cache, arrays, len(cache), end) for end in ends]
    assert len(cache) == ends[-1]
    assert_same_bits(np.concatenate(pieces, -2), attention(*arrays, causal=True))


def test_a_mask_covers_the_cached_keys_too(isa, rng):
    (q, k, v), cache, mask = heads(rng), KVCache(), rng.random((30, 150)) < 0.5
    attention(q[:, :0], k[:, :100], v[:, :100], cache=cache)
    expected = attention(q, k, v, mask=mask)
    assert_same_bits(attention(q, k[:, 100:], v[:, 100:], mask=mask, cache=cache), expected)
    assert_same_bits(attention(q, k[:, :0], v[:, :0], mask=mask, cache=cache), expected)


@pytest.mark.parametrize("kept", [0, 1, 13, 128, 131, 300])
def test_truncate_leaves_no_trace(isa, rng, kept):
    arrays, cache = heads(rng, queries=320, keys=320), KVCache()
    feed(cache, arrays, 0, kept)
    feed(cache, [1e6 * each for each in heads(rng, queries=300, keys=300)], kept, 300)
    cache.truncate(kept)
    assert len(cache) == kept
    q, k, v = arrays
    assert_same_bits(attention(q, k[:, :0], v[:, :0], cache=cache), attention(q, k[:, :kept], v[:, :kept]))
    assert_same_bits(feed(cache, arrays, kept, 320), attention(*arrays, causal=True)[:, kept:])


@pytest.mark.parametrize("fork", [copy.copy, copy.deepcopy])
def test_forks_go_their_own_ways(rng, fork):
    arrays, cache = heads(rng, queries=200, keys=200), KVCache()
    assert len(fork(cache)) == 0
    feed(cache, arrays, 0, 150)
    other = fork(cache)
    feed(cache, heads(rng, queries=200, keys=200), 150, 200)
    del cache
    assert_same_bits(feed(other, arrays, 150, 200), attention(*arrays, causal=True)[:, 150:])


def test_threads_may_fork_one_cache_at_once(rng):
    arrays, cache = heads(rng, queries=1001, keys=1001), KVCache()
    feed(cache, arrays, 0, 1000)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: feed(copy.copy(cache), arrays, 1000, 1001), range(100)))
    assert_same_bits(np.stack(results), np.stack([feed(cache, arrays, 1000, 1001)] * 100))


def test_it_takes_little_more_than_a_byte_a_value(isa, rng):
    (q, k, v), cache = heads(rng, queries=0, keys=1024, size=64), KVCache()
    assert cache.nbytes == 0
    attention(q, k, v, cache=cache)
    full = cache.nbytes
    assert 1 < full / (k.size + v.size) < 1.3
    cache.truncate(512)
    assert cache.nbytes == full // 2
    cache.truncate(0)
    assert cache.nbytes == 0


@pytest.mark.parametrize("other", [{"kv_heads": 4}, {"size": 31}, {"value_size": 31}, {"batch": (2,)}], ids=str)
def test_only_an_empty_cache_takes_another_shape(rng, other):
    cache, arrays = KVCache(), heads(rng, **other)
    attention(*heads(rng), cache=cache)
    with pytest.raises(ValueError, match="cache is for other keys and values"):
        attention(*arrays, cache=cache)
    cache.truncate(0)
    assert_same_bits(attention(*arrays, cache=cache), attention(*arrays))


@pytest.mark.parametrize("spoiled", range(3))
def test_a_failed_call_appends_nothing(isa, rng, spoiled):
    arrays, cache = heads(rng, queries=300, keys=300), KVCache()
    feed(cache, arrays, 0, 37)
    bad = [each[:, ::-1].copy() for each in arrays]
    bad[spoiled][1, 40] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        feed(cache, bad, 37, 300)
    assert len(cache) == 37
    assert_same_bits(feed(cache, arrays, 37, 300), attention(*arrays, causal=True)[:, 37:])


@pytest.mark.parametrize(("error", "n"), [(ValueError, -1), (ValueError, 1), (TypeError, 0.0)])
def test_a_bad_length(error, n):
    with pytest.raises(error, match=r"^n must be"):
        KVCache().truncate(n)


def test_it_is_not_for_storage():
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(KVCache())
