import itertools

import numpy as np
import pytest
from oracle import activate, assert_same
from routes import every_route

import acl_py


def whole(rng, *shape):
    """Small whole numbers, whose float32 sums are exact in any order."""
    return rng.integers(-15, 16, shape).astype(np.float32)


def exact(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


@every_route
def test_rounding_error_is_within_the_usual_bound(isa, rng, route):
    a, b = rng.standard_normal((route.m, route.k), np.float32), rng.standard_normal((route.k, route.n), np.float32)
    assert (np.abs(route.gemm(a, b) - exact(a, b)) <= (route.k + 1) * 2.0**-24 * exact(abs(a), abs(b))).all()


@every_route
@pytest.mark.parametrize("activation", [None, "relu", "relu6", (-100, 50.5)])
def test_alpha_beta_bias_and_activation(isa, rng, route, activation):
    m, n, k = route.shape
    a, b, out, bias = whole(rng, m, k), whole(rng, k, n), whole(rng, m, n), whole(rng, n)
    expected = activate(0.125 * exact(a, b) - 2 * out + bias, activation)
    assert route.gemm(a, b, alpha=0.125, beta=-2, bias=bias, activation=activation, out=out) is out
    assert_same(out, expected, np.float32)


@pytest.mark.parametrize("prepare", [np.asarray, acl_py.pack])
@pytest.mark.parametrize("order", "CF")
def test_every_tile_edge(isa, rng, prepare, order):
    shapes = [(m, n, 5) for m in range(1, 34) for n in (1, 67)]
    shapes += [(m, n, 5) for m in (1, 17) for n in range(1, 130)]
    shapes += [(m, n, k) for m, n in ((1, 19), (19, 1), (17, 19)) for k in range(1, 70)]
    for m, n, k in shapes:
        a, b = np.asarray(whole(rng, m, k), order=order), np.asarray(whole(rng, k, n), order=order)
        frame = np.full((m + 2, n + 2), 7, np.float32)
        expected = frame.copy()
        expected[1:-1, 1:-1] = exact(a, b)
        acl_py.gemm(a, prepare(b), out=frame[1:-1, 1:-1])
        assert np.array_equal(frame, expected), (m, n, k)


@pytest.mark.parametrize("shape", [(521, 301, 35), (7, 1001, 301), (1, 901, 701), (901, 1, 701)])
def test_one_to_eight_threads(isa, rng, shape):
    m, n, k = shape
    a, b = whole(rng, m, k), whole(rng, k, n)
    expected = exact(a, b)
    for right, threads in itertools.product((b, acl_py.pack(b)), range(1, 9)):
        assert_same(acl_py.gemm(a, right, threads=threads), expected, np.float32)


@pytest.mark.parametrize("shapes", [((9,), (9,)), ((9,), (3, 9, 4)), ((2, 1, 4, 9), (3, 9, 5)), ((0, 9), (9, 2))])
def test_shapes_follow_numpy(isa, rng, shapes):
    a, b = whole(rng, *shapes[0]), whole(rng, *shapes[1])
    assert_same(acl_py.gemm(a, b), a @ b, np.float32)
    assert_same(acl_py.gemm(np.flip(a), np.flip(b)), np.flip(a @ b), np.float32)


@every_route
@pytest.mark.parametrize("activation", [None, "relu"])
def test_nan_and_infinity_reach_only_their_own_results(isa, rng, route, activation):
    a, b = abs(whole(rng, route.m, route.k)) + 1, abs(whole(rng, route.k, route.n)) + 1
    expected = exact(a, b)
    b[-1, -1] = expected[:, -1] = np.inf
    if route.m > 1:
        a[-1, -1] = expected[-1] = np.nan
    assert_same(route.gemm(a, b, activation=activation), expected, np.float32)


def test_nan_and_infinity_pass_through_from_the_bias(isa):
    a, b, bias = np.ones((2, 4), np.float32), np.ones((4, 3), np.float32), np.float32([np.nan, 1, -np.inf])
    assert_same(acl_py.gemm(a, b, bias=bias), [[np.nan, 5, -np.inf]] * 2, np.float32)


def test_out_may_be_an_operand(isa, rng):
    a = whole(rng, 70, 70)
    expected = exact(a, a) + a
    assert_same(acl_py.gemm(a, a, beta=1, out=a), expected, np.float32)
