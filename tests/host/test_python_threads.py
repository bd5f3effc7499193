"""Python's own threads beside ours."""

import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracle
import pytest
from hosting import run_host
from support import needs_openmp

import acl_py

pytestmark = pytest.mark.wheel


def test_many_threads_share_one_packed_matrix(rng):
    b = oracle.full_range(rng, (300, 200), np.int8)
    packed, together = acl_py.pack(b), threading.Barrier(8)

    def work(seed):
        a = oracle.full_range(np.random.default_rng(seed), (1 + 30 * seed, 300), np.uint8)
        expected = oracle.product(a, b, seed)
        together.wait()
        for turn in range(20):
            result = acl_py.matmul(a, packed if turn % 4 else b, a_zero_point=seed, threads=[None, 1, 3][turn % 3])
            oracle.assert_same(result, expected)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@pytest.mark.parametrize("threads", [1, 2])
def test_another_thread_runs_during_a_product(threads):
    """The other thread must see a result that is partly written."""
    run_host(f"""
        import acl_py
        out = np.zeros((1 << 20, 2), np.int32)
        left, right = (np.broadcast_to(np.int8(1), shape) for shape in ((1 << 20, 1 << 16), (1 << 16, 2)))
        def watch():
            while not out.any():
                time.sleep(0.001)
            os._exit(int(out.all()))
        threading.Thread(target=watch).start()
        threading.Thread(target=lambda: acl_py.matmul(left, right, out=out, threads={threads})).start()
    """)


@needs_openmp
def test_callers_that_come_and_go_leave_no_threads_behind():
    run_host("""
        check(2)
        before = len(os.listdir("/proc/self/task"))
        for _ in range(20):
            caller = threading.Thread(target=check, args=[2])
            caller.start()
            caller.join()
        assert len(os.listdir("/proc/self/task")) <= before + 2  # a joined thread may still be listed
    """)


def test_the_process_exits_while_a_daemon_thread_multiplies():
    run_host("""
        check(2)
        def forever():
            while True:
                check(2)
        threading.Thread(target=forever, daemon=True).start()
        time.sleep(0.05)
    """)


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs a free-threaded Python")
def test_the_gil_stays_off():
    code = "import acl_py.cython_api, acl_py.functions, acl_py.kernels; check(); print(sys._is_gil_enabled())"
    assert run_host(code) == "False"
