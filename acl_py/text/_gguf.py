"""A decoder's settings and weights from a GGUF file. Importing this needs the package gguf."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acl_py import Linear
from acl_py._bind._values import Activation
from acl_py.functions._transformer import rotary_frequencies
from acl_py.gguf._architectures import ARCHITECTURES, FREQUENCY_FACTORS, checkpoint_name
from acl_py.gguf._container import Tensor, read_model, shape_of
from acl_py.gguf._tensors import convert, stacked, stays_quantized
from acl_py.text._checkpoint import Checkpoint, Unreadable
from acl_py.text._extra import library
from acl_py.text._layers import Ids, Layer, LookUp, SideBySide
from acl_py.text._llama_config import LlamaConfig, check_heads
from acl_py.text._math import Doubles, Floats
from acl_py.text._settings import Settings, unsupported

_TABLE = "model.embed_tokens.weight"
# The values with which these settings of an architecture change nothing.
_IMPLEMENTED = {
    "expert_count": 0,
    "attention.causal": True,
    "attention.clamp_kqv": 0,
    "attention.max_alibi_bias": 0,
    "attention.scale": 0,
    "rope.scaling.attn_factor": 1,
}
_VOCABULARY = [f"tokenizer.ggml.{name}" for name in ("tokens", "merges", "token_type")]


class _Blocks:
    """A matrix that is quantized already."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self.shape = shape_of(tensor)


def _held(tensor: Tensor) -> _Blocks | NDArray[Any] | Unreadable:
    kind = tensor.tensor_type.name
    if kind in ("F16", "F32", "F64", "BF16"):
        floats = tensor.data.view(library("ml_dtypes").bfloat16) if kind == "BF16" else tensor.data
        return floats.reshape(shape_of(tensor))
    return _Blocks(tensor) if stays_quantized(tensor) else Unreadable(kind)


@contextmanager
def _naming(path: object) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from error


class _Checkpoint(Checkpoint):
    """Quantized matrices are kept as they are, and float ones are treated like those of any other file."""

    def _is_quantized(self, module: str) -> bool:
        return isinstance(self._tensors.get(f"{module}.weight"), _Blocks)

    def _stacked(self, outputs: Mapping[str, int], inputs: int, bias: bool) -> Linear:
        tensors = [self._take(f"{module}.weight", (count, inputs)).tensor for module, count in outputs.items()]
        biases = self._bias(outputs) if bias else None
        with _naming(self._origin):
            return stacked(tensors, [None] * len(tensors), biases)

    def _type_of(self, module: str) -> object:
        return self._tensors[f"{module}.weight"].tensor.tensor_type if self._is_quantized(module) else None

    def linear(
        self, outputs: Mapping[str, int], inputs: int, *, bias: bool, activation: Activation = None, bits: int = 8
    ) -> Layer:
        layers: dict[Layer, int] = {}
        for kind, modules in itertools.groupby(outputs, self._type_of):
            alike = {module: outputs[module] for module in modules}
            if kind is None:
                layer = super().linear(alike, inputs, bias=bias, activation=activation, bits=bits)
            else:
                layer = self._stacked(alike, inputs, bias)
            layers[layer] = sum(alike.values())
        return SideBySide(list(layers), list(layers.values())) if len(layers) > 1 else layer

    def table(self, module: str, rows: int, width: int) -> LookUp:
        if self._is_quantized(module):
            return self._stacked({module: rows}, width, bias=False)
        return super().table(module, rows, width)

    def rows(self, module: str, rows: int, width: int, indices: Ids) -> Floats:
        if self._is_quantized(module):
            with _naming(self._origin):
                return stacked([self._tensors[f"{module}.weight"].tensor], [indices]).dequantize()
        return super().rows(module, rows, width, indices)


def _frequencies(settings: Settings, rope: str, head_size: int, factors: Tensor | None) -> Doubles:
    settings.require({f"{rope}.dimension_count": head_size})
    frequencies = rotary_frequencies(settings.positive(f"{rope}.freq_base", 10000), head_size)
    if settings.one_of(f"{rope}.scaling.type", ["none", "linear"], "linear") == "linear":
        key = f"{rope}.scaling.factor" if f"{rope}.scaling.factor" in settings else f"{rope}.scale_linear"
        if settings.values.get(key):
            frequencies = frequencies / settings.positive(key)
    if factors is None:
        return frequencies
    with _naming(settings.origin):
        divisors = convert(factors)
        if not isinstance(divisors, np.ndarray) or divisors.shape != frequencies.shape or not (divisors > 0).all():
            raise ValueError(f"tensor {factors.name} must hold {len(frequencies)} positive numbers")
    scaled: Doubles = frequencies / divisors
    return scaled


def _config(settings: Settings, tensors: dict[str, Tensor], factors: Tensor | None) -> LlamaConfig:
    kind = settings.one_of("general.architecture", ARCHITECTURES)
    settings.require({"general.type": "model"} | {f"{kind}.{key}": value for key, value in _IMPLEMENTED.items()})
    width, heads = settings.count(f"{kind}.embedding_length"), settings.count(f"{kind}.attention.head_count")
    kv_heads = settings.count(f"{kind}.attention.head_count_kv", heads)
    head_size = settings.count(f"{kind}.attention.key_length", width // heads)
    settings.require({f"{kind}.attention.value_length": head_size})
    check_heads(settings.origin, heads, kv_heads, head_size)
    window = settings.get(f"{kind}.attention.sliding_window", int, 0)
    if window < 0 or (window and kind != "llama"):
        raise unsupported(settings.origin, f"{kind}.attention.sliding_window is {window}")
    table_shape = shape_of(tensors[_TABLE]) if _TABLE in tensors else ()
    if len(table_shape) != 2 or 0 in table_shape:
        raise ValueError(f"{settings.origin} lacks the matrix token_embd.weight")
    return LlamaConfig(
        vocabulary=table_shape[0],
        width=width,
        inner_width=settings.count(f"{kind}.feed_forward_length"),
        blocks=settings.count(f"{kind}.block_count"),
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        context=settings.count(f"{kind}.context_length"),
        eps=settings.positive(f"{kind}.attention.layer_norm_rms_epsilon"),
        frequencies=_frequencies(settings, f"{kind}.rope", head_size, factors),
        is_tied="lm_head.weight" not in tensors,
        has_qkv_bias="model.layers.0.self_attn.q_proj.bias" in tensors,
        has_output_bias="model.layers.0.self_attn.o_proj.bias" in tensors,
        has_mlp_bias="model.layers.0.mlp.up_proj.bias" in tensors,
        has_head_norms=kind == "qwen3",
        window=window or None,
        is_interleaved=ARCHITECTURES[kind].reorders_q_and_k,
    )


def read(path: Path) -> tuple[Settings, LlamaConfig, Checkpoint]:
    with _naming(path):
        values, stored = read_model(path)
        values |= {key: values[key]() for key in _VOCABULARY if callable(values.get(key))}
    settings, checkpoint = Settings(values, path), _Checkpoint(path)
    factors = next((tensor for tensor in stored if tensor.name == FREQUENCY_FACTORS), None)
    tensors = {checkpoint_name(tensor.name): tensor for tensor in stored if tensor is not factors}
    config = _config(settings, tensors, factors)
    for name, tensor in tensors.items():
        checkpoint.add(name, _held(tensor), f"{path} ({tensor.name})")
    return settings, config, checkpoint
