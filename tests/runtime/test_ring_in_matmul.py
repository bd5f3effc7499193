"""A threaded matmul on a large plain B really runs through the ring."""

import numpy as np
import pytest
from oracle import assert_same, full_range, product
from routes import ROUTES, every_cache_size
from support import needs_openmp

import acl_py
from acl_py._inspect import explain, traced

pytestmark = [needs_openmp, every_cache_size]


def traced_matmul(a, b, threads):
    result, _, reshapings = traced(acl_py.matmul, a, b, threads=threads)
    return result, np.array(reshapings).reshape(-1, 2)


@pytest.mark.parametrize("threads", [2, 3, 8])
def test_each_block_is_reshaped_once_and_the_workers_share_that(isa, rng, threads):
    a, b = full_range(rng, (64 * threads + 5, 1028), "uint8"), full_range(rng, (1028, 16 * 256), "int8")
    result, trace = traced_matmul(a, b, threads)
    assert_same(result, product(a, b))
    blocks, workers = len(trace), set()
    assert blocks >= 16
    # On a busy machine one worker may happen to win every block of a run, but not of every run.
    for _ in range(200):
        assert sorted(trace[:, 0]) == list(range(blocks))
        workers = set(trace[:, 1])
        if len(workers) > 1:
            break
        _, trace = traced_matmul(a, b, threads)
    assert len(workers) > 1
    assert workers <= set(range(threads))


def test_a_wide_b_of_middling_size_takes_the_ring_only_for_many_rows():
    def route(m):
        return explain(acl_py.matmul, np.ones((m, 768), np.uint8), np.ones((768, 2048), np.int8), threads=2).route

    assert (route(128), route(1024)) == ("grid", "ring")


def test_blocks_along_k_and_batches(isa, rng):
    a, b = full_range(rng, (2, 129, 33_000), "int8"), full_range(rng, (2, 33_000, 32), "uint8")
    result, trace = traced_matmul(a, b, 2)
    assert_same(result, product(a, b))
    assert len(trace) >= 4  # no block of K is that deep, whatever the caches
    assert sorted(trace[:, 0]) == list(range(len(trace)))


def test_the_ring_route_uses_the_ring_and_packed_b_does_not(isa, rng):
    route = ROUTES["ring"]
    a, b = full_range(rng, (route.m, route.k), "uint8"), full_range(rng, (route.k, route.n), "int8")
    assert len(traced_matmul(a, b, route.threads)[1]) > 0
    assert len(traced_matmul(a, acl_py.pack(b), route.threads)[1]) == 0


@pytest.mark.parametrize(("threads", "rings"), [(2, 1), (3, 1), (8, 1), (19, 2)])
def test_rows_that_another_thread_takes_over_are_added_once(rng, threads, rings):
    """Threads that finish a block early take the others' rows. Accumulating shows a row done twice or never."""
    a, b = full_range(rng, (801, 150), np.int8), full_range(rng, (150, 1100), np.uint8)
    zeros = {"a_zero_point": a[:, 0], "b_zero_point": b[0]}
    out = np.zeros((801, 1100), np.int32)
    for _ in range(5):
        _, (plan,), _ = traced(acl_py.matmul, a, b, **zeros, out=out, accumulate=True, threads=threads)
        assert (plan.route, plan.rings["count"]) == ("ring", rings)
    assert_same(out, 5 * product(a, b, **zeros))
