import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracle import SIGN_PAIRS, assert_same, full_range, product

import acl_py
from acl_py.functions import GemmInterleaved
from acl_py.runtime import MemoryManager, WeightsManager

both_modes = pytest.mark.parametrize("pretranspose_b", [False, True])


def configured(a, b, *factors, managers=(), **options):
    c, function = np.full(a.shape[:-1] + b.shape[-1:], 7, np.int32), GemmInterleaved(*managers)
    function.configure(a, b, c, *factors, **options)
    return function, c


@both_modes
@pytest.mark.parametrize("blocks", [(None, None), (1, 1), (40, 33), (2**31 - 1, 2**31 - 1)])
def test_block_sizes_and_threads(isa, rng, pretranspose_b, blocks):
    for threads, (a_type, b_type) in enumerate(SIGN_PAIRS * 2, 1):
        a, b = full_range(rng, (53, 101), a_type), full_range(rng, (101, 70), b_type)
        sizes = {"inner_block_size": blocks[0], "outer_block_size": blocks[1]}
        function, c = configured(a, b, 2**31 - 1, -3, pretranspose_b=pretranspose_b, **sizes)
        function.run(threads=threads)
        assert_same(c, ((2**31 - 1) * product(a, b) - 21).astype(np.int32))


@both_modes
@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((1, 35), (35, 21)),
        ((3, 9, 35), (35, 21)),
        ((2, 3, 9, 35), (35, 21)),
        ((2, 9, 35), (2, 35, 21)),
        ((2, 3, 9, 35), (2, 35, 21)),
        ((3, 3, 1, 35), (3, 35, 21)),
        ((9, 0), (0, 21)),
        ((0, 35), (35, 21)),
        ((4500, 3), (3, 21)),
    ],
)
def test_batches_and_multis(isa, rng, pretranspose_b, a_shape, b_shape):
    a, b = full_range(rng, a_shape, np.uint8), full_range(rng, b_shape, np.int8)
    expected = product(a, b[:, None] if (a.ndim, b.ndim) == (4, 3) else b)
    options = {"pretranspose_b": pretranspose_b, "inner_block_size": 16, "outer_block_size": 16}
    function, c = configured(a, b, **options)
    function.run(threads=2)
    assert_same(c, expected)
    c = np.full(c.shape, 6, np.float32)
    function.configure(a.astype(np.float32), b.astype(np.float32), c, 0.5, 1.5, **options)
    function.run(threads=2)
    assert_same(c, 0.5 * expected + 9, np.float32)


@both_modes
def test_only_a_prepared_b_is_read_once(rng, pretranspose_b):
    a, b = full_range(rng, (9, 35), np.uint8), full_range(rng, (35, 21), np.int8)
    first_b = b.copy()
    function, c = configured(a, b, pretranspose_b=pretranspose_b)
    function.prepare()
    a[:], b[:] = ~a, ~b
    function.run()
    assert_same(c, product(a, first_b if pretranspose_b else b))


def test_functions_share_scratch(rng):
    def scratch(*sizes):
        memory = MemoryManager()
        for size in sizes:
            a = full_range(rng, (size, size), np.int8)
            function, c = configured(a, a, managers=[memory])
            function.run(threads=2)
            assert_same(c, product(a, a))
        held = memory.nbytes
        memory.release()
        assert memory.nbytes == 0
        return held

    assert 0 < scratch(30) < scratch(200) == scratch(30, 200, 100, 200)


def test_functions_that_run_at_once_do_not_share_a_block(rng):
    managers, b = (MemoryManager(), WeightsManager()), full_range(rng, (150, 150), np.int8)

    def check(a):
        function, c = configured(a, b, managers=managers, pretranspose_b=len(a) % 2)
        for _ in range(5):
            function.run(threads=2)
            assert_same(c, product(a, b))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, [full_range(rng, (m, 150), np.uint8) for m in range(90, 102)]))
    assert len(managers[1]) == 1


def test_weights_are_shared_by_identity(rng):
    weights, a, b = WeightsManager(), full_range(rng, (9, 35), np.uint8), full_range(rng, (35, 35), np.int8)
    for right, copies in (b, 1), (b, 1), (b.T, 2):
        function, c = configured(a, right, managers=(None, weights), pretranspose_b=True)
        function.run()
        assert_same(c, product(a, right))
        assert (len(weights), weights.nbytes) == (copies, copies * acl_py.pack(b).nbytes)
    weights.release(b)
    assert (b in weights, right in weights) == (False, True)
    weights.release()
    c[:] = 0
    function.run()
    assert_same(c, product(a, right))


def test_the_weights_manager_keeps_b_alive():
    weights, b = WeightsManager(), np.ones((3, 3), np.int8)
    configured(b.copy(), b, managers=(None, weights), pretranspose_b=True)[0].prepare()
    alive = weakref.ref(b)
    del b
    gc.collect()
    assert alive() is not None
    weights.release()
    assert alive() is None


A, B, C = np.ones((3, 4), np.uint8), np.ones((4, 5), np.int8), np.ones((3, 5), np.int32)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: GemmInterleaved().run(), RuntimeError, "not configured"),
        (lambda: GemmInterleaved().prepare(), RuntimeError, "not configured"),
        (lambda: GemmInterleaved(WeightsManager()), TypeError, "^memory_manager"),
        (lambda: GemmInterleaved(None, MemoryManager()), TypeError, "^weights_manager"),
        (lambda: GemmInterleaved.validate(A[0], B, C), ValueError, "^a must be"),
        (lambda: GemmInterleaved.validate(A, B[None], C), ValueError, "multis"),
        (lambda: GemmInterleaved.validate(A, B[:3], C), ValueError, "K = 3"),
        (lambda: GemmInterleaved.validate(A, acl_py.pack(B), C), TypeError, "^b .*PackedMatrix"),
        (lambda: GemmInterleaved.validate(A, B, C.T), ValueError, "^c must have shape"),
        (lambda: GemmInterleaved.validate(A, B, C.astype(np.int64)), TypeError, "^c must have dtype"),
        (lambda: GemmInterleaved.validate(A, B, C, 0.5), TypeError, "^alpha"),
        (lambda: GemmInterleaved.validate(A, B, C, inner_block_size=0), ValueError, "^inner_block_size"),
        (lambda: configured(A, B)[0].run(threads=0), ValueError, "^threads"),
    ],
)
def test_misuse(call, error, message):
    with pytest.raises(error, match=message):
        call()


@both_modes
@pytest.mark.parametrize("name", "abc")
def test_an_array_resized_after_configure(pretranspose_b, name):
    arrays, function = {"a": A.copy(), "b": B.copy(), "c": C.copy()}, GemmInterleaved()
    function.configure(**arrays, pretranspose_b=pretranspose_b)
    function.run()
    arrays[name].resize((1, 1), refcheck=False)
    with pytest.raises(ValueError, match=f"^{name} was configured as"):
        function.run()
