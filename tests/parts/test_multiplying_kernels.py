import itertools

import numpy as np
import pytest
from oracle import SIGN_PAIRS, activate, assert_same, full_range, product

from acl_py.kernels import GemmLowpKernel, GemvPretransposedKernel
from acl_py.runtime import Scheduler

A, B, C = np.ones((3, 4), np.uint8), np.ones((4, 5), np.int8), np.ones((3, 5), np.int32)


@pytest.mark.parametrize(("transpose_a", "transpose_b"), list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize("shape", [(19, 37, 41), (1, 300, 9), (5, 3, 7000), (3, 3, 0)])
def test_gemm_lowp(isa, rng, transpose_a, transpose_b, shape):
    m, n, k = shape
    for a_type, b_type in SIGN_PAIRS:
        a, b = full_range(rng, (2, m, k), a_type), full_range(rng, (k, n), b_type)
        kernel, c = GemmLowpKernel(), full_range(rng, (2, m, n), np.int32)
        expected = (-70001 * product(a, b) + 3 * c).astype(np.int32)
        left, right = a.swapaxes(1, 2).copy() if transpose_a else a, b.T.copy() if transpose_b else b
        kernel.configure(left, right, c, -70001, 3, transpose_a=transpose_a, transpose_b=transpose_b)
        kernel.run()
        assert_same(c, expected)


@pytest.mark.parametrize("offset", [0, 1, 4095])
def test_gemm_lowp_stays_inside_the_callers_workspace(isa, rng, offset):
    a, b = full_range(rng, (50, 300), np.uint8), full_range(rng, (300, 70), np.int8)
    kernel, c = GemmLowpKernel(), np.empty((50, 70), np.int32)
    kernel.configure(a, b, c)
    size = kernel.workspace_size(3)
    assert (size - kernel.workspace_size(2)) % 4096 == 0
    memory = np.full(size + 8192, 0xA5, np.uint8)
    kernel.set_workspace(memory[offset : offset + size])
    Scheduler(3).schedule(kernel)
    assert_same(c, product(a, b))
    used = np.flatnonzero(memory != 0xA5)
    assert offset <= used[0] < used[-1] < offset + size
    for call in lambda: kernel.run(thread_id=3), lambda: Scheduler(4).schedule(kernel):
        with pytest.raises(ValueError, match=r"^workspace .*workspace_size\(4\)"):
            call()


def gemv(a, b, c, **options):
    kernel = GemvPretransposedKernel()
    kernel.configure(a, b, c, **options)
    buffer = np.zeros(kernel.pretransposed_size, np.uint8)
    kernel.pretranspose_b(buffer, b)
    return kernel, buffer


@pytest.mark.parametrize("blocks", [(None, None), (1, 1), (20, 50), (10**6, 10**6)])
@pytest.mark.parametrize(("multis", "batches"), [((), ()), ((), (19,)), ((1,), ()), ((2,), ()), ((2,), (3,))])
@pytest.mark.parametrize("types", [*SIGN_PAIRS, (np.float32, np.float32)])
def test_gemv(isa, rng, blocks, multis, batches, types):
    """Bias and activation must each apply once, however K is cut."""
    is_float = types[0] == np.float32
    a = full_range(rng, (*multis, *batches, 70), np.int8 if is_float else types[0])
    b = full_range(rng, (*multis, 70, 131), np.int8 if is_float else types[1])
    c = np.empty((*multis, *batches, 131), np.float32 if is_float else np.int32)
    bias, sums = full_range(rng, 131, np.int16), product(a.reshape(*multis, -1, 70), b).reshape(c.shape)
    bounds = tuple(np.percentile(sums, [20, 80]).round())
    options = {"activation": bounds, "inner_block_size": blocks[0], "outer_block_size": blocks[1]}
    kernel, _ = gemv(a.astype(types[0]), b.astype(types[1]), c, bias=bias.astype(c.dtype), **options)
    Scheduler(3).schedule(kernel)
    assert_same(c, activate(sums + bias, bounds), c.dtype)


@pytest.mark.parametrize("bias", [2, 2.0, [2] * 5, [[2.0] * 5]])
def test_gemv_takes_a_float_bias_of_python_numbers(bias):
    c = np.empty(5, np.float32)
    gemv(A[0].astype(np.float32), B.astype(np.float32), c, bias=bias)[0].run()
    assert c.tolist() == [6] * 5


def test_a_gemv_buffer_may_be_shared_or_copied(isa, rng):
    a, b = full_range(rng, 70, np.uint8), full_range(rng, (70, 131), np.int8)
    _, buffer = gemv(a, b, np.empty(131, np.int32))
    for given in buffer, buffer.copy(), buffer.tobytes():
        kernel, c = GemvPretransposedKernel(), np.zeros(131, np.int32)
        kernel.configure(a, np.zeros_like(b), c)
        kernel.set_pretransposed_b(given)
        kernel.run()
        assert_same(c, product(a, b))


def test_a_short_or_foreign_gemv_buffer_is_refused_and_changes_nothing():
    c = np.zeros(5, np.int32)
    kernel, buffer = gemv(A[0], B, c)
    for call, message in [
        (lambda: kernel.set_pretransposed_b(buffer[:-1]), "pretransposed_size"),
        (lambda: kernel.set_pretransposed_b(np.zeros_like(buffer)), "not filled by pretranspose_b"),
        (lambda: kernel.set_pretransposed_b(gemv(A[0], B.view(np.uint8), c)[1]), "not filled"),
        (lambda: kernel.set_pretransposed_b(gemv(np.ones(5, np.uint8), np.ones((5, 5), np.int8), c)[1]), "not filled"),
        (lambda: kernel.set_pretransposed_b(buffer.repeat(2)[::2]), "contiguous"),
        (lambda: kernel.set_pretransposed_b(np.append(np.uint8(0), buffer)[1:]), "address"),
        (lambda: kernel.pretranspose_b(bytearray(9), B), "pretransposed_size"),
        (lambda: kernel.pretranspose_b(bytes(buffer), B), "read-only"),
        (lambda: kernel.pretranspose_b(buffer, B.T), "^b was configured"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
        c[:] = 0
        kernel.run()
        assert c.tolist() == [4] * 5
    buffer[:] = 0
    with pytest.raises(ValueError, match="not filled"):
        kernel.run()
    kernel.pretranspose_b(buffer, 2 * B)
    kernel.run()
    assert c.tolist() == [8] * 5


def test_gemv_needs_its_buffer():
    kernel = GemvPretransposedKernel()
    kernel.configure(A, B, C)
    with pytest.raises(RuntimeError, match="B is not set"):
        kernel.run()


@pytest.mark.parametrize(
    ("kernel", "changes", "error", "message"),
    [
        (GemmLowpKernel, {"a": A[0]}, ValueError, "^a .*axes"),
        (GemmLowpKernel, {"a": A.astype(np.float32)}, TypeError, "^a "),
        (GemmLowpKernel, {"transpose_b": True}, ValueError, "K = 5"),
        (GemmLowpKernel, {"c": C[:2]}, ValueError, "^c must have shape"),
        (GemmLowpKernel, {"a": C.view(np.uint8)[:, :4]}, ValueError, "^c must not share memory with a"),
        (GemmLowpKernel, {"beta": 2**31}, ValueError, "^beta"),
        (GemmLowpKernel, {"workspace": bytearray(9)}, ValueError, "^workspace has 9 bytes"),
        (GemmLowpKernel, {"workspace": bytes(1 << 20)}, ValueError, "^workspace is read-only"),
        (GemvPretransposedKernel, {"b": B[0]}, ValueError, "^b must be"),
        (GemvPretransposedKernel, {"b": B.astype(np.float32)}, TypeError, "^b "),
        (GemvPretransposedKernel, {"a": A[None]}, ValueError, "^a of shape"),
        (GemvPretransposedKernel, {"c": C[0]}, ValueError, "^c must have shape"),
        (GemvPretransposedKernel, {"bias": [1, 2]}, ValueError, "^bias"),
        (GemvPretransposedKernel, {"activation": (0, 0.5)}, ValueError, "^activation"),
        (GemvPretransposedKernel, {"outer_block_size": 0}, ValueError, "^outer_block_size"),
    ],
)
def test_validate(kernel, changes, error, message):
    kernel.validate(A, B, C)
    with pytest.raises(error, match=message):
        kernel.validate(**{"a": A, "b": B, "c": C, **changes})
