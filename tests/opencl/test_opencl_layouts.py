"""The layout test, for acl_py.opencl. That of `topk` is in test_opencl_search.py."""

import numpy as np
import oracle
import pytest
from layouts.trial import Trial
from opencl_backends import Laid, assert_same_bits, require_opencl
from oracle import full_range

opencl = require_opencl()


@pytest.fixture
def trials():
    return (Trial(number, is_tiny=number % 2 == 0) for number in range(24))


def test_matmul_and_pack(trials):
    for trial in trials:
        rng, (batches, m, n, k) = trial.rng, trial.sizes(2, 70, 70, 100)
        a, b = full_range(rng, (batches, m, k), np.uint8), full_range(rng, (k, n), np.int8)
        terms = {"a_zero_point": a[0, :, 0], "b_zero_point": b[0], "bias": rng.integers(-999, 999, n)}
        left, right, out = Laid(rng, a), Laid(rng, b), Laid(rng, np.zeros((batches, m, n), np.int32), is_output=True)
        laid_terms = {name: trial.input(values) for name, values in terms.items()}
        opencl.matmul(left.array, trial.one_of(opencl.pack, lambda b: b)(right.array), **laid_terms, out=out.array)
        for laid, expected in (left, a), (right, b), (out, oracle.product(a, b, **terms).astype(np.int32)):
            assert_same_bits(laid.fetch(), expected)


@pytest.mark.parametrize(("kernel", "axis"), [(opencl.MatrixAReductionKernel, 2), (opencl.MatrixBReductionKernel, 1)])
def test_reductions(trials, kernel, axis):
    for trial in trials:
        values, reduction = full_range(trial.rng, trial.sizes(2, 70, 70), np.uint8), kernel()
        expected = values.sum(axis, np.int32)
        source, sums = Laid(trial.rng, values), Laid(trial.rng, np.zeros_like(expected), is_output=True)
        reduction.configure(source.array, sums.array)
        reduction.run()
        assert_same_bits(sums.fetch(), expected)


def test_offset_contribution(trials):
    for trial in trials:
        before = trial.rng.integers(-999, 999, trial.sizes(2, 70, 70), np.int32)
        columns, rows = before[:, 0, :] + 1, before[:, :, 0] + 2
        result, kernel = Laid(trial.rng, before, is_output=True), opencl.OffsetContributionKernel()
        kernel.configure(result.array, Laid(trial.rng, columns).array, Laid(trial.rng, rows).array, 11, -3, 5)
        kernel.run()
        assert_same_bits(result.fetch(), before - 3 * columns[:, None, :] + 5 * rows[:, :, None] - 3 * 5 * 11)
