"""Ctrl-C in the long loops that are not products."""

import mmap
import signal

import numpy as np
import pytest

import acl_py
from acl_py import kernels
from acl_py.runtime import Scheduler

ENDLESS, LONG = 1 << 46, 1 << 30


def repeated(value, *shape):
    return np.broadcast_to(value, shape)


def untouched(dtype, *shape):
    """Zeros that take no memory until they are written."""
    size = np.dtype(dtype).itemsize * int(np.prod(shape))
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), dtype).reshape(shape)


def configured(kernel, *arguments):
    kernel.configure(*arguments)
    return kernel


@pytest.fixture
def interrupt():
    """Calls a function, and raises in the second run of a signal handler. Signals that wait are merged, so a single
    loop that never looks gives the handler only one run, at its end."""
    def handler(*_):
        runs.append(None)
        if len(runs) == 2:
            raise InterruptedError
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.005)

    def call(function):
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.005)
        with pytest.raises(InterruptedError):
            function()

    runs, before = [], signal.signal(signal.SIGVTALRM, handler)
    yield call
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, before)


@pytest.mark.parametrize("threads", [None, 2])
@pytest.mark.parametrize("lines", [1, 4, 600])
@pytest.mark.parametrize("of_rows", [True, False])
def test_sums(interrupt, of_rows, lines, threads):
    source = repeated(np.ones((lines, 1), np.int8), lines, ENDLESS)
    kernel = kernels.MatrixAReductionKernel() if of_rows else kernels.MatrixBReductionKernel()
    kernel.configure(source if of_rows else source.T, np.empty(lines, np.int32))
    interrupt(kernel.run if threads is None else lambda: Scheduler(threads).schedule(kernel))


@pytest.mark.parametrize("shape", [(1, LONG // 2), (LONG // 2, 1)])
def test_offsets(interrupt, shape):
    result, sums = untouched(np.int32, *shape), repeated(np.int32(1), shape[1])
    interrupt(configured(kernels.OffsetContributionKernel(), result, sums, None, 1, 1, 0).run)
    assert result[-1, -1] == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda: acl_py.quantize(repeated(np.float64(1), LONG // 2)),
        lambda: acl_py.quantize(repeated(np.float32(1), LONG // 8, 4), axis=1),
        lambda: acl_py.dequantize(repeated(np.int8(1), 4, LONG // 8), 1),
        lambda: acl_py.Dequantize(untouched(np.float64, LONG // 4)),
        lambda: acl_py.pack(repeated(np.int8(1), LONG // 64, 64)),
        lambda: acl_py.pack(np.lib.stride_tricks.sliding_window_view(untouched(bool, 1 << 24), 1 << 23)),
        lambda: kernels.interleave4x4(repeated(np.int8(1), 1, LONG // 2)),
    ],
    ids=["conversion", "quantize", "dequantize", "scales", "pack", "booleans", "layout"],
)
def test_passes_over_arrays(interrupt, call):
    interrupt(call)
