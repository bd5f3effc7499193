"""With too little memory, or too few threads, a call fails cleanly or gives the right result."""

import textwrap

import numpy as np
import pytest
from support import needs_openmp, run_python

import acl_py

PRELUDE = """
import contextlib, os, resource
import numpy as np, acl_py
from acl_py.functions import GemmInterleaved
from acl_py.kernels import GemmLowpKernel
from acl_py.runtime import MemoryManager, Scheduler
from oracle import bell_shaped, full_range, product

@contextlib.contextmanager
def memory_left(size):
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    with open("/proc/self/statm") as file:
        used = int(file.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + size, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))

rng = np.random.default_rng(8)
a, b = full_range(rng, (520, 1500), np.uint8), bell_shaped(rng, (1500, 300))
expected, out = product(a, b), np.zeros((520, 300), np.int32)
"""


def run(code):
    """A fixed threshold and one arena stop glibc from keeping freed memory, which the cap would not count."""
    settings = {"MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_ARENA_MAX": "1", "OPENBLAS_NUM_THREADS": "1"}
    return run_python(PRELUDE + textwrap.dedent(code), **settings).stdout.split()


CALLS = {
    "plain": "acl_py.matmul(a, b, out=out, threads=3)",
    "packed": "acl_py.matmul(a, acl_py.pack(b, threads=3), out=out, threads=3)",
    "function": "f = GemmInterleaved(MemoryManager()); f.configure(a, b, out); f.run(threads=3)",
    "kernel": "k = GemmLowpKernel(); k.configure(a, b, out); Scheduler(3).schedule(k)",
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_failed_allocation_raises_and_the_next_call_works(call):
    """The workers exist already, and the cap rises until the call succeeds."""
    outcomes = run(f"""
        Scheduler(3).run_workloads([int] * 3)
        threads = len(os.listdir("/proc/self/task"))
        hoard = []  # what the heap has free already, which the cap would not count
        with contextlib.suppress(MemoryError), memory_left(0):
            while True:
                hoard.append(bytearray(60_000))
        for kibibytes in range(0, 64 << 10, 96):
            try:
                with memory_left(kibibytes << 10):
                    {call}
                break
            except MemoryError:
                print("refused")
        assert np.array_equal(out, expected)
        assert np.array_equal(acl_py.matmul(a, b, threads=3), expected)
        assert len(os.listdir("/proc/self/task")) == threads
    """)
    assert "refused" in outcomes


@needs_openmp
@pytest.mark.parametrize("mebibytes", [6, 30, 100])
def test_when_the_system_grants_fewer_threads(mebibytes):
    """Each thread's stack needs megabytes of address space, so the cap limits their number."""
    (threads,) = run(f"""
        with memory_left({mebibytes} << 20):
            acl_py.matmul(a, b, out=out, threads=4096)
            Scheduler(4096).run_workloads([int] * 4096)
        assert np.array_equal(out, expected)
        print(len(os.listdir("/proc/self/task")))
    """)
    assert int(threads) < 64


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [((2**24, 1), (1, 2**24)), ((2**40, 1), (1, 2**40)), ((2**40, 1, 1, 1), (2**40, 1, 1)), ((2**61, 0), (0, 3))],
)
def test_a_result_too_large_to_hold_is_refused_at_once(a_shape, b_shape):
    with pytest.raises(MemoryError):
        acl_py.matmul(np.broadcast_to(np.int8(1), a_shape), np.broadcast_to(np.int8(1), b_shape))


@pytest.mark.parametrize("shape", [(2**25, 2**25), (2**62, 1), (1, 2**62), (2**60, 1, 1)])
def test_a_matrix_too_large_to_pack_is_refused_at_once(shape):
    with pytest.raises(MemoryError):
        acl_py.pack(np.broadcast_to(np.int8(1), shape))
