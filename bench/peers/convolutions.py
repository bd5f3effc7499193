"""Other libraries' quantized convolutions, from bytes to bytes with channels last."""

from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as tflite
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnx import TensorProto, helper, numpy_helper

from peers.layers import Array, Layer, _record, bound_session, one_operator_model, require_xnnpack


class Problem(NamedTuple):
    """`x` is uint8 and `w` is int8, both with two axes of space. The scales of `x` and the uint8 result are 1."""

    x: Array
    w: Array
    bias: Array
    scale: Array  # of each output's weights
    stride: int
    padding: str  # "same" or "valid"
    x_zero_point: int
    out_zero_point: int
    dilation: int = 1

    @property
    def groups(self) -> int:
        return int(self.x.shape[3] // self.w.shape[3])

    @property
    def padding_pairs(self) -> list[tuple[int, int]]:
        pairs = []
        for length, taps in zip(self.x.shape[1:3], self.w.shape[1:3], strict=True):
            total = max((taps - 1) * self.dilation - (length - 1) % self.stride, 0) if self.padding == "same" else 0
            pairs.append((total // 2, total - total // 2))
        return pairs

    @property
    def out_shape(self) -> tuple[int, ...]:
        axes = zip(self.x.shape[1:3], self.w.shape[1:3], self.padding_pairs, strict=True)
        space = [
            (length + sum(pair) - (taps - 1) * self.dilation - 1) // self.stride + 1 for length, taps, pair in axes
        ]
        return len(self.x), *space, len(self.w)


def onnx_runtime(problem: Problem, threads: int, unsigned_weights: bool = False) -> Layer:
    """Its own QLinearConv with channels last. Without VNNI, only unsigned weights are safe from saturation."""
    w, out = problem.w.transpose(0, 3, 1, 2), np.empty(problem.out_shape, np.uint8)
    constants = {
        "x_scale": np.float32(1),
        "x_zero_point": np.uint8(problem.x_zero_point),
        "w": w.view(np.uint8) ^ 128 if unsigned_weights else w,
        "w_scale": problem.scale,
        "w_zero_point": np.uint8(128) if unsigned_weights else np.int8(0),
        "y_scale": np.float32(1),
        "y_zero_point": np.uint8(problem.out_zero_point),
        "bias": problem.bias,
    }
    node = helper.make_node(
        "QLinearConv",
        ["x", *constants],
        ["y"],
        domain="com.microsoft",
        channels_last=1,
        pads=np.transpose(problem.padding_pairs).ravel().tolist(),
        strides=[problem.stride] * 2,
        dilations=[problem.dilation] * 2,
        group=problem.groups,
    )
    graph = helper.make_graph(
        [node],
        "convolution",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, problem.x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.UINT8, out.shape)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    return bound_session(graph, problem.x, out, threads)


def _tensor(name: str, shape: tuple[int, ...], kind: int, scale: Any, zero_point: int = 0, axis: int = 0) -> Any:
    zero_points = np.full(len(scale), zero_point, np.int64)
    quantization = _record("QuantizationParameters", scale=scale, zeroPoint=zero_points, quantizedDimension=axis)
    return _record("Tensor", name=name, shape=list(shape), type=kind, quantization=quantization)


def _tflite_model(problem: Problem) -> bytes:
    """LiteRT has a scale for each output only with int8 values, so those of `x` and the result are 128 lower."""
    is_depthwise, types = problem.groups > 1 and problem.w.shape[3] == 1, tflite.TensorType
    w = problem.w.swapaxes(0, 3) if is_depthwise else problem.w
    tensors = [
        _tensor("x", problem.x.shape, types.INT8, [1.0], problem.x_zero_point - 128),
        _tensor("y", problem.out_shape, types.INT8, [1.0], problem.out_zero_point - 128),
        _tensor("w", w.shape, types.INT8, problem.scale, axis=3 if is_depthwise else 0),
        _tensor("bias", problem.bias.shape, types.INT32, problem.scale),
    ]
    tensors[2].buffer, tensors[3].buffer = 1, 2
    buffers = [_record("Buffer"), *(_record("Buffer", data=each.ravel().view(np.uint8)) for each in (w, problem.bias))]

    options = "DepthwiseConv2DOptions" if is_depthwise else "Conv2DOptions"
    layer = _record(
        "Operator", inputs=[0, 2, 3], outputs=[1], builtinOptionsType=getattr(tflite.BuiltinOptions, options)
    )
    layer.builtinOptions = _record(
        options,
        padding=getattr(tflite.Padding, problem.padding.upper()),
        strideW=problem.stride,
        strideH=problem.stride,
        dilationWFactor=problem.dilation,
        dilationHFactor=problem.dilation,
        depthMultiplier=len(problem.w) // problem.groups,
    )
    operator = tflite.BuiltinOperator.DEPTHWISE_CONV_2D if is_depthwise else tflite.BuiltinOperator.CONV_2D
    return one_operator_model(layer, operator, 3, tensors, buffers)


def litert(problem: Problem, threads: int, kernels: str = "AUTO") -> Layer:
    """`kernels` is "AUTO" for XNNPACK, or "BUILTIN_REF" for the reference kernels."""
    interpreter = Interpreter(
        model_content=_tflite_model(problem), num_threads=threads, experimental_op_resolver_type=OpResolverType[kernels]
    )
    interpreter.allocate_tensors()
    if kernels == "AUTO":
        require_xnnpack(interpreter)
    interpreter.set_tensor(0, (problem.x ^ 128).view(np.int8))
    return Layer(interpreter._interpreter.Invoke, lambda: interpreter.get_tensor(1).view(np.uint8) ^ 128)


def onednn(problem: Problem, threads: int) -> Layer:
    """Through the operators that PyTorch's compiler emits. They pad both sides alike, so `x` may be padded ahead."""
    import torch  # The tests use the other peers without it.

    torch.set_num_threads(threads)
    pairs = problem.padding_pairs
    extra = [(0, 0), *[(0, after - before) for before, after in pairs], (0, 0)]
    x = torch.from_numpy(np.pad(problem.x, extra, constant_values=problem.x_zero_point)).permute(0, 3, 1, 2)
    w, scale = torch.from_numpy(problem.w).permute(0, 3, 1, 2).contiguous(), torch.from_numpy(problem.scale)
    geometry = [problem.stride] * 2, [before for before, _ in pairs], [problem.dilation] * 2, problem.groups
    packed = torch.ops.onednn.qconv_prepack(w, scale, 1.0, problem.x_zero_point, *geometry, list(x.shape))
    zero_points, bias = torch.zeros(len(w), dtype=torch.int64), torch.from_numpy(problem.bias * problem.scale).float()
    arguments = x, 1.0, problem.x_zero_point, packed, scale, zero_points, bias, *geometry, 1.0, problem.out_zero_point

    def run() -> Any:
        return torch.ops.onednn.qconv_pointwise.default(*arguments, None, "none", [], "")

    return Layer(run, lambda: run().permute(0, 2, 3, 1).numpy())
