import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import run_python

from acl_py.runtime import BufferManager


def reshape(manager, index):
    assert manager.lock_to_reshape(index, timeout=0)
    manager.mark_as_reshaped(index)


def test_the_life_of_a_slot():
    manager = BufferManager(2, 3)
    assert (manager.num_users, manager.num_buffers) == (2, 3)
    assert manager.lock_to_reshape_if_needed(0)
    assert not manager.lock_to_reshape_if_needed(0)
    with pytest.raises(TimeoutError):
        manager.wait_for_reshaping(0, timeout=0.01)
    manager.mark_as_reshaped(0)
    for _ in range(2):
        manager.wait_for_reshaping(0)
        assert not manager.try_lock_to_reshape(3)
        with pytest.raises(TimeoutError):
            manager.lock_to_reshape_if_needed(3, timeout=0)
        manager.mark_as_unused(0)
    assert not manager.lock_to_reshape_if_needed(0)
    assert not manager.try_lock_to_reshape(6)
    assert manager.try_lock_to_reshape(3)


@pytest.mark.parametrize("users", [1, 2, 5])
@pytest.mark.parametrize("buffers", [1, 2, 3])
def test_threads_share_the_reshaping(users, buffers):
    manager, held, reshaped = BufferManager(users, buffers), [None] * buffers, []

    def fill(index):
        reshaped.append(index)
        held[index % buffers] = index
        manager.mark_as_reshaped(index)

    def walk(_):
        for index in range(100):
            if manager.lock_to_reshape(index, timeout=60):
                fill(index)
            if index < 99 and manager.try_lock_to_reshape(index + 1):
                fill(index + 1)
            manager.wait(index, timeout=60)
            time.sleep(0)
            assert held[index % buffers] == index
            manager.mark_unused(index)

    with ThreadPoolExecutor(users) as pool:
        list(pool.map(walk, range(users)))
    assert sorted(reshaped) == list(range(100))


def test_abort_fails_present_and_later_waits_until_reset():
    manager = BufferManager(2, 1)
    with ThreadPoolExecutor(2) as pool:
        waits = [pool.submit(manager.wait, 0, 60), pool.submit(manager.lock_to_reshape, 1, 60)]
        time.sleep(0.02)
        manager.abort()
        waits.append(pool.submit(manager.lock_to_reshape, 0))
        for wait in waits:
            with pytest.raises(RuntimeError, match="aborted"):
                wait.result()
    assert not manager.try_lock_to_reshape(0)
    manager.reset()
    reshape(manager, 0)


def test_a_wait_answers_ctrl_c():
    code = """
        import signal, threading
        from acl_py.runtime import BufferManager
        signal.signal(signal.SIGINT, signal.default_int_handler)
        manager = BufferManager(2)
        try:
            threading.Timer(0.1, signal.raise_signal, (signal.SIGINT,)).start()
            manager.wait(0)
        except KeyboardInterrupt:
            manager.reset()
            print("interrupted")
    """
    assert run_python(code).stdout == "interrupted\n"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda manager: manager.wait(0), RuntimeError, "retired"),
        (lambda manager: manager.mark_unused(0), RuntimeError, "not in use"),
        (lambda manager: manager.mark_unused(2), RuntimeError, "not in use"),
        (lambda manager: manager.mark_unused(4), RuntimeError, "not in use"),
        (lambda manager: manager.mark_as_reshaped(1), RuntimeError, "not locked"),
        (lambda manager: manager.mark_as_reshaped(2), RuntimeError, "not locked"),
        (lambda manager: manager.wait(-1), ValueError, "index"),
        (lambda manager: manager.try_lock_to_reshape(2**63), ValueError, "index"),
        (lambda manager: manager.wait(1, timeout=-1), ValueError, "timeout"),
        (lambda manager: manager.wait(1, timeout="1"), TypeError, "timeout"),
        (lambda manager: BufferManager(0), ValueError, "num_users"),
        (lambda manager: BufferManager(1, 0), ValueError, "num_buffers"),
    ],
)
def test_misuse_changes_nothing(call, error, message):
    manager = BufferManager(1)
    reshape(manager, 0)
    manager.mark_unused(0)
    reshape(manager, 1)
    with pytest.raises(error, match=message):
        call(manager)
    manager.mark_unused(1)
    for index in 2, 3, 4:
        reshape(manager, index)
