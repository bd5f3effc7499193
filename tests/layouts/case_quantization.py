"""`quantize` and `dequantize`."""

import numpy as np
import oracle
from oracle import assert_same, full_range

import acl_py
from layouts.joining import joins


@joins("acl_py.quantize", "acl_py.dequantize", not_arrays="dtype axis symmetric")
def quantization(trial):
    shape = trial.sizes(*trial.one_of([5000], [70, 300], [4, 40, 70]))
    axes = tuple(axis for axis in range(len(shape)) if trial.chance(0.4))
    x = trial.floats(*shape).astype(trial.one_of(np.float32, np.float32, np.float16, np.float64))
    dtype, options = trial.one_of(np.int8, np.uint8), {"axis": axes, "threads": trial.threads()}
    scale, zero_point = oracle.choose_scale(x.astype(np.float32), dtype, dtype == np.int8, axes)
    expected = oracle.quantize(x.astype(np.float32), scale, zero_point, dtype)

    given = {"scale": scale, "zero_point": zero_point} if trial.chance() else {}
    found = trial.call(acl_py.quantize, x, dtype, **given, **options)
    for array, wanted in zip(found, (expected, scale, zero_point), strict=True):
        assert_same(array, wanted, wanted.dtype)

    values = trial.one_of(expected, full_range(trial.rng, shape, np.int16), full_range(trial.rng, shape, np.int32) >> 9)
    restored = trial.call(acl_py.dequantize, values, scale, zero_point, **options)
    assert_same(restored, (values.astype(np.int64) - zero_point).astype(np.float32) * scale, np.float32)
