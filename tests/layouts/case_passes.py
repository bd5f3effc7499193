"""The passes that only a threaded call has: rows that are rounded once for all threads, and slices of K."""

import numpy as np
from oracle import assert_same, product

import acl_py
from layouts.joining import joins


@joins(routes=["slices"], trials=16)
def slices(trial):
    """The deeper products have sums beyond int32."""
    m, n, k = trial.between(5, 9), trial.between(5, 9), trial.one_of(30_011, 70_003)
    a, b, bias = trial.bytes(m, k), trial.bytes(k, n), trial.rng.integers(-999, 999, n)
    before = trial.rng.integers(0, 100, (m, n))
    out = trial.output(before)
    trial.call(acl_py.matmul, a, b, bias=bias, out=out, accumulate=True, threads=trial.one_of(3, 8))
    assert_same(out, before + product(a, b, bias=bias), np.int64)


@joins(routes=["shared rows"], trials=8)
def shared_rows(trial):
    """One thread's bits are held to the oracle in case_linear.py."""
    m, n, k = trial.between(30, 40), trial.between(1000, 1100), 1280
    layer, x = acl_py.Linear(trial.floats(n, k)), trial.floats(m, k)
    out = trial.output(np.zeros((m, n), np.float32))
    trial.call(layer.__call__, x, out=out, threads=16)
    assert_same(out, layer(x, threads=1), np.float32)
