"""One suite for both back ends: each must match the oracle to the bit.

Cases share sign pairs and stages where they can, since each combination costs a device a compilation.
"""

import pickle

import numpy as np
import oracle
import pytest
from opencl_backends import BACKENDS, assert_same_bits, make_backend
from oracle import SIGN_PAIRS, full_range

import acl_py
from acl_py import Dequantize, Requantize
from acl_py.kernels import interleave4x4, transpose1xw

S8, U8 = np.int8, np.uint8
# For the GEMV, the small tiles and, on a GPU, enough large tiles to be chosen.
VECTOR, SMALL, LARGE = (1, 77, 203), (70, 133, 300), (1100, 2052, 208)
# A kernel that gives way to another only warns.
pytestmark = pytest.mark.filterwarnings("error:using .* because:RuntimeWarning")


@pytest.fixture(params=BACKENDS)
def backend(request, monkeypatch):
    return make_backend(request.param, monkeypatch)


def operands(rng, m, n, k, a_type=U8, b_type=S8):
    return full_range(rng, (m, k), a_type), full_range(rng, (k, n), b_type)


def spread_rows(m):
    """The oracles of the stages are slow, so in a large result they check rows spread over the tiles."""
    return slice(None, None, 1 if m < 100 else 53)


def check(backend, a, b, **options):
    assert_same_bits(backend.matmul(a, b, **options), oracle.product(a, b, **options).astype(np.int32))


@pytest.mark.parametrize(("a_type", "b_type"), SIGN_PAIRS)
def test_sign_pairs_with_zero_points_and_bias(backend, rng, a_type, b_type):
    for m, n, k in [VECTOR, SMALL, *backend.if_fast(LARGE)]:
        a, b = operands(rng, m, n, k, a_type, b_type)
        check(backend, a, b)
        check(backend, a, b, a_zero_point=101, b_zero_point=3)
        zero_points = {"a_zero_point": full_range(rng, m, a_type), "b_zero_point": full_range(rng, n, b_type)}
        check(backend, a, b, bias=rng.integers(-(2**20), 2**20, n, np.int32), **zero_points)


@pytest.mark.parametrize(("a_type", "b_type"), SIGN_PAIRS)
def test_extreme_values_do_not_saturate_or_round(backend, a_type, b_type):
    for a_value in (np.iinfo(a_type).min, np.iinfo(a_type).max):
        for b_value in (np.iinfo(b_type).min, np.iinfo(b_type).max):
            for m in (1, 9):
                result = backend.matmul(np.full((m, 1041), a_value, a_type), np.full((1041, 35), b_value, b_type))
                assert_same_bits(result, np.full((m, 35), 1041 * a_value * b_value, np.int32))


def test_shapes_around_tile_edges(backend, rng):
    for m in (1, 4, 5, 33, 64, 65):
        for n, k in [(1, 1), (3, 15), (32, 16), (33, 64), (64, 65), (129, 128), (130, 257)]:
            check(backend, *operands(rng, m, n, k), b_zero_point=-7)


def test_empty_axes(backend, rng):
    for m, n, k in [(0, 4, 3), (4, 0, 3), (1, 4, 0), (9, 4, 0)]:
        check(backend, *operands(rng, m, n, k), a_zero_point=1, b_zero_point=2, bias=np.arange(n, dtype=np.int32))


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((48,), (48,)),
        ((48,), (2, 48, 9)),
        ((2, 7, 48), (48,)),
        ((3, 2, 7, 48), (48, 9)),
        ((7, 48), (3, 48, 9)),
        ((3, 1, 7, 50), (2, 50, 9)),
        ((5, 1, 48), (5, 48, 40)),
    ],
)
def test_vectors_and_broadcast_batches(backend, rng, a_shape, b_shape):
    a, b = full_range(rng, a_shape, U8), full_range(rng, b_shape, S8)
    assert_same_bits(backend.matmul(a, b, a_zero_point=9, b_zero_point=-4), (a - np.int32(9)) @ (b + np.int32(4)))


@pytest.mark.parametrize("b_shape", [(40, 9), (2, 3, 40, 9)])
@pytest.mark.parametrize(("za_shape", "zb_shape"), [((3, 7, 1), (9,)), ((2, 1, 1, 1), (1,)), ((7,), (3, 1, 9))])
def test_zero_points_for_each_batch(backend, rng, b_shape, za_shape, zb_shape):
    a, b = full_range(rng, (2, 3, 7, 40), U8), full_range(rng, b_shape, S8)
    za, zb = full_range(rng, za_shape, U8), full_range(rng, zb_shape, S8)
    expected = (a.astype(np.int32) - (za[:, None] if za.ndim == 1 else za)) @ (b.astype(np.int32) - zb)
    assert_same_bits(backend.matmul(a, b, a_zero_point=za, b_zero_point=zb), expected)


@pytest.mark.parametrize(
    "restride",
    [lambda x: x.T, lambda x: x[::-1, ::-1], lambda x: x[16:80, 16:80], lambda x: x[1:65, 3:67], lambda x: x[::2, ::2]],
    ids=["transposed", "reversed", "aligned", "unaligned", "spaced"],
)
def test_strided_operands_and_output(backend, rng, restride):
    a, b = operands(rng, 96, 96, 96)
    expected = np.full((96, 96), 7, np.int32)
    out = backend.place(expected)
    restride(expected)[...] = oracle.product(restride(a), restride(b), b_zero_point=5)
    backend.module.matmul(restride(backend.place(a)), restride(backend.place(b)), b_zero_point=5, out=restride(out))
    assert_same_bits(backend.fetch(out), expected)


def test_booleans_count_as_zero_and_one(backend, rng):
    # Any byte but 0 is true.
    a, b = (rng.choice(np.array([0, 1, 255], U8), shape) for shape in [(9, 48), (48, 35)])
    ones_a, ones_b = a.clip(0, 1), b.clip(0, 1)
    expected = oracle.product(ones_a, ones_b, b_zero_point=1).astype(np.int32)
    assert_same_bits(backend.matmul(a.view(bool), b.view(bool), b_zero_point=1), expected)
    assert_same_bits(backend.module.pack(backend.place(b.view(bool))).unpack(), ones_b)
    sums, kernel = backend.place(np.zeros(9, np.int32)), backend.kernels.MatrixAReductionKernel()
    kernel.configure(backend.place(a.view(bool)), sums)
    kernel.run()
    assert backend.fetch(sums).tolist() == ones_a.sum(1).tolist()


def test_output_may_overlap_an_input(backend, rng):
    a, b = operands(rng, 160, 160, 160, S8, S8)
    stage = Requantize(2e-3)
    placed = backend.place(a)
    backend.module.matmul(placed, backend.place(b), stage=stage, out=placed)
    assert_same_bits(backend.fetch(placed), oracle.requantize(oracle.product(a, b), 2e-3))


def test_accumulate_wraps(backend, rng):
    a, b = operands(rng, *SMALL)
    start = np.full((len(a), b.shape[1]), 2**31 - 1, np.int32)
    out = backend.place(start)
    assert backend.module.matmul(backend.place(a), backend.place(b), out=out, accumulate=True) is out
    assert_same_bits(backend.fetch(out), start + oracle.product(a, b).astype(np.int32))


@pytest.mark.parametrize(("dtype", "m"), [(np.int32, 6), (np.int64, 1)])
def test_checked_accumulation_reaches_each_limit_and_no_further(backend, rng, dtype, m):
    a, b = operands(rng, m, 7, 40)
    exact, limits = oracle.product(a, b).astype(object), np.iinfo(dtype)
    limit = np.where(exact > 0, limits.max, limits.min).astype(object)

    def add_to(start, **options):
        out = backend.place(start.astype(dtype))
        backend.module.matmul(backend.place(a), backend.place(b), out=out, accumulate="checked", **options)
        return backend.fetch(out).tolist()

    assert add_to(limit - exact) == limit.tolist()
    for column in range(7):
        start = limit - exact
        start[-1, column] += 1 if exact[-1, column] > 0 else -1
        with pytest.raises(OverflowError, match="adding"):
            add_to(start)
    if dtype is np.int32:
        # Only the final value has to fit.
        start = np.full(exact.shape, -(2**31))
        assert add_to(start, bias=2**31 + 5) == (exact + 5).tolist()


def test_packed_matrix_follows_numpy(backend, rng):
    a, b = operands(rng, 6, 9, 48)
    packed, expected = backend.module.pack(b), oracle.product(a, b).astype(np.int32)
    assert_same_bits(backend.fetch(backend.place(a) @ packed), expected)
    assert_same_bits(np.matmul(a, packed, out=np.empty_like(expected)), expected)
    assert_same_bits(np.asarray(packed), b)
    assert_same_bits(np.negative(packed), -b)


@pytest.mark.parametrize("shape", [(203, 77), (2, 64, 32), (5,), (0, 3)])
def test_packed_matrix(backend, rng, shape):
    b = full_range(rng, shape, S8)
    a = full_range(rng, (6, shape[-2] if len(shape) > 1 else shape[0]), U8)
    packed = pickle.loads(pickle.dumps(backend.module.pack(backend.place(b))))
    assert (packed.shape, packed.dtype) == (b.shape, b.dtype)
    assert_same_bits(packed.unpack(), b)
    result = backend.module.matmul(backend.place(a), packed, a_zero_point=200)
    assert_same_bits(backend.fetch(result), (a - np.int32(200)) @ b)


@pytest.mark.parametrize("m", [1, 6])
def test_long_sums_are_exact_or_refused(backend, rng, m):
    a, b = rng.integers(200, 256, (m, 70_001), U8), rng.integers(200, 256, (70_001, 5), U8)
    assert_same_bits(backend.matmul(a, b, dtype=np.int64), oracle.product(a, b))
    check(backend, a, b, a_zero_point=228, b_zero_point=1)
    with pytest.raises(OverflowError, match="int64"):
        backend.matmul(a, b)


def test_long_sums_in_batches_and_accumulated(backend, rng):
    a, b = full_range(rng, (2, 1, 6, 70_001), U8), full_range(rng, (3, 70_001, 5), U8)
    za, start = full_range(rng, (2, 1, 6, 1), U8), full_range(rng, (2, 3, 6, 5), np.int64)
    out = backend.place(start)
    backend.module.matmul(backend.place(a), backend.place(b), a_zero_point=za, b_zero_point=9, out=out, accumulate=True)
    assert_same_bits(backend.fetch(out), start + oracle.product(a, b, za, 9))


def test_stages_beyond_int32(backend):
    a, b = np.full((1, 70_001), 255, U8), np.full((70_001, 5), 255, U8)
    assert_same_bits(backend.matmul(a, b, stage=Dequantize(0.5)), np.full((1, 5), 70_001 * 255**2 / 2, np.float32))
    with pytest.raises(OverflowError):
        backend.matmul(a, b, stage=Requantize(1e-9))


def test_bias_can_overflow(backend):
    a, b = np.ones((1, 3), U8), np.ones((3, 2), U8)
    check(backend, a, b, bias=np.array([0, 2**31 - 4], np.int32))
    with pytest.raises(OverflowError):
        backend.matmul(a, b, bias=np.array([0, 2**31 - 3], np.int32))
    assert backend.matmul(a, b, bias=2**63 - 4, dtype=np.int64).tolist() == [[2**63 - 1] * 2]
    with pytest.raises(OverflowError):
        backend.matmul(a, b, bias=2**63 - 3, dtype=np.int64)


@pytest.mark.parametrize(
    ("rounding", "dtype"), [("onnx", S8), ("onnx", np.int16), ("gemmlowp", U8), ("twice_up", S8), ("ruy", np.int16)]
)
def test_requantize(backend, rng, rounding, dtype):
    for m, n, k in [SMALL, *backend.if_fast(VECTOR, LARGE)]:
        a, b = operands(rng, m, n, k)
        # Small sums and powers of two make ties, and the largest scales saturate.
        a[::2], b[1:, ::2] = a[::2] % 4, 0
        scales = 2.0 ** rng.integers(-36, 20, n) * rng.choice([1, -1, 1.2345678, -1.2345678], n)
        bias = rng.integers(-99, 99, n, np.int32)
        rows = spread_rows(m)
        exact = oracle.product(a[rows], b, bias=bias)
        for scale, clamp in [(scales, None), (0.25, (3, 100))]:
            result = backend.matmul(a, b, bias=bias, stage=Requantize(scale, 11, dtype, rounding=rounding, clamp=clamp))
            assert_same_bits(result[rows], oracle.requantize(exact, scale, 11, dtype, rounding=rounding, clamp=clamp))


def test_dequantize_rounds_each_operation(backend, rng):
    for m, n, k in [VECTOR, SMALL, *backend.if_fast(LARGE)]:
        a, b = operands(rng, m, n, k)
        a_scale, b_scale, bias = (rng.uniform(-1e-2, 1e-2, size).astype(np.float32) for size in (m, n, n))
        scaled = oracle.product(a, b, a_zero_point=128).astype(np.float32) * (a_scale[:, None] * b_scale)
        for options, expected in [
            ({}, scaled),
            ({"bias": bias}, scaled + bias),
            ({"bias": bias, "activation": "relu6"}, np.clip(scaled + bias, 0, 6)),
        ]:
            stage = Dequantize(a_scale, b_scale, **options)
            assert_same_bits(backend.matmul(a, b, a_zero_point=128, stage=stage), expected)


@pytest.mark.parametrize("activation", ["gelu", "gelu_tanh", "silu"])
def test_smooth_activations(backend, rng, activation):
    for m, n, k in [SMALL, *backend.if_fast(VECTOR, LARGE)]:
        a, b = operands(rng, m, n, k)
        b[:, ::9] = 0
        # Every piece of the curve, and beyond it on both sides.
        scales = (2.0 ** rng.uniform(-22, -10, n) * rng.choice([-1, 1], n)).astype(np.float32)
        result = backend.matmul(a, b, stage=Dequantize(1, scales, activation=activation))
        rows = spread_rows(m)
        assert_same_bits(result[rows], oracle.dequantize(oracle.product(a[rows], b), 1, scales, activation=activation))


def test_huge_scales_make_no_nan_of_zero(backend):
    a, b = np.ones((6, 2), U8), np.array([[1, 1], [-1, 1]], S8)
    assert backend.matmul(a, b, stage=Dequantize(1e22, -1e22)).tolist() == [[0, -np.inf]] * 6


@pytest.mark.parametrize(
    ("error", "options"),
    [
        (ValueError, {"a_zero_point": np.zeros(5, U8)}),
        (ValueError, {"bias": np.zeros(5, np.int32)}),
        ((TypeError, ValueError), {"dtype": np.int64}),
        (TypeError, {"stage": "relu"}),
        (TypeError, {"accumulate": "yes"}),
        (ValueError, {"threads": 5000}),
        (TypeError, {"threads": [2]}),
    ],
)
def test_refused_argument_leaves_out_untouched(backend, rng, error, options):
    out = backend.place(np.full((2, 3), 7, np.int32))
    with pytest.raises(error, match=next(iter(options))):
        backend.module.matmul(*map(backend.place, operands(rng, 2, 3, 4)), out=out, **options)
    assert (backend.fetch(out) == 7).all()


@pytest.mark.parametrize("threads", [None, 1, np.int64(2), 0, -1, 5000, True, 2.0, "2"])
def test_threads_follow_the_cpus_rule(backend, rng, threads):
    def outcome(function, *arguments):
        try:
            function(*arguments, threads=threads)
        except (TypeError, ValueError) as error:
            return type(error), str(error)

    a, b = operands(rng, 2, 3, 4)
    assert outcome(backend.matmul, a, b) == outcome(acl_py.matmul, a, b)
    assert outcome(backend.module.pack, b) == outcome(acl_py.pack, b)


@pytest.mark.parametrize("dtype", [S8, U8])
@pytest.mark.parametrize("is_reshaped", [False, True])
@pytest.mark.parametrize(
    ("name", "axis", "reshape"),
    [("MatrixAReductionKernel", -1, interleave4x4), ("MatrixBReductionKernel", -2, transpose1xw)],
)
def test_reductions(backend, rng, name, axis, reshape, is_reshaped, dtype):
    for shape, k, scalar in [((1, 1), None, None), ((37, 531), None, -3), ((2, 3, 70, 45), 41, 2**30 + 1)]:
        matrices = full_range(rng, shape, dtype)
        sums = matrices.take(range(k or shape[axis]), axis).sum(axis, dtype=np.int64)
        dst = backend.place(np.full(sums.shape, 7, np.int32))
        kernel = getattr(backend.kernels, name)()
        src = backend.place(reshape(matrices) if is_reshaped else matrices)
        kernel.configure(src, dst, k=k, is_reshaped=is_reshaped, scalar=scalar)
        kernel.run()
        assert_same_bits(backend.fetch(dst), (sums * (scalar or 1)).astype(np.int32))


@pytest.mark.parametrize(("a_offset", "b_offset"), [(-128, 77), (0, -3), (255, 0), (0, 0)])
def test_offset_contribution(backend, rng, a_offset, b_offset):
    for batch, column_batch, m, n in [((), (), 1, 1), ((), (), 37, 131), ((2, 3), (), 17, 5), ((2, 3), (2, 3), 16, 33)]:
        raw = full_range(rng, (*batch, m, n), np.int32)
        columns, rows = full_range(rng, (*column_batch, n), np.int32), full_range(rng, (*batch, m), np.int32)
        result = backend.place(raw)
        kernel = backend.kernels.OffsetContributionKernel()
        sums = backend.place(columns) if a_offset else None, backend.place(rows) if b_offset else None
        kernel.configure(result, *sums, 300, a_offset, b_offset)
        kernel.run()
        terms = np.int64(a_offset) * columns[..., None, :].astype(np.int64) + b_offset * rows[..., None].astype(
            np.int64
        )
        assert_same_bits(backend.fetch(result), (raw + terms + a_offset * b_offset * 300).astype(np.int32))


def test_kernels_check_and_rebind_their_tensors(backend):
    src, dst = backend.place(np.ones((2, 3), S8)), backend.place(np.zeros(2, np.int32))
    kernel = backend.kernels.MatrixAReductionKernel()
    with pytest.raises(RuntimeError, match="not configured"):
        kernel.run()
    with pytest.raises(ValueError, match="dst"):
        kernel.validate(src, backend.place(np.zeros(3, np.int32)))
    with pytest.raises(ValueError, match="vector_sum_col"):
        backend.kernels.OffsetContributionKernel.validate(backend.place(np.zeros((2, 2), np.int32)), None, dst, 3, 1, 1)
    kernel.configure(src, dst)
    kernel.run(tensors={"src": backend.place(np.full((2, 3), 5, S8))})
    assert backend.fetch(dst).tolist() == [15, 15]
    with pytest.raises(ValueError, match="src was configured"):
        kernel.run(tensors=(backend.place(np.ones((2, 4), S8)), dst))
