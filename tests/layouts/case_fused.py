"""The stages that the VNNI and Arm kernels apply in registers. They need contiguous rows of `out`, and a B that has no
zero point, which the case of `matmul` seldom draws together."""

import numpy as np
import oracle
from oracle import assert_same, full_range, product
from routes import with_rates

import acl_py
from layouts.joining import joins


@joins(routes=["fused"], trials=60)
def fused_stages(trial):
    m, n, k = trial.between(12, 60), trial.between(13, 150), trial.between(20, 70)
    a, b = trial.bytes(m, k), full_range(trial.rng, (k, n), np.int8)
    sums = product(a, b, 7)
    scale = np.float32((0.5 + trial.rng.random(n)) * 127 / np.abs(sums).max())
    stage, expected = trial.one_of(
        (acl_py.Requantize(scale, 3, np.int8), oracle.requantize(sums, scale, 3, np.int8)),
        (acl_py.Dequantize(b_scale=scale), oracle.dequantize(sums, b_scale=scale)),
    )
    out = trial.output(np.zeros_like(expected))
    with with_rates(small_step=1e5):  # Beside a slow kernel, these shapes would take the small route.
        trial.call(acl_py.matmul, a, acl_py.pack(b), a_zero_point=7, stage=stage, out=out, threads=trial.threads())
    assert_same(out, expected, expected.dtype)
