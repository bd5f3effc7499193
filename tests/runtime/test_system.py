"""What the runtime asks of the operating system, in tests that run on each of them."""

import _thread
import threading

import numpy as np
import oracle
import pytest
from support import needs_openmp, require_module, run_python

import acl_py
from acl_py.runtime import Scheduler


@needs_openmp
def test_workloads_run_on_threads_of_their_own_and_at_once():
    barrier = threading.Barrier(3, timeout=60)
    Scheduler(3).run_workloads([lambda _: barrier.wait()] * 3)


@needs_openmp
def test_threadpoolctl_finds_us():
    require_module("threadpoolctl")
    code = """
        import acl_py, threadpoolctl
        with threadpoolctl.threadpool_limits(2):
            print(acl_py.get_num_threads())
        print(acl_py.get_num_threads())
    """
    assert run_python(code, OMP_NUM_THREADS="3").stdout.split() == ["2", "3"]


def test_an_interrupt_stops_a_product():
    endless = np.broadcast_to(np.int8(1), (300, 1 << 36))
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
        acl_py.matmul(endless, endless.T, threads=2)


@pytest.mark.parametrize("wide", [kind for kind in "lq" if np.dtype(kind).itemsize == 8])
@pytest.mark.parametrize("narrow", [kind for kind in "il" if np.dtype(kind).itemsize == 4])
def test_every_c_name_of_an_integer_type_is_accepted(rng, narrow, wide):
    """NumPy tells apart types of one size: int and long on Windows, long and long long elsewhere."""
    a, b = oracle.full_range(rng, (5, 70), np.uint8), oracle.full_range(rng, (70, 9), np.int8)
    for kind, bias in (narrow, 2**30), (wide, 2**40):
        out, zero = np.empty((5, 9), kind), np.full(5, 3, kind)
        acl_py.matmul(a, acl_py.pack(b), a_zero_point=zero, bias=np.full(9, bias, kind), out=out)
        assert np.array_equal(out, (a.astype(np.int64) - 3) @ b + bias)
        assert acl_py.matmul(a, b, bias=bias, dtype=kind).tolist() == (a.astype(np.int64) @ b + bias).tolist()
