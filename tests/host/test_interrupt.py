"""Ctrl-C. Each call would outlast the time-out, so returning at all shows that it was stopped."""

import pytest
from hosting import run_host
from support import require_module

SCRIPT = """
    import acl_py
    from acl_py._inspect import explain
    def ones(*shape, dtype=np.int8):
        return np.broadcast_to(dtype(1), shape)
    def interrupted(call):
        signal.setitimer(signal.ITIMER_REAL, 0.03)
        try:
            call()
        except KeyboardInterrupt:
            return check(THREADS)
        raise AssertionError("it ran to the end")
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    K = 1 << 36
    def on_route(route, multiply, a, b, **arguments):
        assert explain(multiply, a, b, threads=THREADS, **arguments).route in route
        interrupted(lambda: multiply(a, b, threads=THREADS, **arguments))
    def work():
        for m, n in (1, 1), (1, 300), (300, 1), (5, 40), (300, 300):
            route = ("grid", "ring") if m == 300 else ("grid",)
            on_route(route, acl_py.matmul, ones(m, 64 * K // n), ones(64 * K // n, n), dtype=int)
            on_route(route, acl_py.gemm, ones(m, K, dtype=np.float32), ones(K, n, dtype=np.float32))
        for multiply, dtype in (acl_py.matmul, np.int8), (acl_py.gemm, np.float32):
            matrix = np.broadcast_to(np.ones(300, dtype), (K, 300))
            on_route(["in place"], multiply, ones(K, dtype=dtype), matrix)
            on_route(["in place"], multiply, matrix.T, ones(K, dtype=dtype))
        packed = acl_py.pack(ones(1 << 20, 16))
        interrupted(lambda: acl_py.matmul(ones(1 << 22, 1 << 20), packed, threads=THREADS))
        interrupted(lambda: acl_py.matmul(ones(1 << 22, 1, 2, 1 << 20), ones(2, 1 << 20, 2), threads=THREADS))
"""


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_every_route_and_the_next_call_works(threads):
    run_host(f"\n    THREADS = {threads}{SCRIPT}    work()")


def test_ctrl_c_in_a_child_forked_from_another_thread():
    run_host(f"""{SCRIPT}
    THREADS = 2
    call = lambda: acl_py.matmul(ones(300, K), ones(K, 300), threads=2)
    in_thread(in_child, lambda: interrupted(call))
    """)


@pytest.mark.parametrize(
    "start",
    ["import gevent.monkey; gevent.monkey.patch_all()", "in_thread(__import__, 'acl_py')"],
    ids=["under gevent", "imported by another thread"],
)
def test_the_main_thread_is_found(start):
    require_module("gevent")
    run_host(f"""
    {start}{SCRIPT}
    THREADS = 2
    interrupted(lambda: acl_py.matmul(ones(300, K), ones(K, 300), threads=2))
    """)


def test_a_signal_handler_may_multiply_and_return():
    run_host("""
        import acl_py
        calls = []
        def handler(*_):
            calls.append(check(2))
            if len(calls) == 3:
                raise TimeoutError
            signal.setitimer(signal.ITIMER_REAL, 0.01)
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.03)
        long = np.broadcast_to(np.int8(1), (300, 1 << 36))
        try:
            acl_py.matmul(long, long.T, threads=2)
        except TimeoutError:
            check(2)
        assert len(calls) == 3
    """)
