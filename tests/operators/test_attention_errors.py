"""Bad arguments of attention get an error that names them, and leave `out` alone."""

import numpy as np
import pytest
from operators.operator_oracle import heads

from acl_py import KVCache, attention

Q, K, V = heads(np.random.default_rng(0), queries=5, keys=7, size=8)


@pytest.mark.parametrize(
    ("error", "message", "changes"),
    [
        (TypeError, "q must hold floating", {"q": Q.astype(np.int8)}),
        (TypeError, "v must hold floating", {"v": None}),
        (ValueError, "an axis of tokens", {"k": K[0, 0]}),
        (ValueError, "q and k must end", {"k": K[..., :4]}),
        (ValueError, "lengths from 1", {"q": Q[..., :0], "k": K[..., :0]}),
        (ValueError, "lengths from 1 to 131072", {"v": np.broadcast_to(V[..., :1], (2, 7, 131073))}),
        (ValueError, "same number of tokens", {"v": V[:, :6]}),
        (ValueError, "same number of heads", {"v": V[:1]}),
        (ValueError, "must divide", {"q": Q[:3]}),
        (ValueError, "must divide", {"k": K[:0], "v": V[:0]}),
        (ValueError, "batch axes", {"k": np.stack([K, K])}),
        (TypeError, "mask != 0", {"mask": np.ones(7, np.int64)}),
        (TypeError, "mask must hold", {"mask": np.ones(7, complex)}),
        (ValueError, r"mask must broadcast .* \(4, 5, 7\)", {"mask": np.ones(6, bool)}),
        (ValueError, "mask must broadcast", {"mask": np.ones((2, 5, 7), bool)}),
        (ValueError, "mask must broadcast", {"mask": np.ones((1, 4, 5, 7), bool)}),
        (TypeError, "causal must be", {"causal": "no"}),
        (TypeError, "scale must be a number", {"scale": "1"}),
        (ValueError, "scale must be finite", {"scale": np.nan}),
        (ValueError, "scale must be finite", {"scale": 10**400}),
        (TypeError, "cache must be a KVCache", {"cache": KVCache}),
        (ValueError, "threads", {"threads": 0}),
        (TypeError, "out must have dtype float32", {"out": np.zeros(Q.shape)}),
        (ValueError, r"out must have shape \(4, 5, 8\)", {"out": K.copy()}),
        (ValueError, "out is read-only", {"out": np.broadcast_to(Q, Q.shape)}),
    ],
)
def test_bad_arguments(error, message, changes):
    out = np.full(Q.shape, 7, np.float32)
    with pytest.raises(error, match=message):
        attention(**{"q": Q, "k": K, "v": V, "out": out} | changes)
    assert (out == 7).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e300])
@pytest.mark.parametrize("name", "qkv")
@pytest.mark.parametrize("place", [(0, 0, 0), (1, -1, -1)])
def test_values_that_cannot_be_rounded(isa, name, bad, place):
    arrays = {"q": Q.astype(float), "k": K.astype(float), "v": V.astype(float)}
    arrays[name][place] = bad
    with pytest.raises(ValueError, match=f"^{name} holds NaN or infinity"):
        attention(**arrays)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e300])
@pytest.mark.parametrize("place", [0, 127, 299])
def test_a_mask_that_is_no_number(isa, rng, bad, place):
    mask = np.zeros(300)
    mask[place], mask[5] = bad, -np.inf
    with pytest.raises(ValueError, match=r"^mask holds NaN"):
        attention(*heads(rng, keys=300), mask=mask)


@pytest.mark.parametrize("arrays", [(Q * 1e25, K * 1e25, V), (Q * 0, K, np.full_like(V, 3e38))])
def test_overflow(isa, arrays):
    with pytest.raises(ValueError, match="overflows float32"):
        attention(*arrays)


@pytest.mark.parametrize("cache", [None, KVCache()])
def test_more_keys_than_memory(cache):
    endless = np.broadcast_to(K[:, :1], (2, 1 << 56, 8))
    with pytest.raises(MemoryError):
        attention(Q, endless, endless, cache=cache)
