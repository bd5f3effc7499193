"""What acl_py costs the process around it: python bench/host.py"""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from interleave import interleave, median_ratio, settle

import acl_py
from acl_py._config import cpu_name

ROUNDS = 15
rng = np.random.default_rng(0)
A, B = rng.integers(0, 256, (256, 256), np.uint8), rng.integers(-128, 128, (256, 256), np.int8)
EXPECTED = A.astype(np.int64) @ B


def check_a_product() -> None:
    np.testing.assert_array_equal(acl_py.matmul(A, B), EXPECTED)


def alternation_ratio() -> float:
    """Our 256³ product and NumPy's float32 one in turn, over the sum of the two in loops of their own."""
    ours = partial(acl_py.matmul, A, B, out=np.empty(EXPECTED.shape, np.int32))  # new results would time malloc too
    numpy = partial(np.matmul, A.astype(np.float32), B.astype(np.float32), np.empty(EXPECTED.shape, np.float32))
    check_a_product()
    times = interleave({"ours": ours, "numpy": numpy, "both": lambda: (ours(), numpy())}, ROUNDS, True, burst=0.03)
    return median_ratio(times["both"], [sum(pair) for pair in zip(times["ours"], times["numpy"], strict=True)])


def idle_cpu_seconds() -> float:
    """The CPU time of the whole process in the second after a product."""
    settle()
    check_a_product()
    before = time.process_time()
    time.sleep(1)
    return time.process_time() - before


def import_seconds() -> float:
    """With bytecode cached, as pip leaves it."""
    code = "import time, numpy; start = time.perf_counter(); import acl_py; print(time.perf_counter() - start)"
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        times = [float(subprocess.check_output([sys.executable, "-c", code], env=environment)) for _ in range(10)]
    return statistics.median(times[1:])


def interrupt_seconds(call: Callable[[], object], delay: float) -> float:
    sent = []

    def interrupt() -> None:
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    timer = threading.Timer(delay, interrupt)
    try:
        timer.start()
        call()
    except KeyboardInterrupt:
        seconds = time.perf_counter() - sent[0]
        check_a_product()
        return seconds
    timer.cancel()
    raise RuntimeError("the product ended before it was interrupted")


def long_products() -> dict[str, Callable[[], object]]:
    """Rows repeat, so that the operands are small and the products long."""
    row = rng.integers(-128, 128, 1 << 20, np.int8)
    tall, real = np.broadcast_to(row, (1 << 20, row.size)), np.broadcast_to(row.astype(np.float32), (8192, row.size))
    packed = acl_py.pack(rng.integers(-128, 128, (16384, 2048), np.int8))
    return {
        "plain B": partial(acl_py.matmul, tall[:8192, :65536], tall[:8192, :65536].T),
        "packed B": partial(acl_py.matmul, tall[:65536, :16384], packed),
        "int64 sums": partial(acl_py.matmul, tall[:4096], tall[:4096].T, dtype=np.int64),
        "one row": partial(acl_py.matmul, row, tall.T, dtype=np.int64),
        "float32": partial(acl_py.gemm, real, real.T),
    }


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    print(f"{cpu_name()}, {acl_py.current_isa()}, {acl_py.get_num_threads()} threads")
    print(f"alternating with NumPy / apart   {alternation_ratio():.2f}")
    print(f"CPU in an idle second            {1e3 * idle_cpu_seconds():.1f} ms")
    print(f"import, after NumPy's            {1e3 * import_seconds():.1f} ms")
    for name, call in long_products().items():
        worst = max(interrupt_seconds(call, delay) for delay in (0.06, 0.08, 0.11, 0.14))
        print(f"Ctrl-C, worst of 4, {name:12} {1e3 * worst:.0f} ms")


if __name__ == "__main__":
    main()
