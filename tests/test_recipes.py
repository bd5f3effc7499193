"""The manual's recipes, on files made by or checked against their own runtimes."""

import numpy as np
import pytest
from support import TESTS, require_module
from test_docs import script_of


@pytest.fixture(scope="module")
def recipes():
    require_module("onnx"), require_module("ai_edge_litert")
    names = {}
    exec(script_of(TESTS.parent / "docs/models.md"), names)
    return names


def assert_close(found, expected):
    assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weight_type", ["QInt8", "QUInt8"])
def test_onnx(recipes, rng, tmp_path, per_channel, weight_type):
    onnx, tools = require_module("onnx"), require_module("onnxruntime.quantization")
    x, weight = rng.standard_normal((4, 30), np.float32), rng.standard_normal((30, 30), np.float32) + 1
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 13]> layer (float[4, 30] x) => (float[4, 30] y) { y = MatMul(x, W) }'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "W"))
    path = tmp_path / "model.onnx"
    tools.quantize_dynamic(model, path, per_channel=per_channel, weight_type=tools.QuantType[weight_type])
    assert_close(recipes["onnx_layer"](path, "W")(x), x @ weight)


def test_tflite(recipes, rng, tmp_path, monkeypatch):
    require_module("onnxruntime")
    monkeypatch.syspath_prepend(TESTS.parent / "bench")
    from peers.layers import tflite_model, xnnpack

    x, bias, scale = (rng.random(shape, np.float32) for shape in ((4, 30), 30, 30))
    parts = rng.integers(-127, 128, (30, 30), np.int8), scale / 100, bias
    (tmp_path / "model.tflite").write_bytes(tflite_model(len(x), *parts))
    peer = xnnpack(x, *parts, 1)
    peer.run()
    assert_close(recipes["tflite_layer"](tmp_path / "model.tflite", "weight", "bias")(x), peer.result())
