"""GELU and SiLU, and float results near the ends of the range."""

import numpy as np
import oracle
import pytest
from linear_oracle import SMOOTH
from oracle import assert_same, full_range
from routes import every_route

import acl_py
from acl_py import Dequantize, Linear

every_curve = pytest.mark.parametrize("name", SMOOTH)


def activated(x, name):
    return acl_py.gemm(np.ones((1, 1), np.float32), np.float32(x)[None], activation=name)[0]


@every_curve
def test_it_is_within_a_millionth_of_float64(isa, rng, name):
    any_bits = rng.integers(0, 2**32, 20_000, np.uint32).view(np.float32)
    x = np.concatenate([np.linspace(-20, 20, 100_001, dtype=np.float32), any_bits[np.isfinite(any_bits)]])
    found, true = activated(x, name), SMOOTH[name](x.astype(np.float64))
    assert (np.abs(found - true) <= 1e-6 * np.maximum(1, np.abs(true))).all()
    assert_same(found, oracle.activate(x, name), np.float32)


@every_curve
def test_the_ends_of_the_range(isa, name):
    np.testing.assert_array_equal(activated([np.inf, -np.inf, np.nan, 0, -3e38], name), [np.inf, 0, np.nan, 0, 0])


@every_route
def test_every_route_applies_it(isa, rng, route):
    name = list(SMOOTH)[(route.m + route.k) % 3]
    a, b = full_range(rng, (route.m, route.k), np.uint8), full_range(rng, (route.k, route.n), np.int8)
    scales, bias = (rng.uniform(1, 2, route.m), rng.normal(0, 1e-4, route.n) / route.k**0.5), rng.normal(size=route.n)
    found = route.matmul(a, b, stage=Dequantize(*scales, bias=bias, activation=name))
    assert_same(found, oracle.dequantize(oracle.product(a, b), *scales, bias, name), np.float32)

    # Small whole numbers, so that the order of the sums does not matter.
    a, b = (np.float32(rng.integers(-1, 2, operand.shape)) for operand in (a, b))
    old = rng.standard_normal((route.m, route.n), np.float32)
    assert_same(route.gemm(a, b, activation=name), oracle.activate(a @ b, name), np.float32)
    found = route.gemm(a, b, alpha=0.25, beta=2, bias=np.float32(bias), activation=name, out=old.copy())
    assert_same(found, oracle.activate(a @ b / 4 + 2 * old + np.float32(bias), name), np.float32)


@every_curve
def test_the_gemv_kernel_applies_it(rng, name):
    a, b = np.float32(rng.integers(-1, 2, 9)), np.float32(rng.integers(-1, 2, (9, 50)))
    kernel, c = acl_py.kernels.GemvPretransposedKernel(), np.empty(50, np.float32)
    kernel.configure(a, b, c, activation=name)
    kernel.pretranspose_b(bytearray(kernel.pretransposed_size), b)
    kernel.run()
    assert_same(c, oracle.activate(a @ b, name), np.float32)


@every_curve
def test_the_gemv_kernel_refuses_it_for_integers(name):
    a, b, c = np.ones(4, np.int8), np.ones((4, 2), np.int8), np.empty(2, np.int32)
    with pytest.raises(ValueError, match=f"^activation must be a clamp .*{name}"):
        acl_py.kernels.GemvPretransposedKernel.validate(a, b, c, activation=name)


@pytest.mark.parametrize("depth", [2, 70_000])
@pytest.mark.parametrize("activation", [None, "relu", "gelu"])
def test_finite_input_never_gives_nan(isa, depth, activation):
    x, weight = np.zeros((2, 2, depth), np.float32)
    x[0, 0] = x[1, 1] = weight[0, 1] = weight[1, 0] = 1e22
    assert Linear(weight, activation=activation)(x).tolist() == [[0, np.inf], [np.inf, 0]]
    stage = Dequantize(1e30, [1e30, -1e30], bias=[7, 8], activation=activation)
    assert acl_py.matmul(np.zeros((1, depth), np.uint8), np.ones((depth, 2), np.int8), stage=stage).tolist() == [[7, 8]]
