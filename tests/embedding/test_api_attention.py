import numpy as np
import pytest
from downstream import ACL, call
from operators import operator_oracle as oracle
from operators.operator_oracle import assert_same_bits, heads


@pytest.fixture
def cache(later):
    handle = later.kv_cache_create()
    yield handle
    later.kv_cache_free(handle)


@pytest.mark.parametrize("options", [{}, {"causal": True}, {"scale": 0.0}, {"scale": 0.3}], ids=str)
def test_attention_is_as_documented(isa, later, rng, options):
    q, k, v = heads(rng, value_size=20)
    out = np.empty((30, 4, 20), np.float32).swapaxes(0, 1)
    assert call(later.attention, q, np.asfortranarray(k), v, out, **options) == ACL.OK
    assert_same_bits(out, oracle.attention(q, k, v, **options))


@pytest.mark.parametrize("shape", [(4, 30, 150), (1, 1, 150), (4, 30, 1)])
def test_masks(later, rng, shape):
    (q, k, v), bias = heads(rng), rng.standard_normal(shape, np.float32)
    out = np.empty_like(q)
    for given, mask in (bias, bias), ((bias > 0).view(np.uint8), bias > 0):
        assert call(later.attention, q, k, v, out, mask=given, threads=3) == ACL.OK
        assert_same_bits(out, oracle.attention(q, k, v, mask))


def test_a_cache_grows_forks_and_shrinks(later, rng, cache):
    q, k, v = heads(rng)
    out = np.empty_like(q)
    assert call(later.attention, q, k, v, out, cache=cache) == ACL.OK
    fork = later.kv_cache_create(cache)
    assert later.kv_cache_truncate(fork, 151) == later.kv_cache_truncate(fork, -1) == ACL.BAD_CACHE
    assert later.kv_cache_truncate(fork, 100) == ACL.OK
    assert (later.kv_cache_length(cache), later.kv_cache_length(fork)) == (150, 100)
    assert call(later.attention, q, k[:1], v[:1], out, cache=fork) == ACL.BAD_CACHE
    assert call(later.attention, q, k[:, 100:120], v[:, 100:120], out, cache=fork) == ACL.OK
    assert_same_bits(out, oracle.attention(q, k[:, :120], v[:, :120]))
    later.kv_cache_free(fork)
    later.kv_cache_free(0)


def test_bad_calls_are_refused(later, rng):
    q, k, v = heads(rng, queries=3, keys=5, size=4)
    out, mask = np.empty_like(q), np.ones((1, 3, 5), np.float32)
    for arguments, options, status in [
        ((q, None, v, out), {}, ACL.NULL_ARGUMENT),
        ((q.astype(np.int32), k, v, out), {}, ACL.BAD_HEADS),
        ((q, k[..., :3], v, out), {}, ACL.BAD_HEADS),
        ((q[..., :0], k[..., :0], v, out), {}, ACL.BAD_HEADS),
        ((q, k[:0], v[:0], out), {}, ACL.BAD_HEADS),
        ((q[:3], k, v, out[:3]), {}, ACL.BAD_HEADS),
        ((q, k, v[:, :4], out), {}, ACL.BAD_HEADS),
        ((q, k, v, out[:, :2]), {}, ACL.BAD_HEADS),
        ((q, k, v, out.view(np.int32)), {}, ACL.BAD_OUT),
        ((q, k, v, np.broadcast_to(out[0], out.shape)), {}, ACL.BAD_OUT),
        ((q, k, v, q), {}, ACL.BAD_OVERLAP),
        ((q, k, v, out), {"mask": out[..., :1]}, ACL.BAD_OVERLAP),
        ((q, k, v, out), {"mask": mask[..., :4]}, ACL.BAD_MASK),
        ((q, k, v, out), {"mask": mask.astype(np.int8)}, ACL.BAD_MASK),
        ((q, k, v, out), {"scale": 1e39}, ACL.BAD_SCALE),
        ((q, k, v, out), {"size": 0}, ACL.BAD_OPTIONS),
        ((q, k, v, out), {"threads": -1}, ACL.BAD_THREADS),
        ((q, k * np.nan, v, out), {}, ACL.NOT_FINITE),
    ]:
        assert call(later.attention, *arguments, **options) == status
