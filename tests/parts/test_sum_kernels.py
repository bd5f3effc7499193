"""The reductions and the offset contribution."""

import numpy as np
import pytest
from oracle import SIGN_PAIRS, assert_same, full_range, product

from acl_py.kernels import (
    GemmLowpKernel,
    MatrixAReductionKernel,
    MatrixBReductionKernel,
    OffsetContributionKernel,
    interleave4x4,
    transpose1xw,
)


def run(kind, *arguments, **options):
    kernel = kind()
    kernel.configure(*arguments, **options)
    kernel.run()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(("k", "scalar"), [(None, None), (0, 5), (13, -(2**31)), (21, 1234567)])
@pytest.mark.parametrize("lines", [0, 1, 19, 1030])
def test_reductions(rng, dtype, k, scalar, lines):
    a = full_range(rng, (2, 3, lines, 21), dtype)
    b, expected = a.swapaxes(2, 3), (a[..., :k].sum(3, np.int64) * (scalar or 1)).astype(np.int32)
    for kind, src, is_reshaped in [
        (MatrixAReductionKernel, a, False),
        (MatrixAReductionKernel, interleave4x4(a), True),
        (MatrixBReductionKernel, b.copy(), False),
        (MatrixBReductionKernel, transpose1xw(b), True),
    ]:
        for order in "CF":
            dst = np.full(expected.shape, 7, np.int32, order)
            run(kind, np.asarray(src, order=order), dst, k=k, is_reshaped=is_reshaped, scalar=scalar)
            assert_same(dst, expected)


@pytest.mark.parametrize("types", SIGN_PAIRS)
@pytest.mark.parametrize("zero_points", [(0, 0), (7, 0), (0, 9), (127, 100)])
@pytest.mark.parametrize("b_batches", [(), (1,), (2, 3)])
def test_the_parts_add_up_to_matmul(rng, types, zero_points, b_batches):
    a, b = full_range(rng, (2, 3, 5, 21), types[0]), full_range(rng, (*b_batches, 21, 19), types[1])
    c, rows, columns = (np.empty(shape, np.int32) for shape in [(2, 3, 5, 19), (2, 3, 5), (*b_batches, 19)])
    run(GemmLowpKernel, a, b, c)
    run(MatrixAReductionKernel, a, rows)
    run(MatrixBReductionKernel, b, columns)
    a_zero, b_zero = zero_points
    sums = columns if a_zero else None, rows.reshape(6, 5) if b_zero else None
    run(OffsetContributionKernel, c, *sums, 21, -a_zero, -b_zero)
    assert_same(c, product(a, b, a_zero, b_zero))


def int32(*shape):
    return np.zeros(shape, np.int32)


SRC, RESULT = np.zeros((5, 8), np.int8), int32(2, 3, 4)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: MatrixAReductionKernel.validate(int32(5, 8), int32(5)), TypeError, "^src"),
        (lambda: MatrixAReductionKernel.validate(SRC, np.zeros(5)), TypeError, "^dst"),
        (lambda: MatrixAReductionKernel.validate(SRC, int32(8)), ValueError, "^dst"),
        (lambda: MatrixAReductionKernel.validate(SRC, int32(5), k=9), ValueError, "^k "),
        (lambda: MatrixAReductionKernel.validate(SRC, int32(21), is_reshaped=True), ValueError, "reshaped src"),
        (lambda: MatrixBReductionKernel.validate(SRC, int32(80), is_reshaped=True), ValueError, "reshaped src"),
        (lambda: MatrixBReductionKernel.validate(SRC, int32(8), scalar=0.5), TypeError, "^scalar"),
        (lambda: MatrixAReductionKernel.validate(SRC, SRC.view(np.int32)[:, 0]), ValueError, "share memory"),
        (lambda: OffsetContributionKernel.validate(RESULT, None, None, 1, 1, 0), ValueError, "^vector_sum_col"),
        (lambda: OffsetContributionKernel.validate(RESULT, None, None, 1, 0, 1), ValueError, "^vector_sum_row"),
        (lambda: OffsetContributionKernel.validate(RESULT, int32(3, 4), None, 1, 1, 0), ValueError, "1 batch or 2"),
        (lambda: OffsetContributionKernel.validate(RESULT, None, int32(3), 1, 0, 1), ValueError, "2 batches"),
        (lambda: OffsetContributionKernel.validate(RESULT, int32(3), None, 1, 1, 0), ValueError, "length 4"),
        (lambda: OffsetContributionKernel.validate(RESULT, RESULT[0, 0], None, 1, 1, 0), ValueError, "share memory"),
        (lambda: OffsetContributionKernel.validate(RESULT, None, None, -1, 0, 0), ValueError, "^k "),
    ],
)
def test_misuse(call, error, message):
    with pytest.raises(error, match=message):
        call()
