"""What must hold of the plan for any number of threads. No thread is hired, and nothing is computed."""

import os

import numpy as np
import pytest
from routes import every_cache_size

import acl_py
from acl_py._inspect import plans_for, set_cache_sizes

THREADS = range(1, 129)
SOME_THREADS = [1, 2, 3, 7, 12, 16, 17, 48, 64, 100, 127, 128]


def empty(*shape, dtype=np.int8):
    """Planning reads no values, so this memory is never touched."""
    return np.zeros(shape, dtype)


def plain(m, n, k, *batches, dtype=np.int8):
    function = acl_py.gemm if dtype is np.float32 else acl_py.matmul
    return function, empty(*batches, m, k, dtype=dtype), empty(*batches, k, n, dtype=dtype)


def symmetric(n, k):
    x = empty(n, k)
    return acl_py.matmul, x, x.T


def layer(m, n, k, **options):
    return acl_py.Linear(empty(n, k, dtype=np.float32), **options), empty(m, k, dtype=np.float32)


CALLS = {
    "packed": lambda: (acl_py.matmul, empty(1500, 1100), acl_py.pack(empty(1100, 1300))),
    "plain": lambda: plain(1024, 1024, 1024),
    "large plain": lambda: plain(3000, 4100, 2050),
    "odd": lambda: plain(67, 131, 259),
    "symmetric": lambda: symmetric(1999, 1000),
    "deep symmetric": lambda: symmetric(130, 100_000),
    "few batches": lambda: plain(500, 600, 700, 5),
    "many batches": lambda: plain(9, 5, 7, 100_003),
    "deep": lambda: plain(64, 64, 1_000_000),
    "dot": lambda: plain(1, 1, 100_000_000),
    "row": lambda: plain(1, 9000, 9000),
    "column": lambda: plain(9000, 1, 9000),
    "deep floats": lambda: plain(40, 40, 100_000, dtype=np.float32),
    "layer": lambda: layer(512, 1536, 1024),
    "deep layer in blocks": lambda: layer(8, 64, 16384, bits=4),
}


def cells_covered(plan):
    """Cut the product along every edge of every piece. Return how often each cell is computed, and the edges."""
    pieces = np.array(plan.pieces)[:, 1:].reshape(-1, 4, 2)
    assert (pieces[..., 0] < pieces[..., 1]).all(), "a piece is empty"
    edges = [np.union1d(pieces[:, axis], [0, size]) for axis, size in enumerate([plan.batches, *plan.shape])]
    assert [axis[-1] for axis in edges] == [plan.batches, *plan.shape], "a piece is outside the product"
    counts = np.zeros([len(axis) - 1 for axis in edges], int)
    for piece in np.stack([np.searchsorted(edges[axis], pieces[:, axis]) for axis in range(4)], 1).tolist():
        counts[tuple(slice(*span) for span in piece)] += 1
    return counts, edges


@every_cache_size
@pytest.mark.parametrize("name", CALLS)
def test_the_parts_cover_the_product_once_and_none_is_empty(isa, name):
    for plan in plans_for(SOME_THREADS, *CALLS[name](), with_pieces=True):
        counts, (_, rows, cols, _) = cells_covered(plan)
        assert {piece[0] for piece in plan.pieces} == set(range(np.prod(plan.parts) * plan.slices))
        # A symmetric product needs the cells that reach the diagonal, and may have no others.
        is_needed = (cols[None, :-1] < rows[1:, None]) | (not plan.is_symmetric)
        assert (counts == is_needed[None, :, :, None]).all()


@pytest.mark.parametrize("name", CALLS)
def test_scratch_is_bounded_for_each_thread(isa, name):
    for threads, plan in zip(THREADS, plans_for(THREADS, *CALLS[name]()), strict=True):
        assert 1 <= plan.threads <= threads
        assert plan.scratch + plan.shared_scratch / plan.threads < 12 << 20


@pytest.mark.parametrize("name", ["packed", "plain", "large plain", "symmetric", "few batches", "deep", "dot", "layer"])
def test_every_thread_gets_work_and_the_model_sees_little_waste(isa, name):
    """The model's time is no measurement. It shows here that the search finds a good split for any count."""
    if isa == "sme":
        pytest.skip("its threads share a few units, which the model counts against them")
    plans = plans_for(THREADS, *CALLS[name]())
    # With a fast kernel, the largest teams would get too little to be worth their passes.
    most_threads = min(int(plans[0].seconds / 100e-6), len(THREADS))
    assert most_threads >= 8
    for threads, plan in zip(THREADS[:most_threads], plans, strict=False):
        assert np.prod(plan.parts) * plan.slices >= 0.8 * threads
        assert plans[0].seconds / threads > 0.5 * plan.seconds


@pytest.mark.parametrize(("name", "is_split"), [("deep", True), ("dot", True), ("deep floats", False),
                                                ("deep layer in blocks", False)])  # fmt: skip
def test_only_integer_sums_are_split_along_k(isa, name, is_split):
    assert {plan.slices > 1 for plan in plans_for(THREADS[15:], *CALLS[name]())} == {is_split}


def test_a_large_plain_b_stays_on_rings_of_at_most_16_threads(isa):
    for threads, plan in zip(THREADS[1:], plans_for(THREADS[1:], *CALLS["large plain"]()), strict=True):
        assert plan.route == "ring"
        assert plan.rings["users"] <= 16
        assert plan.rings["count"] == -(-threads // 16)
        assert plan.rings["buffers"] > plan.rings["users"]


def test_rows_are_rounded_once_where_threads_split_the_columns(isa):
    for plan in plans_for(THREADS[7:], *layer(64, 4096, 2048)):
        assert plan.parts[0] > 1
        assert plan.shares_rows


def test_threads_that_share_a_cache_divide_it(isa):
    def block_of_b(l2, sharers, threads):
        set_cache_sizes(32 << 10, l2, sharers)
        _, cols, depth = plans_for([threads], *plain(40, 1 << 20, 512))[0].blocks
        return cols * depth

    every_cpu = max(os.cpu_count(), 2)
    assert block_of_b(256 << 10, 4, 1) == block_of_b(256 << 10, 1, 1)
    assert block_of_b(256 << 10, 4, every_cpu) <= 32 << 10 < block_of_b(256 << 10, 1, every_cpu)
