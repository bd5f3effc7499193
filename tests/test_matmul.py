import array
import itertools

import numpy as np
import pytest
from oracle import SIGN_PAIRS, assert_same, full_range, product
from routes import every_cache_size, every_route
from support import OnlyDLPack, run_python

import acl_py

every_sign_pair = pytest.mark.parametrize("types", SIGN_PAIRS, ids=lambda pair: "-".join(t.__name__ for t in pair))


def operands(rng, m, n, k, types=SIGN_PAIRS[0]):
    return full_range(rng, (m, k), types[0]), full_range(rng, (k, n), types[1])


def vectors(rng, a, b):
    return {
        "a_zero_point": full_range(rng, a.shape[-2], a.dtype),
        "b_zero_point": full_range(rng, b.shape[-1], b.dtype),
        "bias": rng.integers(-(2**30), 2**30, b.shape[-1], np.int32),
    }


@every_route
@every_cache_size
@every_sign_pair
def test_every_route_is_exact(isa, rng, route, types):
    a, b = operands(rng, *route.shape, types)
    scalars = {"a_zero_point": int(a[0, 0]), "b_zero_point": b[0, 0], "bias": -7}
    for arguments in {}, scalars, vectors(rng, a, b):
        assert_same(route.matmul(a, b, **arguments), product(a, b, **arguments))


@every_route
def test_int64_results(isa, rng, route):
    a, b = operands(rng, *route.shape, (np.int8, np.uint8))
    arguments = {**vectors(rng, a, b), "bias": rng.integers(-(2**62), 2**62, route.n)}
    assert_same(route.matmul(a, b, dtype=np.int64, **arguments), product(a, b, **arguments), np.int64)


@every_route
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_accumulate_wraps(isa, rng, route, dtype):
    a, b = operands(rng, *route.shape)
    out = full_range(rng, route.shape[:2], dtype)
    out[::2] = np.iinfo(dtype).max
    expected = out + product(a, b, 3, -4).astype(dtype)
    assert route.matmul(a, b, a_zero_point=3, b_zero_point=-4, out=out, accumulate=True) is out
    assert_same(out, expected, dtype)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("order", "CF")
def test_every_tile_edge(isa, rng, packed, order):
    """No tile is over 16 x 64, and no step along K over 64, so these lengths leave every remainder."""
    shapes = [(m, n, 9) for m in range(1, 34) for n in (1, 17, 67)]
    shapes += [(m, n, 9) for m in (1, 17) for n in range(1, 130)]
    shapes += [(m, n, k) for m, n in ((1, 19), (19, 1), (17, 19)) for k in range(1, 130)]
    for (m, n, k), types in zip(shapes, itertools.cycle(SIGN_PAIRS)):
        a, b = (np.asarray(matrix, order=order) for matrix in operands(rng, m, n, k, types))
        arguments = vectors(rng, a, b)
        frame = np.full((m + 2, n + 2), 7, np.int32)
        expected = frame.copy()
        expected[1:-1, 1:-1] = product(a, b, **arguments)
        acl_py.matmul(a, acl_py.pack(b) if packed else b, out=frame[1:-1, 1:-1], **arguments)
        assert np.array_equal(frame, expected), (m, n, k, types)


@pytest.mark.parametrize("shape", [(521, 301, 67), (7, 2001, 401), (1, 1501, 1201), (1801, 1, 1001), (2001, 3, 301)])
def test_one_to_eight_threads(isa, rng, shape):
    a, b = operands(rng, *shape, (np.int8, np.uint8))
    arguments = vectors(rng, a, b)
    expected = product(a, b, **arguments)
    for right, threads in itertools.product((b, acl_py.pack(b)), range(1, 9)):
        assert_same(acl_py.matmul(a, right, threads=threads, **arguments), expected)


def test_thread_limit_of_one():
    code = """
        import numpy as np, acl_py
        from acl_py._inspect import select_isa
        from oracle import assert_same, full_range, product
        from routes import ROUTES
        rng = np.random.default_rng(1)
        for isa in acl_py.available_isas():
            select_isa(isa)
            for route in ROUTES.values():
                a, b = full_range(rng, (route.m, route.k), np.uint8), full_range(rng, (route.k, route.n), np.int8)
                assert_same(route._replace(threads=8).matmul(a, b), product(a, b))
    """
    run_python(code, OMP_THREAD_LIMIT="1")


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((9,), (9,)),
        ((9,), (9, 4)),
        ((4, 9), (9,)),
        ((3, 4, 9), (9,)),
        ((9,), (3, 9, 4)),
        ((3, 1, 9), (9, 5)),
        ((3, 4, 9), (9, 5)),
        ((4, 9), (3, 9, 5)),
        ((2, 1, 4, 9), (3, 9, 5)),
        ((2, 3, 4, 9), (2, 1, 9, 5)),
        ((0, 9), (9, 5)),
        ((4, 9), (9, 0)),
        ((4, 0), (0, 5)),
        ((0,), (0,)),
        ((0, 4, 9), (1, 9, 5)),
        ((1, 4, 9), (0, 9, 5)),
        ((700, 16, 16), (700, 16, 16)),
    ],
)
def test_shapes_follow_numpy(isa, rng, a_shape, b_shape):
    a, b = full_range(rng, a_shape, np.uint8), full_range(rng, b_shape, np.int8)
    expected = (a.astype(np.int32) - 5) @ (b.astype(np.int32) + 6) + np.int32(7)
    for right in b, acl_py.pack(b):
        result = acl_py.matmul(a, right, a_zero_point=5, b_zero_point=-6, bias=7, threads=3)
        assert type(result) is type(expected)
        assert_same(result, expected)


@pytest.mark.parametrize("a_zero_shape", [(), (1, 1, 1, 1), (5,), (5, 1), (3, 1, 1), (2, 1, 5, 1), (2, 3, 5, 1)])
@pytest.mark.parametrize("b_shape", [(11, 7), (2, 3, 11, 7)])
def test_zero_points_broadcast(isa, rng, a_zero_shape, b_shape):
    a, b = full_range(rng, (2, 3, 5, 11), np.int8), full_range(rng, b_shape, np.uint8)
    for column_shape in (), (1,), (7,), (1, 7), (3, 1, 1), (2, 1, 1, 7):
        arguments = {
            "a_zero_point": full_range(rng, a_zero_shape, np.int8),
            "b_zero_point": full_range(rng, column_shape, np.uint8).astype(np.int64),
            "bias": full_range(rng, column_shape, np.int16),
        }
        for right in b, acl_py.pack(b):
            assert_same(acl_py.matmul(a, right, **arguments), product(a, b, **arguments))


LAYOUTS = {
    "transposed": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "rows reversed": lambda x: x[::-1].copy()[::-1],
    "spread": lambda x: x.repeat(2, 0).repeat(3, 1)[::2, ::3],
}
REPEATS = [lambda x: np.broadcast_to(x[:1], x.shape), lambda x: np.broadcast_to(x[:, :1], x.shape)]


@pytest.mark.parametrize("shape", [(19, 37, 41), (1, 37, 41), (37, 1, 41)])
def test_any_strides(isa, rng, shape):
    for left, right in itertools.product([np.array, *LAYOUTS.values(), *REPEATS], repeat=2):
        a, b = operands(rng, *shape)
        a, b = left(a), right(b)
        expected = product(a, b, 9, -9)
        for lay_out in LAYOUTS.values():
            out = lay_out(np.zeros(shape[:2], np.int32))
            assert_same(acl_py.matmul(a, b, a_zero_point=9, b_zero_point=-9, out=out), expected)


def test_buffers_dlpack_and_memory_maps(rng, tmp_path):
    a, b = operands(rng, 4, 6, 9)
    np.save(tmp_path / "b.npy", b)
    for right in memoryview(b), OnlyDLPack(b), np.load(tmp_path / "b.npy", mmap_mode="r"):
        assert_same(acl_py.matmul(a, right), product(a, b))
    for left in a[0].tobytes(), array.array("B", a[0]):
        assert_same(acl_py.matmul(left, b), product(a[0], b))


def test_out_may_overlap_the_inputs(isa, rng):
    out = rng.integers(-(2**20), 2**20, (70, 70), np.int32)
    a, b, bias = out.view(np.uint8)[:, :70], out.view(np.int8)[:, 100:170], out[0]
    expected = product(a, b, bias=bias)
    assert_same(acl_py.matmul(a, b, bias=bias, out=out), expected)


@pytest.mark.parametrize(
    ("a_value", "b_value", "zero_points", "longest"),
    [
        (np.int8(-128), np.int8(-128), (0, 0), 131071),
        (np.uint8(255), np.int8(-128), (0, 0), 65793),
        (np.uint8(255), np.uint8(255), (0, 0), 33025),
        (np.int8(-128), np.int8(127), (127, -128), 33025),
    ],
)
@pytest.mark.parametrize("shape", [(1, 2), (2, 1), (2, 3)])
@pytest.mark.parametrize("prepare", [np.asarray, acl_py.pack])
def test_the_longest_k_that_fits_int32(isa, a_value, b_value, zero_points, longest, shape, prepare):
    def run(k, **arguments):
        a, b = np.full((shape[0], k), a_value), prepare(np.full((k, shape[1]), b_value))
        return acl_py.matmul(a, b, a_zero_point=zero_points[0], b_zero_point=zero_points[1], **arguments)

    term = (int(a_value) - zero_points[0]) * (int(b_value) - zero_points[1])
    assert_same(run(longest), np.full(shape, term * longest))
    with pytest.raises(OverflowError, match=r"dtype=np\.int64"):
        run(longest + 1)
    assert_same(run(longest + 1, dtype=np.int64), np.full(shape, term * (longest + 1)), np.int64)


def test_long_k_is_ordinary_input(isa, rng):
    a, b = rng.integers(0, 3, (3, 600_001), np.uint8), rng.integers(0, 3, (600_001, 2), np.uint8)
    for right in b, acl_py.pack(b):
        assert_same(acl_py.matmul(a, right, b_zero_point=1), product(a, b, 0, 1))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_bias_can_overflow(isa, dtype, sign):
    a, b = np.ones((2, 3), np.int8), np.full((3, 19), sign, np.int8)
    limit = np.iinfo(dtype).max if sign > 0 else np.iinfo(dtype).min
    assert_same(acl_py.matmul(a, b, bias=limit - 3 * sign, dtype=dtype), np.full((2, 19), limit), dtype)
    with pytest.raises(OverflowError):
        acl_py.matmul(a, b, bias=limit - 2 * sign, dtype=dtype)
