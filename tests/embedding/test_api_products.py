"""matmul, gemm and packing, called from Cython."""

import numpy as np
import oracle
import pytest
from downstream import ACL, call, described
from oracle import assert_same, full_range

import acl_py

SHAPES = [(1, 70, 300), (37, 1, 65), (5, 9, 3), (130, 150, 210), (4, 5, 0), (0, 5, 3), (4, 0, 3)]


def ints(*values):
    return np.array(values, np.int32)


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize("dtypes", oracle.SIGN_PAIRS)
def test_matmul_with_zero_points_bias_and_any_strides(api, form, rng, dtypes):
    for m, n, k in SHAPES:
        a, b = full_range(rng, (m, k), dtypes[0])[::-1], full_range(rng, (n, k), dtypes[1]).T
        out = np.full((m, n), 7, np.int32)
        assert call(api.matmul, a, form(b), out) == ACL.OK
        assert_same(out, oracle.product(a, b))
        for rows, cols, out in (1, 1, np.empty((m, n), np.int64)), (m, n, np.empty((n, m), np.int32).T[:, ::-1]):
            options = {
                "a_zero_point": full_range(rng, rows, dtypes[0]).astype(np.int32),
                "b_zero_point": full_range(rng, cols, dtypes[1]).astype(np.int32),
                "bias": full_range(rng, cols, np.int16).astype(np.int32),
            }
            assert call(api.matmul, a, form(b), out, threads=3, **options) == ACL.OK
            assert_same(out, oracle.product(a, b, **options), out.dtype)
            assert call(api.matmul, a, form(b), out, accumulate=True, **options) == ACL.OK
            assert_same(out, 2 * oracle.product(a, b, **options), out.dtype)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
@pytest.mark.parametrize("rounding", ["onnx", "gemmlowp", "ruy", "twice_up"])
@pytest.mark.parametrize("clamp", [None, (-20, 90)])
def test_requantize(api, form, rng, dtype, rounding, clamp):
    a, b, out = full_range(rng, (19, 40), np.uint8), full_range(rng, (40, 35), np.int8), np.empty((19, 35), dtype)
    scale = rng.uniform(1e-4, 2.0 if dtype == np.int16 else 1e-2, 35).astype(np.float32)
    multiplier, shift = np.array([oracle.fixed_point(float(value)) for value in scale], np.int32).T.copy()
    options = {"scale": scale} if rounding == "onnx" else {"multiplier": multiplier, "shift": shift}
    options |= {"low": clamp[0], "high": clamp[1]} if clamp else {}
    stage = getattr(ACL, f"REQUANTIZE_{rounding.upper()}")
    assert call(api.matmul, a, form(b), out, stage=stage, zero_point=5, a_zero_point=ints(128), **options) == ACL.OK
    assert_same(out, oracle.requantize(oracle.product(a, b, 128), scale, 5, dtype, rounding, clamp), dtype)


def test_dequantize(api, form, rng):
    a, b, out = full_range(rng, (19, 40), np.int8), full_range(rng, (40, 35), np.int8), np.empty((19, 35), np.float32)
    a_scale, b_scale, bias = (rng.uniform(0, 0.02, count).astype(np.float32) for count in (19, 35, 35))
    options = {"a_scale": a_scale, "b_scale": b_scale, "float_bias": bias, "low": 0, "high": 6}
    assert call(api.matmul, a, form(b), out, stage=ACL.DEQUANTIZE, **options) == ACL.OK
    assert_same(out, oracle.dequantize(oracle.product(a, b), a_scale, b_scale, bias, "relu6"), np.float32)


def test_values_beyond_int32_are_reported_or_kept(api, form):
    a, b = np.full((2, 40_000), 255, np.uint8), np.full((40_000, 3), 255, np.uint8)
    narrow, wide = np.empty((2, 3), np.int32), np.empty((2, 3), np.int64)
    assert call(api.matmul, a, form(b), narrow) == ACL.OUT_OF_RANGE
    assert call(api.matmul, a[:, :1], form(b[:1]), narrow, bias=ints(2**31 - 255 * 255)) == ACL.OUT_OF_RANGE
    assert call(api.matmul, a, form(b), wide) == ACL.OK
    assert (wide == 40_000 * 255 * 255).all()


def test_gemm(api, form, rng):
    for m, n, k in SHAPES:
        a, b, old = (full_range(rng, shape, np.int8).astype(np.float32) for shape in ((m, k), (k, n), (m, n)))
        out, bias = np.full((m, n), np.nan, np.float32), np.arange(n, dtype=np.float32)
        assert call(api.gemm, a, form(b), out) == ACL.OK
        assert_same(out, oracle.product(a, b), np.float32)
        out[...] = old
        assert call(api.gemm, a, form(b), out, alpha=-0.5, beta=2, bias=bias, low=0) == ACL.OK
        assert_same(out, np.maximum(-0.5 * oracle.product(a, b) + 2 * old + bias, 0), np.float32)


ONNX = {"stage": ACL.REQUANTIZE_ONNX, "scale": floats(1), "dtype": np.int8}
RUY = {"stage": ACL.REQUANTIZE_RUY, "multiplier": ints(1 << 30), "dtype": np.uint8}
DEQUANTIZE = {"stage": ACL.DEQUANTIZE, "dtype": np.float32}
BAD_MATMUL_OPTIONS = {
    "BAD_OPTIONS": [{"size": 0}, {"size": 20}, {"size": 1000}],
    "BAD_THREADS": [{"threads": -1}, {"threads": 4097}],
    "BAD_ZERO_POINT": [
        *({"a_zero_point": value} for value in (ints(-1), ints(0, 256), ints(1, 2, 3), (0, 1), (8, -1))),
        *({"b_zero_point": value} for value in (ints(128), ints(0, 0, -129), ints(1, 2))),
        ONNX | {"zero_point": 128},
        RUY | {"zero_point": -1},
    ],
    "BAD_BIAS": [{"bias": ints(1, 2)}, {"bias": (0, 3)}, DEQUANTIZE | {"float_bias": floats(np.inf)}],
    "BAD_STAGE": [
        *({"stage": -1}, {"stage": 6}, {"low": 0}, {"scale": floats(1)}, {"zero_point": 1}),
        *(ONNX | {"accumulate": True}, ONNX | {"shift": ints(1)}, RUY | {"a_scale": floats(1)}),
    ],
    "BAD_SCALE": [
        *(ONNX | {"scale": value} for value in ((0, 0), (0, 1), floats(-1), floats(np.nan), floats(1, 1, np.inf))),
        *(RUY | {"multiplier": value} for value in ((0, 0), ints(-1), ints(1, 2))),
        *(RUY | {"shift": ints(-(2**31))}, DEQUANTIZE | {"a_scale": floats(1, 1, 1)}),
        DEQUANTIZE | {"b_scale": floats(np.inf)},
    ],
    "BAD_BOUNDS": [ONNX | {"low": 128}, RUY | {"low": 0.2, "high": 0.8}, DEQUANTIZE | {"high": np.nan}],
    "BAD_OUT": [{"dtype": np.float32}, ONNX | {"dtype": np.int32}, DEQUANTIZE | {"dtype": np.int64}],
}
BAD_GEMM_OPTIONS = {
    "BAD_OPTIONS": [{"size": 0}],
    "BAD_THREADS": [{"threads": -1}],
    "BAD_SCALE": [{"alpha": np.nan}, {"beta": np.inf}],
    "BAD_BIAS": [{"bias": floats(1, 2)}, {"bias": floats(np.nan)}],
    "BAD_BOUNDS": [{"low": 1, "high": 0}],
    "BAD_OUT": [{"dtype": np.int32}],
}
KINDS = {"matmul": (np.uint8, np.int8, np.int32), "gemm": (np.float32,) * 3}


def operands(function):
    return [np.ones(shape, dtype) for shape, dtype in zip(((2, 4), (4, 3), (2, 3)), KINDS[function], strict=True)]


@pytest.mark.parametrize(
    ("function", "status", "options"),
    [
        (function, status, options)
        for function, table in (("matmul", BAD_MATMUL_OPTIONS), ("gemm", BAD_GEMM_OPTIONS))
        for status, cases in table.items()
        for options in cases
    ],
)
def test_bad_options_leave_out_untouched(api, function, status, options):
    a, b, out = operands(function)
    options = dict(options)
    out = out.astype(options.pop("dtype", out.dtype))
    assert call(getattr(api, function), a, b, out, **options) == getattr(ACL, status)
    assert (out == 1).all()


@pytest.mark.parametrize(
    ("function", "size", "known", "beyond", "value"),
    [
        ("matmul", 8, {}, {"threads": -1, "accumulate": True}, 4),
        ("matmul", 32, {"a_zero_point": ints(3)}, {"bias": (8, 1), "stage": 99, "low": 1, "high": 0}, -8),
        ("gemm", 16, {"alpha": 2}, {"beta": np.nan, "bias": (8, 1), "low": 9}, 8),
    ],
)
def test_fields_beyond_an_older_struct_keep_their_defaults(api, function, size, known, beyond, value):
    a, b, out = operands(function)
    assert call(getattr(api, function), a, b, out, size=size, **known, **beyond) == ACL.OK
    assert (out == value).all()


UNSOUND = [
    *({"data": 0}, {"dtype": 0}, {"dtype": 99}, {"dtype": ACL.INT16}, {"rows": -1}, {"cols": -(2**63)}),
    *({"rows": 2**63 - 1}, {"row_stride": -(2**63)}, {"col_stride": 2**62}, {"rows": 2**40, "cols": 2**40}),
]


@pytest.mark.parametrize("function", KINDS)
@pytest.mark.parametrize(("place", "status"), [(0, ACL.BAD_A), (1, ACL.BAD_B), (2, ACL.BAD_OUT)])
def test_bad_matrices(api, function, place, status):
    arrays = operands(function)
    matrices = list(map(described, arrays))
    good = matrices[place]
    cases = [(good._replace(**fields), status) for fields in UNSOUND]
    cases += [(None, ACL.NULL_ARGUMENT), *((good._replace(**{axis: 1}), ACL.BAD_SHAPES) for axis in ("rows", "cols"))]
    if place == 2:
        cases += [(good._replace(**fields), status) for fields in ({"col_stride": 2}, {"row_stride": 8})]
    else:
        cases += [(good._replace(data=matrices[2].data + 23), ACL.BAD_OVERLAP)]
    for matrices[place], expected in cases:
        assert getattr(api, function)(*matrices) == expected, matrices[place]
    assert (arrays[2] == 1).all()


def test_a_parameter_inside_out_is_refused(api):
    a, b, out = operands("matmul")
    assert call(api.matmul, a, b, out, bias=out[1]) == ACL.BAD_OVERLAP


def test_bad_packing(api):
    a, b, out = operands("matmul")
    for fields in UNSOUND:
        assert api.pack(described(b)._replace(**fields)) == (ACL.BAD_B, 0)
    assert api.pack(None) == (ACL.NULL_ARGUMENT, 0)
    assert api.pack(described(b), -1) == (ACL.BAD_THREADS, 0)
    assert api.pack(described(np.broadcast_to(b[0, 0], (2**29, 2**29)))) == (ACL.NO_MEMORY, 0)
    for value in None, b, acl_py.pack(np.stack([b, b])), acl_py.PackedMatrix.__new__(acl_py.PackedMatrix):
        assert api.packed_borrow(value) == (ACL.BAD_B, 0)
    real, transposed = acl_py.pack(b.astype(np.float32)), acl_py.pack(b.T)
    assert call(api.matmul, a, api.packed_borrow(real)[1], out) == ACL.BAD_B
    assert call(api.matmul, a, api.packed_borrow(transposed)[1], out) == ACL.BAD_SHAPES
    assert call(api.matmul, a, 0, out) == ACL.NULL_ARGUMENT
