"""Each way of splitting a product gives the oracle's result. Every call asserts the way that it means to test."""

import numpy as np
import pytest
from oracle import SIGN_PAIRS, assert_same, dequantize, full_range, product, requantize
from routes import every_cache_size, with_rates
from support import needs_openmp

import acl_py
from acl_py import Dequantize, Requantize
from acl_py._inspect import traced

pytestmark = [needs_openmp, every_cache_size]


def planned(function, *operands, **arguments):
    result, (plan,), _ = traced(function, *operands, **arguments)
    return result, plan


def zero_points(rng, a, b):
    (m, _), (_, n) = a.shape, b.shape
    return {"a_zero_point": full_range(rng, m, a.dtype), "b_zero_point": full_range(rng, n, b.dtype)}


DEEP = {
    "tiles": (7, 9, 30_011, "C", "C"),
    "transposed": (7, 9, 30_011, "F", "F"),
    "beyond int32": (7, 9, 140_003, "C", "C"),
    "dot": (1, 1, 1_000_003, "C", "C"),
    "row": (1, 15, 60_007, "C", "C"),
    "columns": (15, 2, 60_007, "C", "F"),
}


@pytest.mark.parametrize("packs", [False, True], ids=["plain", "packed"])
@pytest.mark.parametrize("name", DEEP)
def test_slices_of_k_take_every_parameter_and_stage(isa, rng, name, packs):
    m, n, k, a_order, b_order = DEEP[name]
    for types, threads in zip(SIGN_PAIRS, [3, 4, 5, 8], strict=True):
        a = np.asarray(full_range(rng, (m, k), types[0]), order=a_order)
        # Small values give a guarded method outliers, which a slice must find from its own depth on.
        divisors = np.where(rng.random((k, n)) < 0.01, 1, 4)
        b = np.asarray(full_range(rng, (k, n), types[1]) // divisors, types[1], b_order)
        right = acl_py.pack(b) if packs else b
        arguments = {**zero_points(rng, a, b), "bias": rng.integers(-999, 999, n)}
        true, scale = product(a, b, **arguments), rng.uniform(1, 2, m).astype("f4")
        before = rng.integers(-999, 999, (n, m))
        for more, expected in [
            ({"dtype": np.int64}, true),
            ({"out": before.copy().T, "accumulate": True}, true + before.T),
            ({"stage": Dequantize(scale, 0.5)}, dequantize(true, scale, np.float32(0.5))),
        ]:
            result, plan = planned(acl_py.matmul, a, right, **arguments, **more, threads=threads)
            assert plan.slices > 1
            assert np.array_equal(result, expected)


def test_slices_of_a_product_that_fits_int32(isa, rng):
    a, b = full_range(rng, (2, 23, 20_000), np.uint8), full_range(rng, (2, 20_000, 15), np.int8)
    for stage, expected in (None, product(a, b)), (Requantize(1e-5), requantize(product(a, b), 1e-5)):
        result, plan = planned(acl_py.matmul, a, b, stage=stage, threads=16)
        assert plan.slices > 1
        assert (plan.batches, plan.is_wide) == (2, False)
        assert np.array_equal(result, expected)


def test_slices_that_each_fit_still_overflow_together(isa):
    a, b = np.full((3, 200_000), 255, np.uint8), np.full((200_000, 5), 127, np.int8)
    assert planned(acl_py.matmul, a, b, dtype=np.int64, threads=8)[1].slices > 3
    with pytest.raises(OverflowError):
        acl_py.matmul(a, b, threads=8)


def test_slices_of_gathered_rows(isa, rng):
    a, b = full_range(rng, (5, 4, 30_000), np.uint8)[:, :3], full_range(rng, (30_000, 11), np.int8)
    zeros, scale = full_range(rng, (5, 3, 1), np.uint8), rng.uniform(1, 2, (5, 3, 1)).astype("f4")
    result, plan = planned(acl_py.matmul, a, b, a_zero_point=zeros, stage=Dequantize(scale, 1.0), threads=12)
    assert plan.slices > 1
    assert plan.shape[0] == 15
    assert np.array_equal(result, product(a, b, a_zero_point=zeros).astype("f4") * scale)


@pytest.mark.parametrize(("n", "k", "threads"), [(777, 70, 2), (777, 70, 7), (1000, 300, 24), (130, 20_000, 16)])
def test_bands_of_a_symmetric_product_are_each_added_once(isa, rng, n, k, threads):
    x, out = full_range(rng, (n, k), np.uint8), np.ones((n, n), np.int32)
    _, plan = planned(acl_py.matmul, x, x.T, a_zero_point=3, b_zero_point=3, out=out, accumulate=True, threads=threads)
    assert plan.is_symmetric
    assert_same(out, 1 + product(x, x.T, a_zero_point=3, b_zero_point=3))


@pytest.mark.parametrize("order", "CF")
def test_a_that_is_packed_once_for_all_threads(isa, rng, order):
    a, b = np.asarray(full_range(rng, (203, 2100), np.int8), order=order), full_range(rng, (2100, 1030), np.uint8)
    zeros = zero_points(rng, a, b)
    with with_rates(pack_a_byte=1.0, transpose_byte=1.0):
        result, plan = planned(acl_py.matmul, a, acl_py.pack(b), **zeros, threads=32)
    assert plan.a_source == "shared"
    assert_same(result, product(a, b, **zeros))


FORMS = [{}, {"rotate": 64, "float_columns": [3, 70], "activation": "gelu"}, {"bits": 4}]


@pytest.mark.parametrize("options", FORMS, ids=str)
@pytest.mark.parametrize("shape", [(37, 1100, 1280), (5, 16, 60_032)], ids=str)
def test_rows_that_are_rounded_once_for_all_threads(isa, rng, shape, options):
    """One thread's bits are held to the oracle in test_linear.py."""
    m, n, k = shape
    layer, x = acl_py.Linear(rng.standard_normal((n, k), "f4"), **options), rng.standard_normal((m, k), "f4")
    result, plan = planned(layer, x, threads=16)
    assert plan.shares_rows or (n == 16 and "bits" in options)
    assert result.tobytes() == layer(x, threads=1).tobytes()
    x[-1, -1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        layer(x, threads=16)


@pytest.mark.parametrize("metric", ["dot", "cosine", "l2"])
@pytest.mark.parametrize("shape", [(200, 3000, 64), (3, 12, 40_000), (1, 50_000, 96)], ids=str)
def test_a_search_gives_the_same_hits_on_many_threads(isa, rng, shape, metric):
    queries, corpus = (full_range(rng, (count, shape[2]), np.int8) for count in shape[:2])
    on_many, on_one = (acl_py.topk(queries, corpus, 7, metric=metric, threads=threads) for threads in (40, 1))
    for found, expected in zip(on_many, on_one, strict=True):
        assert np.array_equal(found, expected)
