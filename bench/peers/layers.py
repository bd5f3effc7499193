"""Other libraries' quantized layers, on the weights that acl_py rounded."""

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


def two_a_byte(values: Array) -> Array:
    """The low 4 bits of each, the earlier of a pair lowest."""
    nibbles = values.view(np.uint8) & 15
    return np.asarray(nibbles[:, ::2] | nibbles[:, 1::2] << 4)


def bound_session(graph: Any, x: Array, out: Array, threads: int) -> Layer:
    """Runs a graph from "x" to "y" in these buffers."""
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("com.microsoft", 1)]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, out.dtype.type, out.shape, out.ctypes.data)
    return Layer(lambda: session.run_with_iobinding(binding), lambda: out)


def onnx_layer(
    operator: str, x: Array, outputs: int, constants: dict[str, Array], threads: int, **attributes: Any
) -> Layer:
    """One of ONNX Runtime's own operators, with bound buffers."""
    out = np.empty((len(x), outputs), np.float32)
    graph = helper.make_graph(
        [helper.make_node(operator, ["x", *constants], ["y"], domain="com.microsoft", **attributes)],
        "layer",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, out.shape)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return bound_session(graph, x, out, threads)


def onnx_runtime(x: Array, values: Array, scale: Array, bias: Array, threads: int) -> Layer:
    """The fused operator that its own quantizer's graphs become. It has one scale for all of `x`."""
    constants = {"w": values.T, "scale": scale, "zero": np.zeros(len(scale), np.int8), "bias": bias}
    return onnx_layer("DynamicQuantizeMatMul", x, len(values), constants, threads)


def _record(kind: str, **fields: object) -> Any:
    record = getattr(tflite, f"{kind}T")()
    for name, value in fields.items():
        setattr(record, name, value)
    return record


def _scaled(scale: Any) -> Any:
    return _record("QuantizationParameters", scale=scale, zeroPoint=np.zeros(len(scale), np.int64))


def one_operator_model(layer: Any, operator: int, version: int, tensors: list[Any], buffers: list[Any]) -> bytes:
    """From tensor 0 to tensor 1."""
    graph = _record("SubGraph", tensors=tensors, inputs=[0], outputs=[1], operators=[layer])
    code = _record("OperatorCode", builtinCode=operator, deprecatedBuiltinCode=operator, version=version)
    builder = flatbuffers.Builder(1024)
    model = _record("Model", version=3, subgraphs=[graph], buffers=buffers, operatorCodes=[code])
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def require_xnnpack(interpreter: Interpreter) -> None:
    if "DELEGATE" not in {operator["op_name"] for operator in interpreter._get_ops_details()}:
        raise RuntimeError("LiteRT did not hand the layer to XNNPACK")


def tflite_model(
    rows: int, values: Array, scale: Array, bias: Array | None, bits: int = 8, out_scale: float | None = None
) -> bytes:
    """One FULLY_CONNECTED operator, with a scale for each output or block.

    It has floats in and out; or with `out_scale`, int8 in and out.
    """
    (outputs, inputs), types = values.shape, tflite.TensorType
    buffers = [_record("Buffer")]

    def constant(name: str, data: Array, **fields: object) -> Any:
        buffers.append(_record("Buffer", data=data.ravel().view(np.uint8)))
        return _record("Tensor", **{"name": name, "shape": data.shape, "buffer": len(buffers) - 1, **fields})

    x, y = _record("Tensor", name="x", shape=[rows, inputs]), _record("Tensor", name="y", shape=[rows, outputs])
    if out_scale is not None:
        x.type, x.quantization, y.type, y.quantization = types.INT8, _scaled([1.0]), types.INT8, _scaled([out_scale])
    stored, kind = (two_a_byte(values), types.INT4) if bits == 4 else (values, types.INT8)
    weight = constant("weight", stored, shape=values.shape, type=kind)
    tensors = [x, y, weight, *([] if bias is None else [constant("bias", bias)])]
    if scale.ndim == 1:
        weight.quantization = _scaled(scale)
    else:
        blocks = _record("BlockwiseQuantization", scales=len(tensors), zeroPoints=-1, blockSize=inputs // len(scale.T))
        details = tflite.QuantizationDetails.BlockwiseQuantization
        weight.quantization = _record("QuantizationParameters", detailsType=details, details=blocks)
        tensors.append(constant("scales", scale.astype(np.float16), type=types.FLOAT16))

    layer = _record("Operator", inputs=[0, 2, -1 if bias is None else 3], outputs=[1])
    layer.builtinOptionsType = tflite.BuiltinOptions.FullyConnectedOptions
    layer.builtinOptions = _record("FullyConnectedOptions", asymmetricQuantizeInputs=True)
    return one_operator_model(layer, tflite.BuiltinOperator.FULLY_CONNECTED, 12, tensors, buffers)


def xnnpack(x: Array, values: Array, scale: Array, bias: Array | None, threads: int, **options: Any) -> Layer:
    """Through LiteRT, which holds `x` and the result in buffers of its own. The options are `tflite_model`'s."""
    interpreter = Interpreter(model_content=tflite_model(len(x), values, scale, bias, **options), num_threads=threads)
    interpreter.allocate_tensors()
    require_xnnpack(interpreter)
    interpreter.set_tensor(0, x)
    return Layer(interpreter._interpreter.Invoke, lambda: interpreter.get_tensor(1))  # `invoke` adds checks in Python
