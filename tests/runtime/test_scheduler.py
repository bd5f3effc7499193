import itertools
import threading

import numpy as np
import pytest
from oracle import assert_same, full_range, product
from support import needs_openmp

import acl_py
from acl_py.runtime import Scheduler, Window

STRATEGIES = ["static", "dynamic", "2d"]


class Recorder:
    def __init__(self, window):
        self.window, self.calls = window, []

    def run(self, window, thread_id):
        self.calls.append((window, thread_id))

    def points(self):
        return sorted(point for window, _ in self.calls for point in points(window))


def points(window):
    return list(itertools.product(*(range(*span) for span in window)))


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("window", [Window(1), Window(101), Window((3, 40, 4), 7, 2), Window(2, 19), Window(5, 0)])
def test_each_iteration_runs_once(strategy, window):
    for threads in range(1, 9):
        kernel = Recorder(window)
        Scheduler(threads).schedule(kernel, strategy=strategy)
        assert kernel.points() == points(window)
        assert all(part.num_iterations() and 0 <= thread < threads for part, thread in kernel.calls)


@needs_openmp
def test_the_shape_of_each_split():
    def parts(*arguments, **options):
        kernel = Recorder(Window(10, 12))
        Scheduler(4).schedule(kernel, *arguments, **options)
        return sorted(part.shape for part, _ in kernel.calls)

    assert parts(0) == [(2, 12), (2, 12), (3, 12), (3, 12)]
    assert parts() == [(10, 3)] * 4
    assert parts(strategy="2d") == [(5, 6)] * 4
    assert parts(1, strategy="dynamic") == [(10, 1)] * 12
    assert parts(window=Window((1, 5), 1)) == [(1, 1)] * 4


@needs_openmp
def test_static_parts_run_at_once():
    kernel, barrier = Recorder(Window(4)), threading.Barrier(4, timeout=60)
    kernel.run = lambda window, thread_id: kernel.calls.append((barrier.wait(), thread_id))
    Scheduler(4).schedule(kernel)
    assert sorted(thread for _, thread in kernel.calls) == [0, 1, 2, 3]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_serial_kernel_is_not_split(strategy):
    kernel = Recorder(Window(9, 9))
    kernel.is_parallelisable = False
    Scheduler(4).schedule(kernel, strategy=strategy)
    assert kernel.calls == [(kernel.window, 0)]


@pytest.mark.parametrize("count", [0, 1, 3, 50])
@pytest.mark.parametrize("threads", [1, 4])
def test_no_workload_is_dropped(count, threads):
    done = []
    Scheduler(threads).run_workloads([lambda _, index=index: done.append(index) for index in range(count)])
    assert sorted(done) == list(range(count))


def test_workloads_may_call_the_library(rng):
    a, b, results = full_range(rng, (200, 99), np.uint8), full_range(rng, (99, 300), np.int8), []
    Scheduler(3).run_workloads([lambda _: results.append(acl_py.matmul(a, b, threads=3))] * 6)
    assert_same(np.array(results), [product(a, b)] * 6)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_an_error_reaches_the_caller(strategy):
    failing, working, scheduler = Recorder(Window(9, 1)), Recorder(Window(9, 1)), Scheduler(3)
    failing.run = lambda window, _: 1 / (window[0][1] - 9)
    with pytest.raises(ZeroDivisionError):
        scheduler.schedule(failing, strategy=strategy)
    with pytest.raises(ZeroDivisionError):
        scheduler.run_workloads([int, int, lambda _: 1 / 0])
    scheduler.schedule(working, strategy=strategy)
    assert working.points() == points(working.window)


@needs_openmp
def test_the_default_follows_set_num_threads():
    automatic = acl_py.get_num_threads()
    try:
        acl_py.set_num_threads(5)
        assert (Scheduler().num_threads, Scheduler(2).num_threads) == (5, 2)
    finally:
        acl_py.set_num_threads(None)
    assert Scheduler().num_threads == automatic


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda kernel: Scheduler(0), ValueError, "num_threads"),
        (lambda kernel: Scheduler(4097), ValueError, "num_threads"),
        (lambda kernel: Scheduler().schedule(None), TypeError, "kernel"),
        (lambda kernel: Scheduler().schedule(kernel, 2), ValueError, "split_dimension"),
        (lambda kernel: Scheduler().schedule(kernel, 0, strategy="2d"), ValueError, "split_dimension"),
        (lambda kernel: Scheduler().schedule(kernel, strategy="guided"), ValueError, "strategy"),
        (lambda kernel: Scheduler().schedule(kernel, window=Window((0, 9, 2), 3)), ValueError, "outside"),
        (lambda kernel: Scheduler().schedule(kernel, window=Window((1, 8, 2), 3)), ValueError, "steps"),
        (lambda kernel: Scheduler().run_workloads(3), TypeError, "workloads"),
        (lambda kernel: Scheduler().run_workloads([int, 3]), TypeError, r"workloads\[1\]"),
    ],
)
def test_misuse(call, error, message):
    with pytest.raises(error, match=message):
        call(Recorder(Window((0, 8, 2), 3)))
