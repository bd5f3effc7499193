"""A PyTorch model of one image in int8 in ONNX Runtime and OpenVINO, on one thread."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

Forward = Callable[[Tensor], Tensor]


class _Graph(torch.nn.Module):
    def __init__(self, model: Any, run: Callable[[Any, Tensor], Tensor]) -> None:
        super().__init__()
        self.model, self.run = model, run

    def forward(self, pixels: Tensor) -> Tensor:
        return self.run(self.model, pixels)


class _Calibration:
    """As ONNX Runtime's CalibrationDataReader."""

    def __init__(self, samples: Sequence[Tensor]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> dict[str, Any] | None:
        sample = next(self._samples, None)
        return None if sample is None else {"pixels": sample.numpy()}


def prepare(model: Any, run: Callable[[Any, Tensor], Tensor], samples: Sequence[Tensor], folder: Path) -> None:
    """Write each library's file, once. ONNX Runtime advises dynamic scales for transformers, and else static ones."""
    if (folder / "openvino.xml").exists():
        return
    import nncf
    import openvino
    from onnxruntime import quantization

    folder.mkdir(parents=True, exist_ok=True)
    floats, int8 = folder / "float.onnx", folder / "int8.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(_Graph(model, run).eval(), (samples[0],), floats, input_names=["pixels"], dynamo=False)
    is_transformer = hasattr(model.config, "num_attention_heads")
    if is_transformer:
        quantization.quantize_dynamic(floats, int8, op_types_to_quantize=["MatMul"], per_channel=True)
    else:
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(floats, int8, _Calibration(samples), per_channel=True, activation_type=unsigned)
    static = nncf.quantize(
        openvino.Core().read_model(floats),
        nncf.Dataset([sample.numpy() for sample in samples]),
        model_type=nncf.ModelType.TRANSFORMER if is_transformer else None,
        subset_size=len(samples),
    )
    openvino.save_model(static, folder / "openvino.xml", compress_to_fp16=False)


def contestants(folder: Path) -> dict[str, Forward]:
    import onnxruntime
    import openvino

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "int8.onnx", options)
    settings = {"INFERENCE_NUM_THREADS": 1, "PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    compiled = openvino.Core().compile_model(folder / "openvino.xml", "CPU", settings)
    return {
        "ONNX Runtime": lambda x: torch.from_numpy(session.run(None, {"pixels": x.numpy()})[0]),
        "OpenVINO": lambda x: torch.from_numpy(compiled(x.numpy())[0]),
    }
