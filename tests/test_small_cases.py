"""Cases that other libraries have got wrong: as they stand, and tiled up along every route."""

import numpy as np
import pytest
from oracle import assert_same
from routes import ROUTES, Route

from acl_py import Requantize

AS_GIVEN = Route(None, 0, 0, 0)
given_and_tiled = pytest.mark.parametrize("route", [AS_GIVEN, *ROUTES.values()], ids=["as-given", *ROUTES])

PRODUCTS = {
    "pair sums saturate": (np.uint8([[255, 255]]), np.int8([[127], [127]]), 0, 0, [[64770]]),
    "lowest squared": (np.int8([[-128, -128]]), np.int8([[-128], [-128]]), 0, 0, [[32768]]),
    "scalar zero points": (np.uint8([[130, 126]]), np.uint8([[3], [7]]), 128, 5, [[-8]]),
    "vector zero points": (
        np.uint8([[10, 10], [20, 20]]),
        np.int8([[1, 2], [3, 4]]),
        [1, 2],
        [1, 3],
        [[18, 0], [36, 0]],
    ),
    "beyond float32": (np.full((1, 1041), 127, np.int8), np.full((1041, 1), 127, np.int8), 0, 0, [[16790289]]),
}


def tiled(matrix, rows, columns):
    matrix = np.asarray(matrix)
    height, width = matrix.shape
    return matrix[np.ix_(np.arange(rows or height) % height, np.arange(columns or width) % width)]


@given_and_tiled
@pytest.mark.parametrize("case", PRODUCTS)
def test_products(isa, route, case):
    a, b, a_zero, b_zero, expected = PRODUCTS[case]
    repeats = max(route.k // len(b), 1)
    a, b = tiled(a, route.m, repeats * len(b)), tiled(b, repeats * len(b), route.n)
    if len(b) > route.k and route.name in ("tiny", "small"):
        route = route._replace(name=None)
    if np.ndim(a_zero):
        a_zero, b_zero = np.resize(a_zero, len(a)), np.resize(b_zero, b.shape[1])
    result = route.matmul(a, b, a_zero_point=a_zero, b_zero_point=b_zero)
    assert_same(result, repeats * tiled(expected, route.m, route.n))


@given_and_tiled
@pytest.mark.parametrize(
    ("factor", "row", "stage", "expected"),
    [
        (1, [1, 3, 5, -1], Requantize(0.5, 1), [1, 3, 3, 1]),
        (127, [127, -127], Requantize(1e6), [127, -128]),
        (127, [127, -127], Requantize(1e6, rounding="gemmlowp"), [127, -128]),
        (127, [127, -127], Requantize(1e6, rounding="ruy"), [127, -128]),
        (1, [1, -2, 10], Requantize(0.25), [0, 0, 2]),
        (1, [1, -2, 10], Requantize(0.25, rounding="gemmlowp"), [1, -1, 3]),
        (1, [1, -2, 10], Requantize(0.25, rounding="twice_up"), [1, 0, 3]),
        (1, [1, -2, 10], Requantize(0.25, rounding="ruy"), [0, 0, 3]),
    ],
)
def test_rounding(isa, route, factor, row, stage, expected):
    b = tiled(np.int8([row]), route.k, route.n)
    a = np.zeros((route.m or 1, len(b)), np.int8)
    a[:, -1] = factor
    assert_same(route.matmul(a, b, stage=stage), tiled([expected], route.m, route.n), np.int8)


@given_and_tiled
def test_an_empty_sum_is_zero(isa, route):
    m, n, route = route.m or 4, route.n or 4, route._replace(name=route.name and "grid")
    for multiply, dtype, result in (route.matmul, np.int8, np.int32), (route.gemm, np.float32, np.float32):
        out = np.full((m, n), 7, result)
        multiply(np.ones((m, 0), dtype), np.ones((0, n), dtype), out=out)
        assert_same(out, np.zeros((m, n)), result)


@given_and_tiled
def test_beta_zero_never_reads_out(isa, route):
    m, n, k = (length or 2 for length in route.shape)
    out = np.full((m, n), np.nan, np.float32)
    route.gemm(np.ones((m, k), np.float32), np.ones((k, n), np.float32), beta=0, out=out)
    assert_same(out, np.full((m, n), k), np.float32)
