"""Checks that `conv` gives ONNX Runtime's bytes in every layer of a real ResNet-50, which its own tools quantized.

It times nothing.
"""

import io
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from numpy.typing import NDArray
from onnxruntime import quantization
from sklearn.datasets import load_sample_image
from transformers import AutoModel

import acl_py

Tensors = dict[str, NDArray[Any]]


def photograph(name: str) -> NDArray[np.float32]:
    """One of scikit-learn's, cut and normalised as the model expects."""
    pixels = load_sample_image(name)[100:324, 200:424] / 255
    normalised = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(normalised.transpose(2, 0, 1)[None], np.float32)


class Calibration:
    def __init__(self) -> None:
        self._feeds = iter([{"x": photograph("china.jpg")}])

    def get_next(self) -> Tensors | None:
        return next(self._feeds, None)


def quantized_resnet() -> onnx.ModelProto:
    exported: Any = io.BytesIO()
    model = AutoModel.from_pretrained("microsoft/resnet-50")
    torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), exported, input_names=["x"], dynamo=False)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "quantized.onnx")
        quantization.quantize_static(
            onnx.load_from_string(exported.getvalue()),
            path,
            Calibration(),
            quant_format=quantization.QuantFormat.QOperator,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            # A dead filter's tiny scale would put its bias at the end of int32, where ONNX Runtime wraps and we raise.
            extra_options={"MinimumRealRange": 1e-3},
        )
        return onnx.load(path)


def make_weights_unsigned(model: onnx.ModelProto, nodes: list[onnx.NodeProto]) -> None:
    """Without VNNI, ONNX Runtime's sums saturate with int8 weights, and its quantizer gives no others per channel."""
    weights_and_zero_points = {name for node in nodes for name in (node.input[3], node.input[5])}
    for tensor in model.graph.initializer:
        if tensor.name in weights_and_zero_points:
            unsigned = onnx.numpy_helper.to_array(tensor).view(np.uint8) ^ 128
            tensor.CopyFrom(onnx.numpy_helper.from_array(unsigned, tensor.name))


def run_keeping(model: onnx.ModelProto, names: list[str]) -> Tensors:
    """Those tensors of a run on another photograph, and the model's constants."""
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    tensors = dict(zip(names, session.run(names, {"x": photograph("flower.jpg")}), strict=True))
    return tensors | {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def qlinear_conv(node: onnx.NodeProto, tensors: Tensors) -> NDArray[Any]:
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias = (tensors[name] for name in node.input)
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    result = acl_py.conv(
        np.moveaxis(x, 1, -1),
        np.moveaxis(w, 1, -1),
        stride=attributes["strides"],
        padding=np.reshape(attributes["pads"], (2, -1)).T.tolist(),
        x_zero_point=x_zero,
        w_zero_point=w_zero,
        bias=bias,
        stage=acl_py.Requantize(x_scale * w_scale / y_scale, y_zero, y_zero.dtype),
    )
    return np.moveaxis(result, -1, 1)


def main() -> None:
    model = quantized_resnet()
    nodes = [node for node in model.graph.node if node.op_type == "QLinearConv"]
    make_weights_unsigned(model, nodes)
    tensors = run_keeping(model, sorted({name for node in nodes for name in (node.input[0], node.output[0])}))
    wrong = [node.name for node in nodes if not np.array_equal(qlinear_conv(node, tensors), tensors[node.output[0]])]
    if wrong or not nodes:
        raise SystemExit(f"of {len(nodes)} layers, these differ from ONNX Runtime's: {wrong}")
    size = sum(tensors[node.output[0]].size for node in nodes)
    print(f"All {size:,} bytes of {len(nodes)} layers are ONNX Runtime's.")


if __name__ == "__main__":
    main()
