"""Indices and strides that do not fit 32 bits. Pages that are never written take no memory."""

import math
import mmap

import numpy as np
import pytest
from oracle import assert_same, full_range, product

import acl_py
from acl_py import kernels

SIDE = 46_400  # its square is just over 2^31
FAR = 2**32 + 4100
MAP_NORESERVE = 0x4000


def untouched(shape, dtype, strides=None):
    size = math.prod(shape) * np.dtype(dtype).itemsize if strides is None else np.dot(shape, strides)
    memory = mmap.mmap(-1, int(size), mmap.MAP_PRIVATE | MAP_NORESERVE)
    return np.ndarray(shape, dtype, memory, strides=strides)


def far_apart(array, axis):
    strides = [FAR if index == axis else stride for index, stride in enumerate(array.strides)]
    copy = untouched(array.shape, array.dtype, strides)
    copy[...] = array
    return copy


def run(kernel, *arguments):
    kernel.configure(*arguments)
    kernel.run()


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("shape", [(5, 17, 18), (17, 5, 3), (1, 17, 18), (17, 1, 18)])
def test_strides_beyond_32_bits(isa, rng, axis, shape):
    m, n, k = shape
    a, b = full_range(rng, (2, m, k), np.uint8), full_range(rng, (2, k, n), np.int8)
    bias, expected = rng.integers(-99, 99, (2, 1, n), np.int32), product(a, b)
    left, right, out = (far_apart(array, axis) for array in (a, b, np.ones((2, m, n), np.int32)))
    for given in right, acl_py.pack(right):
        assert_same(acl_py.matmul(left, given, bias=far_apart(bias, axis), out=out), expected + bias)
    assert_same(acl_py.matmul(np.flip(left), np.flip(right), out=np.flip(out)), np.flip(expected))
    reals = [far_apart(array.astype(np.float32), axis) for array in (a, b, out)]
    assert_same(acl_py.gemm(*reals[:2], beta=1, out=reals[2]), 2 * expected, np.float32)

    rows, columns = (far_apart(np.ones((2, length), np.int32), axis % 2) for length in (m, n))
    run(kernels.GemmLowpKernel(), left, right, out)
    run(kernels.MatrixAReductionKernel(), left, rows)
    run(kernels.MatrixBReductionKernel(), right, columns)
    run(kernels.OffsetContributionKernel(), out, columns, rows, k, -3, -5)
    assert_same(out, product(a, b, 3, 5))


@pytest.mark.huge
@pytest.mark.parametrize("transposed", [False, True])
def test_an_operand_beyond_31_bits(rng, transposed):
    lines = [0, SIDE // 2, SIDE - 2, SIDE - 1]
    filled, matrix = full_range(rng, (4, SIDE), np.int8), untouched((SIDE, SIDE), np.int8)
    matrix[lines] = filled
    thin, expected = full_range(rng, (SIDE, 2), np.uint8), np.zeros((SIDE, 2), np.int64)
    if transposed:
        matrix, expected = matrix.T, product(filled.T, thin[lines])
    else:
        expected[lines] = product(filled, thin)
    assert_same(acl_py.matmul(matrix, thin), expected)
    assert_same(acl_py.matmul(matrix, thin[:, 0]), expected[:, 0])
    assert_same(acl_py.matmul(thin[:, 0], matrix.T), expected[:, 0])
    assert_same(acl_py.matmul(thin.T, matrix.T), expected.T)
    assert_same(acl_py.matmul(thin.T, acl_py.pack(matrix.T)), expected.T)


@pytest.mark.huge
def test_a_result_beyond_31_bits(rng):
    a, b = rng.integers(1, 12, (SIDE, 1), np.int8), rng.integers(1, 12, (1, SIDE), np.int8)
    result = acl_py.matmul(a, b, stage=acl_py.Requantize(1))
    assert result.shape == (SIDE, SIDE)
    assert all(np.array_equal(row, factor * b[0]) for row, factor in zip(result, a, strict=True))


@pytest.mark.huge
def test_a_sum_of_more_than_2_to_the_31_terms():
    a = untouched((2**31 + 5,), np.uint8)
    a[0], a[2**31 - 1], a[-1] = 3, 50, 200
    assert acl_py.matmul(a, a, a_zero_point=1, b_zero_point=1, dtype=np.int64) == len(a) - 3 + 2**2 + 49**2 + 199**2


@pytest.mark.huge
def test_quantizing_beyond_31_bits():
    x = untouched((SIDE, SIDE), np.float32)
    x[0, 0], x[-1, -2:] = 1, (-254, 100)
    values, scale, _ = acl_py.quantize(x, axis=0)
    assert (values[0, 0], *values[-1, -2:], scale[-1], np.count_nonzero(values)) == (127, -127, 50, 2, 3)
