"""Each refusal names the argument, and leaves `out` as it was."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import acl_py
from acl_py import Dequantize, Linear, Requantize, dequantize, quantize

A, B = np.ones((3, 4), np.uint8), np.ones((4, 5), np.int8)
X, W = A.astype(np.float32), B.astype(np.float32)


def sevens(shape=(3, 5), dtype=np.int32, writeable=True):
    out = np.full(shape, 7, dtype)
    out.flags.writeable = writeable
    return out


def assert_refused(function, arguments, error, message):
    with pytest.raises(error, match=message):
        function(**arguments)
    assert arguments["out"] is None or (np.asarray(arguments["out"]) == 7).all()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"a": X}, TypeError, "^a must be int8 or uint8, not float32"),
        ({"a": A.astype(np.int16)}, TypeError, "^a .*int16"),
        ({"a": A.tolist()}, TypeError, "^a .*int64"),
        ({"a": [[1], [1, 2]]}, TypeError, "^a "),
        ({"a": None}, TypeError, "^a "),
        ({"a": np.ma.masked_array(A)}, TypeError, "^a .*masked"),
        ({"a": acl_py.pack(A)}, TypeError, "^a .*only b"),
        ({"a": np.uint8(1)}, ValueError, "^a .*axis"),
        ({"b": B.astype(np.int32)}, TypeError, "^b .*int32"),
        ({"b": acl_py.pack(W)}, TypeError, "^b .*float32"),
        ({"b": acl_py.PackedMatrix.__new__(acl_py.PackedMatrix)}, ValueError, "not made by"),
        ({"b": np.int8(1)}, ValueError, "^b .*axis"),
        ({"b": B[:3]}, ValueError, "^a .*K = 4.* b .*K = 3"),
        ({"b": acl_py.pack(B[:3])}, ValueError, "K = 3"),
        ({"a": np.stack([A] * 2), "b": np.stack([B] * 3)}, ValueError, "batch axes of a"),
        ({"a_zero_point": -1}, ValueError, "^a_zero_point .*0 to 255"),
        ({"a_zero_point": 2**70}, ValueError, "^a_zero_point"),
        ({"a_zero_point": [0, 256, 0]}, ValueError, "^a_zero_point .*256"),
        ({"a_zero_point": np.int8(-1)}, ValueError, "^a_zero_point"),
        ({"a_zero_point": 1.0}, TypeError, "^a_zero_point"),
        ({"a_zero_point": True}, TypeError, "^a_zero_point"),
        ({"a_zero_point": None}, TypeError, "^a_zero_point"),
        ({"a_zero_point": [1] * 4}, ValueError, "^a_zero_point .*length 3"),
        ({"a_zero_point": [[1] * 3]}, ValueError, "^a_zero_point"),
        ({"a_zero_point": np.ones((2, 3, 1), int)}, ValueError, "^a_zero_point"),
        ({"a_zero_point": np.ones(0, int)}, ValueError, "^a_zero_point"),
        ({"b_zero_point": 128}, ValueError, "^b_zero_point .*-128 to 127"),
        ({"b_zero_point": np.int32([0, 0, 0, 0, -129])}, ValueError, "^b_zero_point .*-129"),
        ({"b_zero_point": np.ones((5, 1), int)}, ValueError, "^b_zero_point"),
        ({"bias": np.ones(5)}, TypeError, "^bias .*float64"),
        ({"bias": [1] * 3}, ValueError, "^bias .*length 5"),
        ({"bias": np.ones((3, 5), int)}, ValueError, "^bias"),
        ({"bias": np.uint64(2**63)}, ValueError, "^bias"),
        ({"dtype": np.int16}, TypeError, "^dtype"),
        ({"dtype": "whole"}, TypeError, "^dtype"),
        ({"dtype": np.int64}, TypeError, "^out .*int64"),
        ({"out": sevens(dtype=np.float32)}, TypeError, "out .*float32"),
        ({"out": sevens(dtype=">i4")}, TypeError, "^out"),
        ({"out": sevens((5, 3))}, ValueError, r"^out .*\(3, 5\)"),
        ({"out": sevens((1, 3, 5))}, ValueError, "^out"),
        ({"out": sevens(writeable=False)}, ValueError, "^out is read-only"),
        ({"out": sevens().tolist()}, TypeError, "^out"),
        ({"out": as_strided(sevens(), (3, 5), (0, 4))}, ValueError, "^out .*share memory"),
        ({"out": as_strided(sevens(), (3, 5), (8, 4))}, ValueError, "^out .*share memory"),
        ({"out": None, "accumulate": True}, ValueError, "accumulate=True needs out"),
        ({"accumulate": "yes"}, TypeError, "^accumulate"),
        ({"stage": "relu"}, TypeError, "^stage"),
        ({"stage": Requantize(1)}, TypeError, "^out .*int8"),
        ({"stage": Dequantize(), "dtype": np.int32}, ValueError, "stage excludes dtype"),
        ({"stage": Dequantize(), "accumulate": True}, ValueError, "stage excludes accumulate"),
        ({"stage": Requantize([1, 2])}, ValueError, "^scale .*length 5"),
        ({"stage": Requantize([1, 2], rounding="ruy")}, ValueError, "^scale .*length 5"),
        ({"stage": Requantize.fixed_point(1, [1, 2])}, ValueError, "^shift .*length 5"),
        ({"stage": Dequantize([1] * 5)}, ValueError, "^a_scale .*length 3"),
        ({"stage": Dequantize(1, [1] * 3)}, ValueError, "^b_scale .*length 5"),
        ({"stage": Dequantize(bias=[1] * 3)}, ValueError, "bias .*length 5"),
        ({"threads": 0}, ValueError, "^threads .*1 to 4096"),
        ({"threads": 4097}, ValueError, "^threads"),
        ({"threads": 2.0}, TypeError, "^threads"),
    ],
)
def test_matmul(changes, error, message):
    assert_refused(acl_py.matmul, {"a": A, "b": B, "out": sevens(), **changes}, error, message)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"a": A}, TypeError, "^a must be float32"),
        ({"b": W.astype(np.float64)}, TypeError, "^b .*float64"),
        ({"b": W.astype(">f4")}, TypeError, "^b "),
        ({"b": acl_py.pack(B)}, TypeError, "^b .*int8"),
        ({"alpha": np.nan}, ValueError, "^alpha"),
        ({"alpha": 10**400}, ValueError, "^alpha"),
        ({"beta": "1"}, TypeError, "^beta"),
        ({"beta": 1, "out": None}, ValueError, "^beta .*needs out"),
        ({"bias": np.ones(5)}, TypeError, "^bias .*float64"),
        ({"bias": [1.0] * 3}, ValueError, "^bias .*length 5"),
        ({"activation": "tanh"}, ValueError, "^activation"),
        ({"activation": (2, 1)}, ValueError, "^activation .*low above high"),
        ({"activation": (0, np.nan)}, ValueError, "^activation"),
        ({"activation": 6}, TypeError, "^activation"),
        ({"out": sevens()}, TypeError, "^out .*float32"),
    ],
)
def test_gemm(changes, error, message):
    assert_refused(acl_py.gemm, {"a": X, "b": W, "out": sevens(dtype=np.float32), **changes}, error, message)


@pytest.mark.parametrize(("scale", "cause"), [(np.nan, "NaN"), (np.inf, "inf"), (-1e39, "inf")])
@pytest.mark.parametrize(
    "call",
    [Requantize, Dequantize, lambda s: Dequantize(1, s), lambda s: quantize(X, scale=s), lambda s: dequantize(A, s)],
)
def test_scales(call, scale, cause):
    with pytest.raises(ValueError, match=f"scale .*{cause}"):
        call(scale)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Requantize("1"), TypeError, "^scale"),
        (lambda: Requantize(np.ones((2, 2))), ValueError, "^scale"),
        (lambda: Requantize(1, 128), ValueError, "^zero_point"),
        (lambda: Requantize(1, [1, 2]), ValueError, "^zero_point"),
        (lambda: Requantize(1, dtype=np.int32), TypeError, "^dtype"),
        (lambda: Requantize(1, rounding="up"), ValueError, "^rounding"),
        (lambda: Requantize(1, clamp=(5, 4)), ValueError, "^clamp .*low above high"),
        (lambda: Requantize(1, clamp=(200, 300)), ValueError, "^clamp"),
        (lambda: Requantize(1, clamp=(0.5, 4)), TypeError, "^clamp"),
        (lambda: Requantize.fixed_point(1, 1, rounding="onnx"), ValueError, "^rounding"),
        (lambda: Requantize.fixed_point(-1, 1), ValueError, "^multiplier"),
        (lambda: Requantize.fixed_point([1, 2], [1, 2, 3]), ValueError, "^multiplier .*shift"),
        (lambda: Dequantize(bias=np.nan), ValueError, "^bias .*NaN"),
        (lambda: Dequantize(activation=(1, 0)), ValueError, "^activation"),
        (lambda: Dequantize(activation=(0, 10**400)), ValueError, "^activation"),
        (lambda: acl_py.pack(np.ones((2, 2))), TypeError, "^b .*float64"),
        (lambda: acl_py.pack(np.int8(1)), ValueError, "^b .*axis"),
        (lambda: acl_py.pack(B, threads=-1), ValueError, "^threads"),
        (lambda: acl_py.PackedMatrix(), TypeError, "pack"),
        (lambda: acl_py.set_num_threads(0), ValueError, "^n "),
        (lambda: quantize(A), TypeError, "^x .*uint8"),
        (lambda: quantize(X, np.int16), TypeError, "^dtype"),
        (lambda: quantize(X, axis=2), ValueError, "^axis"),
        (lambda: quantize(X, axis="rows", scale=1), TypeError, "^axis"),
        (lambda: dequantize(A, [1] * 4, axis=2), ValueError, "^axis"),
        (lambda: dequantize(A, 1, [1] * 4, axis=2), ValueError, "^axis"),
        (lambda: Dequantize(1, [1, np.nan]), ValueError, "^b_scale .*NaN"),
        (lambda: quantize(X, axis=(0, -2)), ValueError, "^axis .*twice"),
        (lambda: quantize(X, scale=0), ValueError, "^scale"),
        (lambda: quantize(X, scale=[1, 2], axis=0), ValueError, "^scale .*length 3"),
        (lambda: quantize(X, zero_point=1), ValueError, "^zero_point needs scale"),
        (lambda: quantize(X, scale=1, zero_point=128), ValueError, "^zero_point"),
        (lambda: quantize(X, scale=1, zero_point=1, symmetric=True), ValueError, "^symmetric"),
        (lambda: quantize(X, symmetric="no"), TypeError, "^symmetric"),
        (lambda: quantize([-3e38, 3e38], np.uint8), ValueError, "range of x overflows"),
        (lambda: quantize([1e300]), ValueError, "^x .*infinity"),
        (lambda: dequantize(X, 1), TypeError, "values .*float32"),
        (lambda: dequantize(A, [1] * 4), ValueError, "^scale .*axis"),
        (lambda: dequantize(A, np.ones((2, 4))), ValueError, "^scale .*broadcast"),
        (lambda: dequantize(A, 1, -1), ValueError, "^zero_point"),
        (lambda: Linear(B), TypeError, "^weight"),
        (lambda: Linear(W[0]), ValueError, "^weight .*shape"),
        (lambda: Linear(W * np.nan), ValueError, "^weight .*NaN"),
        (lambda: Linear(W, [1] * 5), ValueError, "^bias .*shape"),
        (lambda: Linear(W, [np.inf] * 4), ValueError, "^bias .*inf"),
        (lambda: Linear(W)(X), ValueError, "^x .*length 5"),
        (lambda: Linear(W)(1.0), ValueError, "^x "),
        (lambda: Linear(W)(B), TypeError, "^x "),
        (lambda: Linear(W)([-3e38, 3e38, 0, 0, 0]), ValueError, "range of x overflows"),
    ],
)
def test_everything_else(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_is_found_anywhere(isa, bad):
    layer = Linear(np.ones((2, 37)))
    calls = [layer, quantize, lambda x: quantize(x, axis=1), lambda x: quantize(x, scale=1)]
    for place in range(2 * 37):
        x = np.ones((2, 37), np.float32)
        x.flat[place] = bad
        for call in calls:
            with pytest.raises(ValueError, match=r"^x holds NaN or infinity"):
                call(x)


def endless(dtype):
    return np.broadcast_to(np.ones((), dtype), 10**12)


BYTES = np.ones((3, 3), np.int8)
ENDLESS = {
    "bias": lambda: acl_py.matmul(BYTES, BYTES, bias=endless(np.int64)),
    "a_zero_point": lambda: acl_py.matmul(BYTES, BYTES, a_zero_point=endless(np.int64)),
    "b_scale": lambda: acl_py.matmul(BYTES, BYTES, stage=Dequantize(1, endless(float))),
    "scale of Requantize": lambda: acl_py.matmul(BYTES, BYTES, stage=Requantize(endless(float), rounding="ruy")),
    "scale of quantize": lambda: acl_py.quantize(np.ones(3), scale=endless(float), axis=0),
    "bias of gemm": lambda: acl_py.gemm(*np.ones((2, 3, 3), np.float32), bias=endless(float)),
    "bias of Linear": lambda: acl_py.Linear(np.ones((3, 3)), endless(float)),
    "float_columns": lambda: acl_py.Linear(np.ones((3, 3)), float_columns=endless(np.int64)),
    "corpus_scale": lambda: acl_py.topk(BYTES, BYTES, 1, corpus_scale=endless(float)),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_a_size_is_checked_before_any_value_is_read(name):
    with pytest.raises(ValueError, match=f"^{name.split()[0]} must .*1000000000000"):
        ENDLESS[name]()
