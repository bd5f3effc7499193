"""A call that recurs skips its checks and its planning, so it must notice whatever has changed."""

import gc
import weakref

import numpy as np
import oracle
import pytest
from opencl_backends import assert_same_bits, forget_calls, on_device, require_opencl
from support import require_module

import acl_py

opencl = require_opencl()
cl = require_module("pyopencl")
cl_array = require_module("pyopencl.array")
front = require_module("acl_py.opencl._matmul")
calls = require_module("acl_py.opencl._call")

RNG = np.random.default_rng(4)
A, OTHER_A = oracle.full_range(RNG, (2, 48, 48), np.uint8)
B = oracle.full_range(RNG, (48, 36), np.int8)


@pytest.fixture
def arrays(monkeypatch):
    forget_calls(monkeypatch)
    return [on_device(A), opencl.pack(B), on_device(np.zeros((48, 36), np.int32))]


def check(arrays, a_values, times=4, queue=None, **options):
    a, b, out = arrays
    for _ in range(times):
        out.set(np.ones(out.shape, np.int32))
        assert opencl.matmul(a, b, out=out, queue=queue, **options) is out
        assert_same_bits(out.get(), oracle.product(a_values, B, **options).astype(np.int32))


def test_same_layouts_are_not_planned_again_nor_same_arrays_bound_again(arrays, monkeypatch):
    check(arrays, A, b_zero_point=3)
    monkeypatch.delattr(front, "plan_call")
    check([on_device(OTHER_A), *arrays[1:]], OTHER_A, b_zero_point=3)
    monkeypatch.delattr(front, "choose_dispatcher")
    check(arrays, A, b_zero_point=3)


def test_new_values_reuse_the_plan_and_are_not_kept(arrays, monkeypatch):
    a, b, _ = arrays
    bias = np.arange(36, dtype=np.int32)
    opencl.matmul(a, b, a_zero_point=1, stage=acl_py.Dequantize(2.0))
    monkeypatch.delattr(calls, "_plan")
    stage = acl_py.Dequantize(np.linspace(1, 2, 48))
    options = {"a_zero_point": A[0], "bias": bias}
    result = opencl.matmul(a, b, stage=stage, **options)
    assert_same_bits(result.get(), acl_py.matmul(A, B, stage=stage, **options))
    assert not any(isinstance(holder, tuple) for holder in gc.get_referrers(stage))


def test_values_may_change_in_place(arrays):
    bias, zero_points = np.arange(36, dtype=np.int32), A[0].copy()
    check(arrays, A, bias=bias, a_zero_point=zero_points)
    arrays[0].set(OTHER_A)
    check(arrays, OTHER_A, bias=bias, a_zero_point=zero_points)
    for values in (bias, zero_points):
        for index in range(8):
            values[index] ^= 1
            check(arrays, OTHER_A, times=3, bias=bias, a_zero_point=zero_points)


@pytest.mark.parametrize("has_out", [True, False])
def test_a_new_bias_is_not_planned_again(arrays, monkeypatch, rng, has_out):
    a, b, out = arrays
    options = {"a_zero_point": A[0], "b_zero_point": B[0]}
    expected = oracle.product(A, B, **options)
    for biases in (
        range(-3, 3),
        rng.integers(-(2**30), 2**30, (6, 36), np.int32),
        rng.integers(0, 99, (6, 1), np.uint64),
    ):
        with monkeypatch.context() as patch:
            for number, bias in enumerate([*biases, *biases]):
                if number == 2:
                    patch.delattr(front, "choose_dispatcher" if has_out else "plan_call")
                result = opencl.matmul(a, b, bias=bias, out=out if has_out else None, **options)
                assert_same_bits(result.get(), (expected + np.int64(bias)).astype(np.int32))


@pytest.mark.parametrize("kind", [int, lambda value: np.array([0] * 35 + [value])], ids=["scalar", "vector"])
def test_a_new_bias_is_still_checked(arrays, kind):
    for too_large in 2**31 + 2**21, -(2**31) - 2**21:
        check(arrays, A, bias=kind(5))
        with pytest.raises(OverflowError):
            opencl.matmul(*arrays[:2], out=arrays[2], bias=kind(too_large))
    check(arrays, A, bias=kind(2**31 - 2**21))
    with pytest.raises((TypeError, ValueError), match="bias"):
        opencl.matmul(*arrays[:2], out=arrays[2], bias=kind(2**64))


def test_repeat_notices_the_portable_switch(arrays, monkeypatch):
    monkeypatch.delenv("ACL_PY_OPENCL_PORTABLE", raising=False)
    check(arrays, A)
    monkeypatch.setenv("ACL_PY_OPENCL_PORTABLE", "1")
    monkeypatch.delattr(front, "plan_call")
    with pytest.raises(NameError, match="plan_call"):
        check(arrays, A)


@pytest.mark.parametrize("gated", [0, 2], ids=["a", "out"])
def test_repeats_keep_their_order_and_wait_for_other_queues(arrays, gated):
    a, b, out = arrays
    for _ in range(6):
        opencl.matmul(a, b, out=out, accumulate=True)
    assert_same_bits(out.get(), 6 * (A.astype(np.int32) @ B))

    other, gate = cl.CommandQueue(a.context), cl.UserEvent(a.context)
    source = on_device(OTHER_A if gated == 0 else np.ones(out.shape, np.int32))
    arrays[gated].add_event(cl.enqueue_copy(other, arrays[gated].data, source.data, wait_for=[gate]))
    try:
        opencl.matmul(a, b, out=out, accumulate=True)
        a.queue.flush()
        assert out.events[-1].command_execution_status != cl.command_execution_status.COMPLETE
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    product = A.astype(np.int32) @ B
    assert_same_bits(out.get(), 6 * product + OTHER_A.astype(np.int32) @ B if gated == 0 else 1 + product)


def test_arrays_and_queue_may_change(arrays):
    a = arrays[0]
    check(arrays, A)
    a.base_data = on_device(OTHER_A).base_data
    check(arrays, OTHER_A)
    a.strides = a.strides[::-1]
    check(arrays, OTHER_A.T)
    other = cl.CommandQueue(a.context)
    opencl.matmul(a, arrays[1], out=arrays[2], queue=other)
    assert arrays[2].events[-1].command_queue == other


@pytest.mark.parametrize("wrong", [{"a_zero_point": 1.0}, {"accumulate": 0.0}, {"stage": []}, {"queue": 0}])
def test_wrong_argument_that_equals_a_right_one_is_refused(arrays, wrong):
    check(arrays, A, a_zero_point=1)
    with pytest.raises(TypeError, match=next(iter(wrong))):
        opencl.matmul(*arrays[:2], out=arrays[2], **{"a_zero_point": 1, **wrong})


def test_each_repeat_checks_its_sums(arrays):
    a, b, out = arrays
    exact = oracle.product(A, B)
    out.set((np.where(exact > 0, 2**31 - 1, -(2**31)) - 4 * exact).astype(np.int32))
    for _ in range(4):
        opencl.matmul(a, b, out=out, accumulate="checked")
    with pytest.raises(OverflowError):
        opencl.matmul(a, b, out=out, accumulate="checked")


@pytest.mark.parametrize("dropped", range(3))
def test_no_array_is_kept_alive(arrays, dropped):
    pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(arrays[0].queue))
    arrays[0] = cl_array.to_device(arrays[0].queue, A, allocator=pool)
    check(arrays, A)
    watch = weakref.ref(arrays[dropped])
    arrays[dropped] = None
    assert watch() is None
    arrays[0] = None
    assert pool.active_blocks == 0
