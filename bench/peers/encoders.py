"""A BERT of transformers in int8 in ONNX Runtime, OpenVINO and CTranslate2."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]
# From token ids and their mask, both (texts, tokens), to the hidden states.
Forward = Callable[[Ids, Ids], NDArray[np.float32]]


def _export(model: Any, path: Path) -> None:
    import torch

    class HiddenStates(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> Any:
            return self.model(input_ids=ids, attention_mask=mask).last_hidden_state

    ids, mask = torch.ones(2, 9, dtype=torch.int64), torch.ones(2, 9, dtype=torch.int64).tril(7)
    names, axes = ["ids", "mask"], {0: "texts", 1: "tokens"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            HiddenStates().eval(),
            (ids, mask),
            path,
            input_names=names,
            dynamic_axes=dict.fromkeys(names, axes),
            opset_version=17,
            dynamo=False,
        )


def _fused_graph(model: Any) -> Any:
    """The model in ONNX Runtime's fused operators. Its optimizer aims at this, but misses attention in our export."""
    import onnx
    import torch
    from onnx import helper

    nodes: list[Any] = []
    constants: list[Any] = []

    def name_of(value: Any) -> str:
        if not isinstance(value, str):
            constants.append(onnx.numpy_helper.from_array(value.detach().numpy(), f"constant{len(constants)}"))
        return value if isinstance(value, str) else constants[-1].name

    def node(kind: str, *inputs: Any, **attributes: Any) -> str:
        domain = "" if kind in ("Cast", "MatMul", "ReduceSum") else "com.microsoft"
        nodes.append(
            helper.make_node(kind, list(map(name_of, inputs)), [f"value{len(nodes)}"], domain=domain, **attributes)
        )
        return f"value{len(nodes) - 1}"

    def add_and_norm(x: str, addend: str, layer: Any, norm: Any) -> str:
        product = node("MatMul", addend, layer.weight.T)
        return node("SkipLayerNormalization", product, x, norm.weight, norm.bias, layer.bias, epsilon=norm.eps)

    # BERT and DistilBERT have other names for their layers, but the same order.
    modules: list[Any] = list(model.modules())
    tables, layers, norms = (
        [module for module in modules if type(module).__name__ == kind] for kind in ("Embedding", "Linear", "LayerNorm")
    )
    words, places = tables[0].weight, tables[1].weight + (tables[2].weight[0] if len(tables) > 2 else 0)
    ids, mask = (node("Cast", name, to=onnx.TensorProto.INT32) for name in ("ids", "mask"))
    lengths = node("ReduceSum", mask, torch.tensor([1]), keepdims=0)
    x = node(
        "EmbedLayerNormalization", ids, "", words, places, "", norms[0].weight, norms[0].bias, epsilon=norms[0].eps
    )
    nodes[-1].output.append("unused")
    for index in range(model.config.num_hidden_layers):
        *qkv, output, up, down = layers[6 * index : 6 * index + 6]
        weight, bias = torch.cat([layer.weight for layer in qkv]).T, torch.cat([layer.bias for layer in qkv])
        mixed = node("Attention", x, weight, bias, lengths, num_heads=model.config.num_attention_heads)
        x = add_and_norm(x, mixed, output, norms[2 * index + 1])
        x = add_and_norm(x, node("BiasGelu", node("MatMul", x, up.weight.T), up.bias), down, norms[2 * index + 2])

    inputs = [
        helper.make_tensor_value_info(name, onnx.TensorProto.INT64, ["texts", "tokens"]) for name in ("ids", "mask")
    ]
    outputs = [helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, None)]
    versions = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(
        helper.make_graph(nodes, "bert", inputs, outputs, constants), opset_imports=versions, ir_version=8
    )


def _prepare_onnx_runtime(model: Any, path: Path) -> None:
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantize_dynamic(_fused_graph(model), path, op_types_to_quantize=["MatMul", "Attention"], extra_options=options)


def _prepare_openvino(floats: Path, samples: Sequence[Ids], path: Path) -> None:
    """Static int8, with the scales of the activations taken from `samples`."""
    import nncf
    import openvino

    dataset = nncf.Dataset([{"ids": ids, "mask": np.ones_like(ids)} for ids in samples])
    model = nncf.quantize(
        openvino.Core().read_model(floats), dataset, model_type=nncf.ModelType.TRANSFORMER, subset_size=len(samples)
    )
    openvino.save_model(model, path, compress_to_fp16=False)


def prepare(name: str, folder: Path, samples: Sequence[str]) -> None:
    """Once, write each library's file, and the plain model without the files of sentence-transformers."""
    if (folder / "ctranslate2").exists():
        return
    from ctranslate2.converters import TransformersConverter
    from transformers import AutoModel, AutoTokenizer

    model = AutoModel.from_pretrained(name)
    model.save_pretrained(folder)
    tokenizer: Any = AutoTokenizer.from_pretrained(name)
    tokenizer.save_pretrained(folder)
    _export(model, folder / "float.onnx")
    _prepare_onnx_runtime(model, folder / "int8.onnx")
    ids = [tokenizer(text, return_tensors="np").input_ids for text in samples]
    _prepare_openvino(folder / "float.onnx", ids, folder / "openvino.xml")
    TransformersConverter(str(folder)).convert(str(folder / "ctranslate2"), quantization="int8")


def onnx_runtime(folder: Path, threads: int, file: str = "int8.onnx") -> Forward:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / file, options, providers=["CPUExecutionProvider"])
    return lambda ids, mask: session.run(None, {"ids": ids, "mask": mask})[0]


def openvino(folder: Path, threads: int) -> Forward:
    import openvino

    # Without the last, it may count two hardware threads as one core, and leave the second idle.
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads, "ENABLE_HYPER_THREADING": True}
    request = openvino.Core().compile_model(folder / "openvino.xml", "CPU", settings).create_infer_request()
    return lambda ids, mask: request.infer({"ids": ids, "mask": mask}, share_inputs=True, share_outputs=True)[0]


def ctranslate2(folder: Path, threads: int) -> Forward:
    import ctranslate2

    encoder = ctranslate2.Encoder(str(folder / "ctranslate2"), compute_type="int8", intra_threads=threads)

    def forward(ids: Ids, mask: Ids) -> NDArray[np.float32]:
        sequences = [row[:length] for row, length in zip(ids.tolist(), mask.sum(axis=1), strict=True)]
        return np.array(encoder.forward_batch(sequences).last_hidden_state)

    return forward


PEERS = {"ONNX Runtime": onnx_runtime, "OpenVINO": openvino, "CTranslate2": ctranslate2}
