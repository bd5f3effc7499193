"""`conv` gives the bytes of LiteRT's reference kernels and of ONNX Runtime."""

import importlib

import numpy as np
import pytest
from oracle import assert_same, full_range
from support import TESTS, require_module

import acl_py

# The shape of x, that of w, the stride, the padding and the dilation.
LAYERS = [
    ((2, 9, 10, 24), (20, 1, 1, 24), 1, "valid", 1),
    ((1, 16, 15, 3), (20, 7, 7, 3), 2, "same", 1),
    ((2, 9, 10, 16), (17, 3, 2, 16), 1, "same", 2),
    ((1, 9, 10, 16), (12, 3, 3, 4), 2, "valid", 1),
    ((2, 10, 11, 40), (40, 3, 3, 1), 2, "same", 1),
    ((1, 10, 11, 6), (18, 5, 5, 1), 1, "same", 2),
]


@pytest.fixture
def peers(monkeypatch):
    for name in "onnx", "onnxruntime", "ai_edge_litert":
        require_module(name)
    monkeypatch.syspath_prepend(TESTS.parent / "bench")
    return importlib.import_module("peers.convolutions")


@pytest.mark.parametrize("rounding", ["gemmlowp", "onnx"])
@pytest.mark.parametrize(("x_shape", "w_shape", "stride", "padding", "dilation"), LAYERS, ids=str)
def test_the_same_bytes(isa, rng, peers, x_shape, w_shape, stride, padding, dilation, rounding):
    x, w = full_range(rng, x_shape, np.uint8), np.maximum(full_range(rng, w_shape, np.int8), -127)
    bias = rng.integers(-9999, 9999, len(w), np.int32)
    # Half of the scales are powers of two, which make the ties that tell the roundings apart.
    scale = np.float32(rng.uniform(0.5, 1, len(w)) / 100 / np.sqrt(w[0].size))
    scale[::2] = 2 ** np.round(np.log2(scale[::2]))
    problem = peers.Problem(x, w, bias, scale, stride, padding, 117, 131, dilation)
    if rounding == "onnx":
        peer = peers.onnx_runtime(problem, 1, unsigned_weights=True)
    else:
        peer = peers.litert(problem, 1, "BUILTIN_REF")
    peer.run()

    stage = acl_py.Requantize(scale, 131, np.uint8, rounding=rounding)
    settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": problem.groups}
    found = acl_py.conv(x, w, **settings, x_zero_point=117, bias=bias, stage=stage)
    assert_same(found, peer.result(), np.uint8)
    assert len(np.unique(found)) > 100
