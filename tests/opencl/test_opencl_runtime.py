"""What only the OpenCL back end has: queues, device memory, compilation, and missing or dead drivers."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from opencl_backends import assert_same_bits, require_opencl
from oracle import full_range
from support import require_module, require_program, run_python

import acl_py

opencl = require_opencl()
cl = require_module("pyopencl")
cl_array = require_module("pyopencl.array")
programs = require_module("acl_py.opencl._programs")
dispatchers = require_module("acl_py.opencl._dispatcher")
report = require_module("acl_py.opencl._report")

RNG = np.random.default_rng(3)
A, B = full_range(RNG, (20, 48), np.uint8), full_range(RNG, (48, 36), np.int8)
PRODUCT = A.astype(np.int32) @ B
QUICK_BUILDS = {"POCL_EXTRA_BUILD_FLAGS": "-cl-opt-disable"}
SMALL_CALL = "acl_py.opencl.matmul(np.ones((1, 3), np.uint8), np.ones((3, 2), np.int8))"


@pytest.fixture
def queue():
    return opencl.default_queue()


def test_result_lives_where_the_operands_do(queue):
    assert_same_bits(opencl.matmul(A, opencl.pack(B)), PRODUCT)
    assert_same_bits(opencl.matmul(A, cl_array.to_device(queue, B)).get(), PRODUCT)
    assert_same_bits(opencl.matmul(cl_array.to_device(queue, A), B, out=np.empty_like(PRODUCT)), PRODUCT)


def test_host_operands_of_other_kinds():
    assert_same_bits(opencl.matmul(memoryview(A), acl_py.pack(B)), PRODUCT)
    assert_same_bits(opencl.matmul(np.broadcast_to(A[0], (2, 20, 48)), B), np.broadcast_to(PRODUCT[0], (2, 20, 36)))
    with pytest.raises(TypeError, match="float32"):
        opencl.pack(B.astype(np.float32))
    with pytest.raises(ValueError, match="out"):
        opencl.matmul(A, B, out=np.broadcast_to(PRODUCT, PRODUCT.shape))


def test_offset_sums_may_overlap_the_result(queue):
    raw = full_range(RNG, (40, 300), np.int32)
    result, kernel = cl_array.to_device(queue, raw), opencl.OffsetContributionKernel()
    kernel.configure(result, result[0], None, 1, 255, 0)
    kernel.run()
    assert_same_bits(result.get(), raw + 255 * raw[0])


def test_device_calls_do_not_wait(queue):
    a, b, out = (cl_array.to_device(queue, array) for array in (A, B, np.zeros_like(PRODUCT)))
    bias = np.arange(36, dtype=np.int32)
    opencl.matmul(a, b, b_zero_point=1, bias=bias, out=out)
    # Nothing behind the gate can run, so a call that waited would never return.
    gate = cl.UserEvent(queue.context)
    cl.enqueue_barrier(queue, wait_for=[gate])
    with ThreadPoolExecutor(1) as thread:
        calls = thread.submit(lambda: [opencl.matmul(a, b, b_zero_point=2, bias=bias, out=out) for _ in range(20)])
        try:
            calls.result(timeout=60)
        finally:
            gate.set_status(cl.command_execution_status.COMPLETE)
    assert_same_bits(out.get(), A @ (B - np.int32(2)) + bias)


def test_threads_share_a_queue_and_packed_weights_cross_queues(queue):
    packed, queues = opencl.pack(B), [queue, cl.CommandQueue(queue.context)]
    with ThreadPoolExecutor(4) as threads:
        results = threads.map(lambda i: opencl.matmul(A, packed, a_zero_point=i, queue=queues[i % 2]), range(64))
        for zero_point, result in enumerate(results):
            assert_same_bits(result, (A - np.int32(zero_point)) @ B)


def test_result_passes_to_another_queue(queue):
    square, other = B[:36], cl.CommandQueue(queue.context)
    stage, x = acl_py.Requantize(2e-3), cl_array.to_device(queue, A)
    y = opencl.matmul(x, opencl.pack(B), stage=stage)
    expected = acl_py.matmul(acl_py.matmul(A, B, stage=stage), square)
    assert_same_bits(opencl.matmul(y, opencl.pack(square), queue=other).get(), expected)


def test_another_queue_is_flushed_and_waited_for(queue):
    flushed = []

    class Recorder:
        def flush(self):
            flushed.append(True)

    class ForeignEvent(cl.UserEvent):
        def get_info(self, what):
            return Recorder() if what == cl.event_info.COMMAND_QUEUE else super().get_info(what)

    a, packed = cl_array.to_device(queue, np.zeros_like(A)), opencl.pack(B)
    queue.finish()
    a.events += [ForeignEvent(queue.context), cl.UserEvent(queue.context)]
    gates = a.events[-2:]
    try:
        result = opencl.matmul(a, packed)
        assert flushed
        cl.enqueue_copy(cl.CommandQueue(queue.context), a.data, A)
    finally:
        for gate in gates:
            gate.set_status(cl.command_execution_status.COMPLETE)
    assert_same_bits(result.get(), PRODUCT)


def test_packed_matrix_and_kernel_keep_their_context(queue):
    context = cl.Context([queue.device])
    packed, kernel = opencl.pack(B, queue=cl.CommandQueue(context)), opencl.MatrixAReductionKernel()
    sums = np.zeros(20, np.int32)
    kernel.configure(A, sums, queue=cl.CommandQueue(context))
    del context
    dispatchers._dispatcher_of.cache_clear()
    kernel.run()
    assert sums.tolist() == A.sum(1).tolist()
    del kernel
    dispatchers._dispatcher_of.cache_clear()
    assert_same_bits(packed.unpack(), B)


def test_unusable_queues_are_refused(queue):
    with pytest.raises(TypeError, match="queue"):
        opencl.matmul(A, B, queue=queue.context)
    other_context = cl.Context([queue.device])
    with pytest.raises(ValueError, match="b belongs to another OpenCL context"):
        opencl.matmul(A, opencl.pack(B), queue=cl.CommandQueue(other_context))
    out_of_order = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    with pytest.raises(ValueError, match="in order"):
        opencl.matmul(A, B, queue=cl.CommandQueue(queue.context, properties=out_of_order))


def test_new_zero_points_compile_nothing_and_the_cache_is_bounded():
    opencl.matmul(A, B, a_zero_point=1, b_zero_point=1)
    before = programs.compile_kernel.cache_info()
    opencl.matmul(A, B, a_zero_point=A[:, 0], b_zero_point=-77)
    assert programs.compile_kernel.cache_info().misses == before.misses
    assert before.maxsize is not None


def test_full_device_raises_memory_error_and_recovers(queue):
    side = 2**21
    with pytest.raises(MemoryError, match="OpenCL device"):
        opencl.matmul(cl_array.empty(queue, (side, 1), np.uint8), cl_array.empty(queue, (1, side), np.int8))
    with pytest.raises(MemoryError, match="OpenCL device"):
        opencl.pack(np.broadcast_to(np.int8(1), (side, side)))
    assert_same_bits(opencl.matmul(A, B), PRODUCT)


def test_largest_allocation_is_not_rounded_up(queue, monkeypatch):
    # A driver may fill what it allocates, so this stands in for it.
    def allocate(nbytes):
        assert nbytes <= queue.device.max_mem_alloc_size
        return nbytes

    dispatcher = dispatchers.Dispatcher(queue)
    monkeypatch.setattr(cl.tools, "ImmediateAllocator", lambda queue: allocate)
    for nbytes in (queue.device.max_mem_alloc_size, queue.device.max_mem_alloc_size - 1):
        assert dispatcher.scratch(nbytes) == nbytes


def test_error_without_a_code_passes_through(queue):
    with pytest.raises(cl.LogicError, match="only a message"), dispatchers.Dispatcher(queue):
        raise cl.LogicError("only a message")


def test_pyopencl_without_shared_virtual_memory():
    """As its wheels for macOS are, where OpenCL stops at 1.2."""
    script = f"""
import numpy as np, pyopencl, pyopencl.array
for name in [name for name in vars(pyopencl) if name.startswith("SVM")]:
    delattr(pyopencl, name)
pyopencl.get_cl_header_version = lambda: (1, 2)
import acl_py._cli, acl_py.opencl
acl_py._cli.main(["info"])
print({SMALL_CALL})
"""
    assert re.search(r"\(default\).*\[\[3 3]]", run_python(script, **QUICK_BUILDS).stdout, re.DOTALL)


def test_environment_chooses_the_device(monkeypatch, queue):
    platform = queue.device.platform
    monkeypatch.setenv("PYOPENCL_CTX", f"{cl.get_platforms().index(platform)}:0")
    assert report.default_device() == platform.get_devices()[0]


def test_report(queue):
    (default_line,) = [line for line in report.describe_devices() if line.endswith("(default)")]
    name, run, fetch = report.prepare_product(A, B)
    run()
    assert name in default_line
    assert_same_bits(fetch(), PRODUCT)


@pytest.mark.parametrize(
    ("prelude", "environment", "advice"),
    [
        ("import sys; sys.modules['pyopencl'] = None", {}, "pip install pyopencl"),
        ("", {"OCL_ICD_VENDORS": "{empty}", "OCL_ICD_FILENAMES": ""}, "pocl-opencl-icd"),
        ("", {"PYOPENCL_CTX": "no such platform"}, "PYOPENCL_CTX"),
    ],
)
def test_missing_opencl_spares_the_cpu_and_says_what_to_do(tmp_path, prelude, environment, advice):
    script = f"""{prelude}
import numpy as np, acl_py
print(acl_py.matmul(np.ones(3, np.int8), np.ones(3, np.int8)))
import acl_py.opencl
{SMALL_CALL}
"""
    done = run_python(
        script, check=False, **{name: value.format(empty=tmp_path) for name, value in environment.items()}
    )
    assert done.stdout.strip() == "3"
    assert done.stderr.count("Traceback") == 1
    assert advice in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("in_parent", "outcome"),
    [
        ("", r"\[\[3 3]]"),
        (SMALL_CALL, "forked"),
        (
            "context = cl.create_some_context(False); cl.array.to_device(cl.CommandQueue(context), np.ones(9)).get()",
            # Intel's CPU runtime survives a fork.
            r"forked|\[\[3 3]]",
        ),
    ],
    ids=["unused", "used", "used-through-pyopencl"],
)
def test_forked_child_works_or_is_refused(in_parent, outcome):
    script = f"""
import os, signal, numpy as np, pyopencl as cl, pyopencl.array, acl_py.opencl
{in_parent}
if os.fork() == 0:
    signal.alarm(60)
    try:
        print({SMALL_CALL}, flush=True)
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    done = run_python(script, **QUICK_BUILDS)
    assert re.search(outcome, done.stdout), done.stderr


def test_oclgrind_finds_no_bad_access_or_race():
    workload = Path(__file__).with_name("oclgrind_workload.py")
    command = [require_program("oclgrind"), "--data-races", "--uniform-writes", sys.executable, workload]
    path = os.pathsep.join([str(Path(acl_py.__file__).parents[1]), *sys.path])
    environment = {**os.environ, "PYTHONPATH": path, "PYOPENCL_CTX": "", "PYOPENCL_NO_CACHE": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Oclgrind" in done.stdout
