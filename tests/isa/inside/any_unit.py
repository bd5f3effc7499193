"""What holds for every matrix unit."""

import numpy as np
import pytest
from unit_plans import plan_of

import acl_py
from acl_py._engine._matrix_unit import describe_unit, start_over
from acl_py._inspect import attention_method, explain, traced

UNIT = acl_py.current_isa()
WINS_ALWAYS = [2.0] * 8


def methods_of(function, *arguments, **options):
    return {plan.method for plan in traced(function, *arguments, threads=1, **options)[1]}


def test_it_serves_every_kind_of_large_product(rng):
    start_over(speedups=WINS_ALWAYS)
    reals = rng.standard_normal((128, 96), np.float32)
    a, images = rng.integers(-128, 128, (128, 96), np.int8), rng.integers(0, 256, (1, 10, 10, 32), np.uint8)
    assert methods_of(acl_py.matmul, a[:64], a.T) == {UNIT}
    assert methods_of(acl_py.Linear(reals), reals) == {UNIT}
    assert methods_of(acl_py.topk, a[:64], a, 3) == {UNIT}
    assert methods_of(acl_py.conv, images, rng.integers(-128, 128, (32, 3, 3, 32), np.int8)) == {UNIT}
    heads = np.zeros((1, 128, 64), np.float32)
    assert attention_method(heads, heads, 1) == UNIT
    assert attention_method(heads[:, :1], heads, 1) != UNIT


def test_floats_and_blocks_stay_on_vectors(rng):
    reals = rng.standard_normal((64, 64), np.float32)
    assert explain(acl_py.gemm, reals, reals).method.endswith("-float")
    assert explain(acl_py.Linear(reals, block_size=32), reals).method.endswith("-blocks")


@pytest.mark.parametrize("shape", [(4, 1024, 1024), (32, 32, 32), (1024, 1024, 16)])
def test_small_products_stay_on_vectors_and_start_no_trial(shape):
    start_over(speedups=WINS_ALWAYS)
    assert plan_of(*shape).method != UNIT
    assert describe_unit() == [f"{UNIT} has not been needed yet"]


@pytest.mark.parametrize("shape", [(2, 1024, 1024), (32, 32, 32), (1024, 1024, 40)])
def test_forced_it_takes_those_too(shape):
    assert plan_of(*shape).method == UNIT


def test_a_cache_serves_the_unit_and_the_vectors_in_turn(rng):
    q, k, v = rng.standard_normal((3, 1, 140, 64), np.float32)
    whole = acl_py.attention(q, k, v, causal=True)
    start_over(speedups=WINS_ALWAYS)
    cache = acl_py.KVCache()
    steps = [slice(0, 1), slice(1, 138), slice(138, 139), slice(139, 140)]
    parts = [acl_py.attention(q[:, step], k[:, step], v[:, step], causal=True, cache=cache) for step in steps]
    assert np.array_equal(np.concatenate(parts, 1), whole)
