"""Forked children. tests/embedding has the cases with a Cython extension that uses prange."""

import ctypes.util

import pytest
from hosting import run_host
from support import needs_openmp

pytestmark = needs_openmp


def test_children_and_grandchildren_are_threaded():
    run_host("""
        import acl_py
        packed = acl_py.pack(b)
        def work(generations):
            check(2)
            oracle.assert_same(acl_py.matmul(a, packed, threads=2), expected)
            assert team_size(3) == 3
            if generations:
                in_child(lambda: work(generations - 1))
                check(2)
        work(2)
    """)


def test_a_fork_while_other_threads_multiply():
    run_host("""
        check(2)
        done = False
        def keep_busy():
            while not done:
                check(2)
        def work():
            check(2)
            assert team_size(2) == 2
        threads = [threading.Thread(target=keep_busy, daemon=True) for _ in range(2)]
        [thread.start() for thread in threads]
        for _ in range(10):
            in_child(work)
        done = True
        [thread.join() for thread in threads]
    """)


@pytest.mark.skipif(not ctypes.util.find_library("gomp"), reason="needs libgomp")
def test_a_first_import_in_a_child_that_inherits_a_dead_pool():
    run_host("""
        import ctypes
        ctypes.CDLL("libgomp.so.1").GOMP_parallel(ctypes.CDLL(None).getpid, None, 2, 0)
        def work():
            check(2)
            assert team_size(2) == 2
        in_child(work)
    """)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(method):
    run_host(f"""
        import functools, multiprocessing, acl_py
        check(2)
        with multiprocessing.get_context({method!r}).Pool(2) as pool:
            parts = pool.map(functools.partial(acl_py.matmul, b=acl_py.pack(b), threads=2), np.split(a, 2))
        oracle.assert_same(np.vstack(parts), expected)
    """)
