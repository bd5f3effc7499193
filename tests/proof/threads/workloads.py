"""Small calls that go through each way of sharing work. They add to their result, so work done twice shows.

    workloads.py repeat WORKLOAD...               on teams that grow, from two callers at once
    workloads.py explore WORKLOAD THREADS DEPTH   under explorer.c, with up to DEPTH departures
"""

import ctypes
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from oracle import full_range, product

import acl_py
from acl_py._inspect import explain, set_cache_sizes, traced
from acl_py.functions import GemmInterleaved
from acl_py.kernels import GemmLowpKernel
from acl_py.runtime import Scheduler


def operands(m, n, k):
    rng = np.random.default_rng(0)
    return full_range(rng, (m, k), np.uint8), full_range(rng, (k, n), np.int8), np.zeros((m, n), np.int32)


def checked(run, a, b, c):
    expected = product(a, b)

    def call():
        c[:] = 0
        run()
        assert (c == expected).all(), "wrong result"

    return call


def on_ring(threads, m, n, k, depth_blocks):
    a, b, c = operands(m, n, k)
    gemm = GemmInterleaved()
    gemm.configure(a, b, c, beta=1, inner_block_size=16, outer_block_size=5)
    plan = explain(gemm.run, threads=threads)
    assert (plan.route, plan.depth_blocks, plan.blocks[1]) == ("ring", depth_blocks, 5), plan
    return checked(lambda: gemm.run(threads=threads), a, b, c)


def ring(threads):
    """Five blocks along K, which is more than there are buffers. Each thread has one claim."""
    return on_ring(threads, 3 * threads, 5, 80, 5)


def take_over(threads):
    """Two blocks of columns, each of two blocks of K, with two claims for each thread. Whoever takes over a claim
    goes on with the packed rows and the sums that another left."""
    return on_ring(threads, 6 * threads, 10, 32, 2)


def failure(threads):
    """One thread stops the ring while the others may be waiting on it."""
    a, b, c = operands(64 * threads, 400, 72)
    a[0], b[:, 0] = 1, 1

    def multiply():
        c[0, 0] = 2**31 - 1
        acl_py.matmul(a, b, out=c, accumulate="checked", threads=threads)

    def call():
        try:
            multiply()
        except OverflowError:
            return
        raise AssertionError("wrong result")

    plan = explain(multiply)
    assert (plan.route, plan.threads) == ("ring", threads), plan
    return call


def passes(threads):
    """A first pass rounds the rows for all threads, the second multiplies slices of K, and the last joins those."""
    rng = np.random.default_rng(0)
    layer, x = acl_py.Linear(rng.standard_normal((3, 30_000), "f4")), rng.standard_normal((3, 30_000), "f4")
    plan, expected = explain(layer, x, threads=threads), layer(x, threads=1)
    assert plan.shares_rows and plan.slices > 1, plan

    def call():
        assert (layer(x, threads=threads) == expected).all(), "wrong result"

    return call


def operators(threads):
    """Searches share a shortlist for each query, and one query's attention joins the pages of several threads."""
    rng = np.random.default_rng(0)
    vectors, (q, k) = rng.standard_normal((700, 32), "f4"), (rng.standard_normal((1, n, 16), "f4") for n in (1, 900))
    corpus, images = full_range(rng, (2000, 32), np.int8), full_range(rng, (1, 12, 12, 8), np.uint8)
    index, filters = acl_py.Index(vectors), acl_py.pack_filters(full_range(rng, (16, 3, 3, 8), np.int8))

    def run(threads):
        return [
            *acl_py.topk(corpus[:5], corpus, 4, threads=threads),
            *index.search(vectors[:5], 4, threads=threads),
            acl_py.attention(q, k, k, threads=threads),
            acl_py.conv(images, filters, padding=1, threads=threads),
        ]

    expected, plans = run(1), traced(run, threads)[1]
    assert len(plans) >= 3 and all(plan.threads > 1 for plan in plans), plans

    def call():
        assert all(map(np.array_equal, run(threads), expected)), "wrong result"

    return call


def scheduled(threads, strategy):
    a, b, c = operands(3, 5 * (threads + 2), 4)
    kernel, scheduler = GemmLowpKernel(), Scheduler(threads)
    kernel.configure(a, b, c, beta=1)
    return checked(lambda: scheduler.schedule(kernel, strategy=strategy), a, b, c)


def team(threads):
    """Twice, so that the second task is posted while the threads are finishing the first, or falling asleep."""
    dynamic, static = scheduled(threads, "dynamic"), scheduled(threads, "static")
    return lambda: (dynamic(), static())


def crew(threads):
    return scheduled(threads, "dynamic")


def repeat(*names):
    def caller():
        for call in calls.pop():
            for _ in range(2000 if os.environ.get("PLANTED") else 40):  # the first race ends the process
                call()

    for threads, callers in (2, 1), (3, 1), (6, 1), (2, 2):
        calls = [[globals()[name](threads) for name in names] for _ in range(callers)]
        with ThreadPoolExecutor(callers) as pool:
            for future in [pool.submit(caller) for _ in range(callers)]:
                future.result()


def explore(name, threads, depth):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # the turn passes fastest on one core
    explorer, call, runs = ctypes.PyDLL(None), globals()[name](int(threads)), 1
    call()
    explorer.explorer_start(int(threads))
    call()
    while explorer.explorer_next(int(depth)):
        call()
        runs += 1
    print(runs)


set_cache_sizes(4096, 4096)
globals()[sys.argv[1]](*sys.argv[2:])
