"""The scheduler and the buffer manager, called from Cython."""

from textwrap import dedent

import numpy as np
import pytest
from downstream import ACL, caller_folder
from support import run_python

import acl_py
from acl_py.runtime._threads import has_openmp


def granted(threads):
    return threads if has_openmp() else 1


def test_versions_and_default_threads(api):
    assert api.versions() == (ACL.ABI_VERSION, ACL.ABI_VERSION)
    assert api.get_num_threads() == acl_py.get_num_threads()


def test_each_status_has_its_own_message(api):
    last = max(value for name, value in vars(ACL).items() if name.startswith("BAD_"))
    assert len({api.message(status) for status in range(-1, last + 1)}) == last + 2
    assert api.message(last + 1) == api.message(-1)


def test_null_pointers_are_refused(api):
    assert set(api.statuses_for_null()) == {ACL.NULL_ARGUMENT}


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize(
    ("strategy", "dimension"),
    [(ACL.STATIC, 0), (ACL.STATIC, ACL.LONGEST), (ACL.DYNAMIC, 1), (ACL.STATIC_2D, ACL.LONGEST)],
)
def test_parts_cover_the_window_once(api, strategy, dimension, threads):
    log, visits, expected = np.zeros((100, 6), np.int64), np.zeros((30, 50), int), np.zeros((30, 50), int)
    assert api.schedule([(3, 28, 4), (1, 50, 1)], log, dimension, strategy, threads) == ACL.OK
    for thread_id, team_size, top, bottom, left, right in log[1 : 1 + log[0, 0]]:
        assert 0 <= thread_id < team_size == granted(threads)
        visits[top:bottom:4, left:right] += 1
    expected[3:28:4, 1:] = 1
    np.testing.assert_array_equal(visits, expected)


@pytest.mark.parametrize(
    ("spans", "dimension", "strategy", "threads", "status"),
    [
        ([(0, 9, 1), (4, 4, 1)], 0, ACL.STATIC, 2, ACL.OK),
        *((spans, 0, 0, 0, ACL.BAD_WINDOW) for spans in ([], [(0, 1, 1)] * 7, [(2, 1, 1)], [(-1, 1, 1)], [(0, 1, 0)])),
        *((spans, 0, 0, 0, ACL.BAD_WINDOW) for spans in ([(0, 2**63 - 1, 2)], [(0, 5, 2**63 - 1)])),
        *(([(0, 9, 1)], *split, 0, ACL.BAD_SPLIT) for split in ((1, 0), (-2, 0), (0, 3), (0, -1), (0, ACL.STATIC_2D))),
        ([(0, 9, 1)], 0, 0, -1, ACL.BAD_THREADS),
    ],
)
def test_the_kernel_never_sees_an_empty_or_bad_window(api, spans, dimension, strategy, threads, status):
    log = np.zeros((100, 6), np.int64)
    assert api.schedule(spans, log, dimension, strategy, threads) == status
    assert log[0, 0] == 0


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_team_shares_blocks_through_a_ring(api, threads):
    squares = sum(block * block for block in range(200))
    assert api.relay_squares(200, threads) == (ACL.OK, granted(threads), 200, granted(threads) * squares)


def test_a_kernels_own_status_outranks_the_abort_that_it_causes(api):
    assert {api.relay_squares(20, 4, failing_block=11)[0] for _ in range(20)} == {-7}


def test_buffer_manager_refuses_calls_out_of_turn(api):
    assert api.Buffers(0).status == api.Buffers(65537).status == ACL.BAD_COUNT
    ring = api.Buffers(1)
    assert ring.lock(0) == ring.try_lock(0) == (ACL.OUT_OF_TURN, False)
    assert [ring.set_users(users) for users in (0, 1, 1, 2)] == [ACL.BAD_COUNT, ACL.OK, ACL.OK, ACL.BAD_COUNT]
    assert ring.mark(0) == ring.release(0) == ACL.OUT_OF_TURN
    assert ring.wait(-1) == ring.mark(2**46) == ACL.BAD_INDEX
    assert ring.wait(0, -1) == ring.wait(0, np.nan) == ACL.BAD_TIMEOUT
    assert [ring.try_lock(0), ring.try_lock(0), ring.try_lock(1)] == [(ACL.OK, True), (ACL.OK, False), (ACL.OK, False)]
    assert ring.wait(0, 0.01) == ring.lock(1, 0)[0] == ACL.TIMED_OUT
    assert [ring.mark(0), ring.wait(0), ring.release(0), ring.wait(0)] == [ACL.OK] * 3 + [ACL.OUT_OF_TURN]
    assert [ring.abort(), ring.wait(1)] == [ACL.OK, ACL.ABORTED]
    assert [ring.reset(), ring.set_users(2), ring.lock(0)] == [ACL.OK, ACL.OK, (ACL.OK, True)]


def run_with_pair(code):
    """In a new process, since a deadlock with the GIL held would be beyond pytest's time-out."""
    start = """
        import os, signal, numpy as np, oracle
        rng = np.random.default_rng(6)
        a, b = oracle.full_range(rng, (2, 150, 300), np.uint8), oracle.full_range(rng, (300, 400), np.int8)
        expected = oracle.product(a, b)
        def multiply(how):
            out = np.zeros((2, 150, 400), np.int32)
            largest_team = caller.multiply_pair(a, b, out, how)
            oracle.assert_same(out, expected)
            return largest_team
        import caller
    """
    return run_python(f"import sys; sys.path.append({caller_folder('caller')!r})\n{dedent(start)}{dedent(code)}").stdout


@pytest.mark.parametrize("how", ["prange", "kernel"])
def test_calls_inside_a_parallel_region_stay_on_their_thread(how):
    assert run_with_pair(f"print(multiply({how!r}))") == "1\n"


def test_the_gil_is_never_taken():
    assert run_with_pair("print(multiply('foreign thread'))") == f"{granted(4)}\n"


def test_a_child_is_threaded_after_another_extension_used_openmp():
    code = """
        assert caller.count_in_prange() == 4950
        if os.fork() == 0:
            signal.alarm(60)
            import acl_py
            oracle.assert_same(acl_py.matmul(a, b, threads=2), expected)
            print(multiply('foreign thread'), flush=True)
            os._exit(0)
        assert os.wait()[1] == 0
    """
    assert run_with_pair(code) == f"{granted(4)}\n"


def test_our_threads_do_not_break_another_extension_in_a_child():
    code = """
        import acl_py
        oracle.assert_same(acl_py.matmul(a, b, threads=2), expected)
        if os.fork() == 0:
            signal.alarm(60)
            print(caller.count_in_prange(), flush=True)
            os._exit(0)
        assert os.wait()[1] == 0
    """
    assert run_with_pair(code) == "4950\n"
