"""`acl_py.dask`, on arrays in memory, which it cuts where its lazy arguments are cut."""

import numpy as np
import oracle
from oracle import assert_same, product

import acl_py
from layouts.case_topk import check_search, draw_search
from layouts.joining import joins


@joins("acl_py.dask.matmul", not_arrays="stage dtype", trials=4, needs=["acl_py.dask"])
def dask_matmul(trial):
    m, n, k = trial.sizes(40, 70, 90)
    a, b = trial.bytes(m, k, dtype=np.uint8), trial.bytes(k, n, dtype=np.int8)
    vectors = {"a_zero_point": a[:, 0].copy(), "b_zero_point": b[0].copy(), "bias": trial.bytes(n)}
    lazy = trial.call(acl_py.dask.matmul, a, b, **vectors)
    assert_same(lazy.compute(scheduler="sync"), product(a, b, **vectors))


@joins("acl_py.dask.topk", not_arrays="k metric", trials=8, needs=["acl_py.dask"])
def dask_topk(trial):
    search = draw_search(trial)
    check_search([lazy.compute(scheduler="sync") for lazy in trial.call(acl_py.dask.topk, **search)], search)


@joins(
    "acl_py.dask.quantize", "acl_py.dask.dequantize", not_arrays="dtype axis symmetric", trials=4, needs=["acl_py.dask"]
)
def dask_quantization(trial):
    x = trial.floats(*trial.sizes(40, 70))
    scale, zero_point = oracle.choose_scale(x, np.uint8, False, (0,))
    values = oracle.quantize(x, scale, zero_point, np.uint8)
    lazy, _, _ = trial.call(acl_py.dask.quantize, x, np.uint8, scale=scale, zero_point=zero_point)
    assert_same(lazy.compute(scheduler="sync"), values, np.uint8)
    lazy = trial.call(acl_py.dask.dequantize, values, scale, zero_point)
    assert_same(lazy.compute(scheduler="sync"), (values.astype(np.float32) - zero_point) * scale, np.float32)
