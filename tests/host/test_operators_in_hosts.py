"""The transformer operators beside signals, small stacks and other floating-point modes, and in little memory."""

import copy
import signal

import float_modes
import numpy as np
import pytest
from hosting import run_host
from operators.operator_oracle import assert_same_bits, heads
from test_interrupt_passes import interrupt, repeated, untouched  # noqa: F401

from acl_py import KVCache, attention, layer_norm, rms_norm
from acl_py.functions._transformer import rotary_frequencies, rotary_table

HEAD = np.linspace(-1, 1, 32, dtype=np.float32)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("head_count", "queries", "keys"), [(1, 1 << 20, 1 << 16), (1, 1, 1 << 24), (1 << 14, 64, 1 << 14)], ids=str
)
def test_ctrl_c_stops_attention(interrupt, head_count, queries, keys, threads):  # noqa: F811
    q, k = repeated(HEAD, head_count, queries, 32), repeated(HEAD, head_count, keys, 32)
    out = untouched(np.float32, head_count, queries, 32)
    interrupt(lambda: attention(q, k, k, out=out, threads=threads))
    assert not out[-1, -1].any()


@pytest.mark.parametrize("norm", [layer_norm, rms_norm])
def test_ctrl_c_stops_a_norm(interrupt, norm):  # noqa: F811
    out = untouched(np.float32, 1 << 24, 32)
    interrupt(lambda: norm(repeated(HEAD, *out.shape), out=out, threads=1))
    assert not out[-1].any()


@pytest.mark.parametrize("use", [copy.copy, lambda cache: cache.truncate(0)])
def test_a_cache_in_use_refuses_another_user(use):
    """A signal handler runs in the middle of the call, and its error ends the call as Ctrl-C would."""
    cache, one, many = KVCache(), repeated(HEAD, 1, 32), repeated(HEAD, 300_000, 32)
    attention(one, one, one, cache=cache)
    size, before = cache.nbytes, signal.signal(signal.SIGVTALRM, lambda *_: use(cache))
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        with pytest.raises(RuntimeError, match="already in use"):
            attention(many, many, many, cache=cache)
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert (len(copy.copy(cache)), cache.nbytes) == (1, size)


@pytest.mark.parametrize("mode", float_modes.MODES)
def test_every_mode_gives_the_same_bits(rng, mode):
    q, k, v = (each / np.float64(3) for each in heads(rng, size=24))
    tiny = v * 1e-36

    def results():
        return [
            attention(q, k, tiny, threads=2),
            attention(q, k, v, scale=0.7, mask=k[0, :, 0]),
            layer_norm(q, k[0, 0], eps=0.7),
            rms_norm(tiny, eps=1e-40),
            rotary_table(rotary_frequencies(1e4, 24), [1, 1000]),
        ]

    with float_modes.entered(mode):
        found = results()
    for actual, expected in zip(found, results(), strict=True):
        assert_same_bits(actual, expected)


def test_32_kib_of_stack_is_enough():
    run_host("""
        import acl_py
        from acl_py._inspect import select_isa
        x = rng.standard_normal((2, 300, 40), np.float32)
        def digest():
            results = [acl_py.attention(q, x, x, causal=True, threads=2) for q in (x, x[:, :1])]
            return [each.tobytes() for each in (*results, acl_py.layer_norm(x))]
        threading.stack_size(32 << 10)
        for name in acl_py.available_isas():
            select_isa(name)
            assert in_thread(digest) == digest()
    """)


def test_the_scores_are_never_stored():
    """As bytes they would take 64 MiB, and a copy of the broadcast mask as much."""
    run_host("""
        import re, acl_py
        def peak_kib():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        x = rng.standard_normal((8192, 16), np.float32)
        mask = np.broadcast_to(np.arange(8192) > 0, (8192, 8192))
        before = peak_kib()
        acl_py.attention(x, x, x, mask=mask, threads=2)
        assert peak_kib() - before < 12 << 10
    """)
