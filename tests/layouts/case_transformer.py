"""`attention` and the norms."""

import numpy as np
from operators import operator_oracle as oracle

import acl_py
from layouts.joining import joins, takes_no_arrays

takes_no_arrays("acl_py.KVCache", "acl_py.KVCache.truncate")


@joins("acl_py.attention", not_arrays="causal scale cache")
def attention(trial):
    batch, kv_heads, sharers, queries, keys = trial.sizes(2, 2, 3, 30, 200)
    size, value_size = (trial.one_of(16, 32, trial.between(1, 40)) for _ in range(2))
    q, k, v = oracle.heads(trial.rng, kv_heads * sharers, kv_heads, queries, keys, size, value_size, (batch,))
    bias = trial.floats(*trial.one_of((keys,), (batch, 1, queries, keys), (kv_heads * sharers, queries, keys)))
    options = {"mask": trial.one_of(None, bias, bias > -1), "causal": trial.chance()}
    out = trial.output(np.zeros((*q.shape[:-1], value_size), np.float32))
    cache = trial.one_of(None, acl_py.KVCache())
    trial.call(acl_py.attention, q, k, v, **options, cache=cache, out=out, threads=trial.threads())
    oracle.assert_same_bits(out, oracle.attention(q, k, v, **options))


@joins("acl_py.layer_norm", "acl_py.rms_norm", not_arrays="eps")
def norms(trial):
    shape, is_centred = trial.sizes(3, 20, 100)[trial.between(0, 2) :], trial.chance()
    x, stream = trial.floats(*shape), trial.floats(*shape)
    parameters = [trial.floats(shape[-1]) for _ in range(1 + is_centred)]
    residual = trial.output(stream) if trial.chance() else None
    out = residual if residual is not None and trial.chance() else trial.output(np.zeros(shape, np.float32))
    norm = acl_py.layer_norm if is_centred else acl_py.rms_norm
    trial.call(norm, x, *parameters, eps=0.1, residual=residual, out=out, threads=trial.threads())
    total = x if residual is None else stream + x
    oracle.assert_same_bits(out, oracle.norm(total, *parameters, eps=0.1, is_centred=is_centred))
    if residual is not None and residual is not out:
        oracle.assert_same_bits(residual, total)
