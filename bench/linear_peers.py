"""Other libraries' dynamically quantized layers, on the weights that acl_py rounded."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
import onnxruntime
from ai_edge_litert import schema_py_generated as tflite
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Array = NDArray[Any]


class Layer(NamedTuple):
    run: Callable[[], object]
    result: Callable[[], Array]


def onnx_runtime(x: Array, values: Array, scale: Array, bias: Array, threads: int) -> Layer:
    """The fused operator that its own quantizer's graphs become. It has one scale for all of `x`."""
    out = np.empty((len(x), len(values)), np.float32)
    constants = {"w": values.T, "scale": scale, "zero": np.zeros(len(scale), np.int8), "bias": bias}
    graph = helper.make_graph(
        [helper.make_node("DynamicQuantizeMatMul", ["x", *constants], ["y"], domain="com.microsoft")],
        "layer",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, out.shape)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("com.microsoft", 1)]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, np.float32, out.shape, out.ctypes.data)
    return Layer(lambda: session.run_with_iobinding(binding), lambda: out)


def _record(kind: str, **fields: object) -> Any:
    record = getattr(tflite, f"{kind}T")()
    for name, value in fields.items():
        setattr(record, name, value)
    return record


def tflite_model(rows: int, values: Array, scale: Array, bias: Array) -> bytes:
    """One FULLY_CONNECTED operator with int8 weights, and floats in and out."""
    outputs, inputs = values.shape
    per_channel = _record("QuantizationParameters", scale=scale, zeroPoint=np.zeros(outputs, np.int64))
    int8, operator = tflite.TensorType.INT8, tflite.BuiltinOperator.FULLY_CONNECTED
    graph = _record(
        "SubGraph",
        tensors=[
            _record("Tensor", name="x", shape=[rows, inputs]),
            _record("Tensor", name="weight", shape=[outputs, inputs], buffer=1, type=int8, quantization=per_channel),
            _record("Tensor", name="bias", shape=[outputs], buffer=2),
            _record("Tensor", name="y", shape=[rows, outputs]),
        ],
        inputs=[0],
        outputs=[3],
        operators=[_record("Operator", inputs=[0, 1, 2], outputs=[3])],
    )
    graph.operators[0].builtinOptionsType = tflite.BuiltinOptions.FullyConnectedOptions
    graph.operators[0].builtinOptions = _record("FullyConnectedOptions", asymmetricQuantizeInputs=True)
    buffers = [_record("Buffer"), *(_record("Buffer", data=part.ravel().view(np.uint8)) for part in (values, bias))]
    code = _record("OperatorCode", builtinCode=operator, deprecatedBuiltinCode=operator, version=12)
    builder = flatbuffers.Builder()
    model = _record("Model", version=3, subgraphs=[graph], buffers=buffers, operatorCodes=[code])
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def xnnpack(x: Array, values: Array, scale: Array, bias: Array, threads: int) -> Layer:
    """Through LiteRT, which holds `x` and the result in buffers of its own."""
    interpreter = Interpreter(model_content=tflite_model(len(x), values, scale, bias), num_threads=threads)
    interpreter.allocate_tensors()
    if "DELEGATE" not in {operator["op_name"] for operator in interpreter._get_ops_details()}:
        raise RuntimeError("LiteRT did not hand the layer to XNNPACK")
    interpreter.set_tensor(0, x)
    return Layer(interpreter.invoke, lambda: interpreter.get_tensor(3))
