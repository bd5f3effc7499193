"""Forked children. tests/embedding has the cases with a Cython extension that uses prange."""

import ctypes.util

import pytest
from hosting import run_host
from support import needs_openmp

pytestmark = [needs_openmp, pytest.mark.llvm]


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


def test_a_fork_while_another_thread_packs_shared_weights():
    run_host("""
        import acl_py
        from acl_py.functions import GemmInterleaved
        from acl_py.runtime import WeightsManager
        weights, packing, forked = WeightsManager(), threading.Event(), threading.Event()
        def pack_slowly():
            packing.set()
            forked.wait()
            return acl_py.pack(b)
        def work():
            function, c = GemmInterleaved(None, weights), np.zeros(expected.shape, np.int32)
            function.configure(a, b, c, pretranspose_b=True)
            function.run()
            oracle.assert_same(c, expected)
            assert (len(weights), weights.nbytes) == (1, acl_py.pack(b).nbytes)
        threading.Thread(target=weights._packed, args=[b, pack_slowly], daemon=True).start()
        packing.wait()
        assert (len(weights), weights.nbytes, b in weights) == (0, 0, False)
        in_child(work)
        forked.set()
        work()
    """)


@pytest.mark.parametrize(
    "call",
    [
        "acl_py.matmul(ones(300, 1 << 36), ones(1 << 36, 300), threads=2)",
        "acl_py.matmul(ones(1 << 22, 1 << 20), packed, threads=2)",
        "acl_py.matmul(ones(1, 1 << 36), ones(1 << 36, 300), threads=2)",
    ],
    ids=["plain", "packed", "one row"],
)
def test_a_child_that_returns_from_a_signal_handler_into_a_product(call):
    code = f"""
        import acl_py
        def ones(*shape):
            return np.broadcast_to(np.int8(1), shape)
        def fork(*_):
            if os.fork():
                raise TimeoutError
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
        packed = acl_py.pack(ones(1 << 20, 16))
        signal.signal(signal.SIGALRM, fork)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            {call}
        except TimeoutError:
            assert os.wait()[1] == 0
        except RuntimeError as error:
            check(2)
            print(team_size(2), "forked" in str(error), flush=True)
            os._exit(0)
    """
    assert run_host(code) == "2 True"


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
