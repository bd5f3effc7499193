"""Products that the engine rewrites as cheaper equal ones. Each test asserts that it did."""

import itertools

import numpy as np
import pytest
from oracle import SIGN_PAIRS, assert_same, dequantize, full_range, product, requantize
from routes import every_cache_size, every_route

import acl_py
from acl_py import Dequantize, Requantize
from acl_py._inspect import explain, traced


def planned(function, *operands, **arguments):
    result, (plan,), _ = traced(function, *operands, **arguments)
    return result, plan


@pytest.mark.parametrize("prepare", [np.asarray, acl_py.pack])
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("rows", [np.s_[:], np.s_[:5], np.s_[::-2], np.s_[3:4]], ids=str)
def test_batches_that_share_b_are_one_product(isa, rng, prepare, threads, rows):
    a, b = full_range(rng, (61, 8, 131), np.int8)[:, rows], full_range(rng, (131, 150), np.uint8)
    m = a.shape[1]
    for zero_shape, out_rows in itertools.product([(), (61, 1, 1), (61, m, 1), (m, 1)], (m, m + 2)):
        zero, scale = full_range(rng, zero_shape, np.int8), rng.uniform(-2, 2, zero_shape)
        out = np.zeros((61, out_rows, 150), np.float32)
        _, plan = planned(
            acl_py.matmul, a, prepare(b), a_zero_point=zero, stage=Dequantize(scale), out=out[:, :m], threads=threads
        )
        assert (plan.batches, plan.shape) == (1, (61 * m, 150, 131))
        assert_same(out[:, :m], dequantize(product(a, b, zero), scale), np.float32)
        assert not out[:, m:].any()


@pytest.mark.parametrize("columns", [1, 3])
def test_batches_that_share_a_are_one_product(isa, rng, columns):
    a, b = full_range(rng, (70, 45), np.uint8), full_range(rng, (33, 45, columns), np.int8)
    zeros = {"a_zero_point": full_range(rng, 70, np.uint8), "b_zero_point": full_range(rng, (33, 1, 1), np.int8)}
    result, plan = planned(acl_py.matmul, a, b, **zeros)
    assert plan.batches == 1
    assert_same(result, product(a, b, **zeros))


@pytest.mark.parametrize(("a_order", "b_order"), [*itertools.product(["rows", "columns", "gaps"], repeat=2)])
def test_small_products_of_every_size(isa, rng, a_order, b_order):
    lay_out = {
        "rows": np.asarray,
        "columns": lambda x: x.swapaxes(-1, -2).copy().swapaxes(-1, -2),
        "gaps": lambda x: x[:, ::-1].repeat(2, -1)[:, ::-1, ::2],
    }
    shapes = [(m, n, k) for m in (1, 4, 7) for n in (1, 3, 8, 9, 16, 17, 35) for k in (1, 2, 7, 16)]
    shapes += [(2, 1, k) for k in range(1, 140 if (a_order, b_order) == ("rows", "columns") else 65)]
    for (m, n, k), types in zip(shapes, itertools.cycle([*SIGN_PAIRS, SIGN_PAIRS[0]])):
        a = lay_out[a_order](full_range(rng, (5, m, k), types[0]))
        b = lay_out[b_order](full_range(rng, (5, k, n), types[1]))
        arguments = {"a_zero_point": a[0, 0, 0], "b_zero_point": b[0, 0, 0], "bias": rng.integers(-999, 999, n)}
        for gap in 0, 1:
            frame = np.full((7, m, n + gap), 7, np.int32)
            expected = frame.copy()
            expected[1:-1, :, :n] = product(a, b, **arguments)
            _, plan = planned(acl_py.matmul, a, b, out=frame[1:-1, :, :n], **arguments)
            assert plan.route in ("small", "in place") or n * k > 64
            assert np.array_equal(frame, expected), (m, n, k, types)


@pytest.mark.parametrize("shape", [(3001, 3, 3, 5), (1, 9001, 3, 3), (1, 5, 9001, 2), (2, 1501, 35, 3)])
def test_many_or_long_small_products(isa, rng, shape):
    count, m, n, k = shape
    a, b = full_range(rng, (2, count, m, k), np.uint8), full_range(rng, (2, count + 1, k, n), np.int8)[:, 1:]
    bias, true = rng.integers(-999, 999, (count, 1, n)), product(a, b)
    for threads in 1, 3:
        assert_same(acl_py.matmul(a, b, threads=threads), true)
        result, plan = planned(acl_py.matmul, a, b, bias=bias, threads=threads)
        assert plan.route == "small"
        assert_same(result, true + bias)
        assert_same(acl_py.matmul(a, b, stage=Requantize(0.01), threads=threads), requantize(true, 0.01), np.int8)


def test_a_column_major_out_swaps_the_operands(isa, rng):
    a, b = full_range(rng, (301, 20), np.uint8), full_range(rng, (20, 290), np.int8)
    a, b = np.asfortranarray(a), np.asfortranarray(b)
    zeros = {"a_zero_point": a[:, 0], "b_zero_point": b[0]}
    row_scale, col_scale = rng.uniform(-2, 2, 301), rng.uniform(-2, 2, 290)
    true, bias = product(a, b, **zeros), np.arange(290)
    for arguments, expected, swaps in [
        ({"bias": 5}, (true + 5).astype(np.int32), True),
        ({}, true, True),
        ({"stage": Dequantize(row_scale, col_scale)}, dequantize(true, row_scale, col_scale), True),
        ({"stage": Requantize(1e-3, 3)}, requantize(true, 1e-3, 3), True),
        # The transposed product has no parameter for each row to stand for these.
        ({"bias": bias}, (true + bias).astype(np.int32), False),
        ({"stage": Requantize(abs(col_scale) / 999)}, requantize(true, abs(col_scale) / 999), False),
    ]:
        result, plan = planned(acl_py.matmul, a, b, **zeros, **arguments, out=np.empty((290, 301), expected.dtype).T)
        assert plan.is_swapped == swaps
        assert_same(result, expected, expected.dtype)


@every_cache_size
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(("shape", "order"), [((128, 65), "C"), ((403, 70), "F"), ((211, 1500), "C")])
def test_symmetric_products(isa, rng, shape, order, dtype, threads):
    x = np.asarray(full_range(rng, shape, dtype), order=order)
    zero, scale = full_range(rng, len(x), dtype), rng.uniform(-2, 2, len(x))
    zeros = {"a_zero_point": zero, "b_zero_point": zero.copy()}
    true, old = product(x, x.T, **zeros), rng.integers(-(2**20), 2**20, (len(x), len(x)), np.int32)
    for arguments, expected in [
        ({}, product(x, x.T).astype(np.int32)),
        ({**zeros, "bias": -5, "dtype": np.int64}, true - 5),
        ({**zeros, "bias": 2**40, "dtype": np.int64}, true + 2**40),
        ({**zeros, "stage": Dequantize(scale, scale, bias=0.5)}, dequantize(true, scale, scale, 0.5)),
        ({**zeros, "stage": Dequantize(0.3, 7.0, activation="relu")}, dequantize(true, 0.3, 7.0, None, "relu")),
        ({**zeros, "stage": Requantize(1e-4)}, requantize(true, 1e-4)),
        ({**zeros, "out": old.copy(), "accumulate": True}, (old + true).astype(np.int32)),
        ({**zeros, "out": old.copy("F"), "accumulate": "checked"}, (old + true).astype(np.int32)),
    ]:
        result, plan = planned(acl_py.matmul, x, x.T, threads=threads, **arguments)
        assert plan.is_symmetric
        assert_same(result, expected, expected.dtype)


@every_cache_size
@pytest.mark.parametrize("threads", [1, 3])
def test_symmetric_gemm(isa, rng, threads):
    """Small whole numbers make the float sums exact."""
    x = rng.integers(-8, 8, (2, 1500, 203)).astype(np.float32)
    old = rng.integers(-99, 99, (2, 203, 203)).astype(np.float32)
    true = x.swapaxes(1, 2).astype(np.float64) @ x
    for arguments, expected in [
        ({}, true),
        ({"alpha": 2, "beta": -1, "bias": 3, "out": old.copy(), "activation": "relu"}, (2 * true - old + 3).clip(0)),
    ]:
        result, plan = planned(acl_py.gemm, x.swapaxes(1, 2), x, threads=threads, **arguments)
        assert plan.is_symmetric
        assert_same(result, expected, np.float32)


def test_what_only_looks_symmetric(isa, rng):
    x, ramp = full_range(rng, (150, 150), np.uint8), np.arange(150)
    for b, arguments in [
        (x, {}),
        (x.T.view(np.int8), {}),
        (x.T, {"a_zero_point": 1}),
        (x.T, {"a_zero_point": ramp, "b_zero_point": np.minimum(ramp, 148)}),
        (x.T, {"bias": ramp}),
    ]:
        result, plan = planned(acl_py.matmul, x, b, **arguments)
        assert not plan.is_symmetric
        assert_same(result, product(x, b, **arguments))
    for stage in Dequantize(ramp, 1.0), Dequantize(bias=ramp), Requantize((ramp + 1) / 1e6):
        assert not explain(acl_py.matmul, x, x.T, stage=stage).is_symmetric


@every_route
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_checked_accumulation_raises_just_where_it_would_wrap(isa, rng, route, dtype):
    a, b = full_range(rng, (route.m, route.k), np.uint8), full_range(rng, (route.k, route.n), np.int8)
    true, limits = product(a, b), np.iinfo(dtype)
    limit = np.where(true > 0, limits.max, limits.min)
    out = (limit - true).astype(dtype)
    assert_same(route.matmul(a, b, out=out.copy(), accumulate="checked"), limit, dtype)
    for place in (0, 0), (-1, -1), (route.m // 2, route.n // 2):
        beyond = out.copy()
        beyond[place] += np.sign(true[place])
        with pytest.raises(OverflowError, match=f"adding the product to out .* {dtype.__name__}"):
            route.matmul(a, b, out=beyond, accumulate="checked")


@pytest.mark.parametrize("shape", [(1, 2), (3, 19), (130, 130)])
def test_a_checked_sum_may_fit_though_the_product_does_not(isa, shape):
    x = np.broadcast_to(np.uint8(255), (max(shape), 40_000))
    a, b, true = x[: shape[0]], x[: shape[1]].T, 255 * 255 * 40_000
    out = np.full(shape, -(2**31), np.int32)
    assert_same(acl_py.matmul(a, b, out=out, accumulate="checked"), np.full(shape, true - 2**31))
    with pytest.raises(OverflowError, match="an int64 out"):
        acl_py.matmul(a, b, out=out, accumulate="checked")
