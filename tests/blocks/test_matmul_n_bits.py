"""The manual's recipe for ONNX's MatMulNBits, against ONNX Runtime."""

import re

import numpy as np
import pytest
from support import TESTS, require_module

onnx, onnxruntime = require_module("onnx"), require_module("onnxruntime")


@pytest.fixture(scope="module")
def recipe():
    names = {}
    page = (TESTS.parent / "docs" / "blocks.md").read_text(encoding="utf-8")
    exec(re.search(r"## ONNX's MatMulNBits.*?```python\n(.*?)```", page, re.DOTALL)[1], names)
    return names["layer_of"]


def model_of(constants, **attributes):
    helper, floats = onnx.helper, onnx.TensorProto.FLOAT
    inputs = [name if name in constants else "" for name in ("b", "scale", "zero_point", "g_idx", "bias")]
    while not inputs[-1]:
        inputs.pop()
    graph = helper.make_graph(
        [helper.make_node("MatMulNBits", ["x", *inputs], ["y"], domain="com.microsoft", **attributes)],
        "layer",
        [helper.make_tensor_value_info("x", floats, None)],
        [helper.make_tensor_value_info("y", floats, None)],
        [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


@pytest.mark.parametrize(("bits", "zeros"), [(4, None), (4, "packed"), (4, "float"), (8, None), (8, "packed")])
@pytest.mark.parametrize(("inputs", "block_size"), [(64, 16), (90, 32), (384, 128)])
def test_the_recipe_agrees_with_onnx_runtime(recipe, rng, bits, zeros, inputs, block_size):
    outputs, blocks = 37, -(-inputs // block_size)
    constants = {
        "b": rng.integers(0, 256, (outputs, blocks, block_size * bits // 8), np.uint8),
        "scale": rng.standard_normal((outputs, blocks), np.float32),
    }
    if zeros:
        packed = rng.integers(0, 256, (outputs, -(-blocks * bits // 8)), np.uint8)
        constants["zero_point"] = packed if zeros == "packed" else 15 * rng.random((outputs, blocks), np.float32)
    if zeros == "packed":
        constants["bias"] = 1000 * rng.standard_normal(outputs, np.float32)
    model = model_of(constants, K=inputs, N=outputs, bits=bits, block_size=block_size)
    x = rng.integers(-127, 128, (5, inputs)).astype(np.float32)
    x[:, ::32] = 127  # so that rounding changes nothing
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    np.testing.assert_allclose(recipe(model, model.graph.node[0])(x), expected, atol=1e-5 * np.abs(expected).max())
