"""The decoder architectures, which differ only in switches."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from acl_py.functions._transformer import rotary_frequencies
from acl_py.text._math import Doubles
from acl_py.text._settings import Settings, unsupported

# What transformers takes a setting to be when config.json leaves it out, where that differs from Llama's.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "llama": {},
    "mistral": {"num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096},
    "qwen2": {"num_key_value_heads": 32, "max_position_embeddings": 32768},
    "qwen3": {"num_key_value_heads": 32, "max_position_embeddings": 32768, "head_dim": 128},
}
_IMPLEMENTED = {"hidden_act": "silu", "partial_rotary_factor": 1, "rope_interleaved": False, "is_causal": True}


def _llama_3_scaling(frequencies: Doubles, rope: Settings) -> Doubles:
    """Slow waves are stretched by the whole factor, fast ones not at all, and those in between in part."""
    slow, fast = rope.positive("low_freq_factor"), rope.positive("high_freq_factor")
    turns = rope.count("original_max_position_embeddings") * frequencies / (2 * math.pi)
    if fast < slow:
        raise rope.damaged("high_freq_factor", "at least low_freq_factor")
    kept = np.clip((turns - slow) / (fast - slow), 0, 1) if fast > slow else 1.0 * (turns >= slow)
    scaled: Doubles = frequencies * (kept + (1 - kept) / rope.positive("factor"))
    return scaled


def _frequencies(config: Settings, head_size: int) -> Doubles:
    rope = config.section("rope_scaling" if config.values.get("rope_scaling") else "rope_parameters")
    rope.require({"partial_rotary_factor": 1})
    for key, value in rope.values.items():
        if isinstance(value, dict):
            raise unsupported(rope.origin, f"{key} has settings of its own")
    frequencies = rotary_frequencies(rope.positive("rope_theta", config.positive("rope_theta", 10000)), head_size)
    # The dynamic kind only begins to stretch beyond the model's context.
    kinds = "default", "dynamic", "linear", "llama3"
    kind = rope.one_of("rope_type" if "rope_type" in rope else "type", kinds, "default")
    if kind == "llama3":
        return _llama_3_scaling(frequencies, rope)
    return frequencies / rope.positive("factor") if kind == "linear" else frequencies


def check_heads(origin: object, heads: int, kv_heads: int, head_size: int) -> None:
    if heads % kv_heads:
        raise ValueError(f"{origin}: its {heads} heads cannot share {kv_heads} heads of keys and values")
    if head_size % 2 or not 0 < head_size < 1 << 16:
        raise ValueError(f"{origin}: the rotary embedding cannot have heads of size {head_size}")


@dataclass(frozen=True)
class LlamaConfig:
    vocabulary: int
    width: int
    inner_width: int
    blocks: int
    heads: int
    kv_heads: int
    head_size: int
    context: int  # the most tokens in a sequence
    eps: float
    frequencies: Doubles  # of the rotary embedding, in radians a token
    is_tied: bool  # whether the embedding table is also the output layer
    has_qkv_bias: bool = False
    has_output_bias: bool = False
    has_mlp_bias: bool = False
    has_head_norms: bool = False
    window: int | None = None  # how many tokens a query sees, its own included
    is_interleaved: bool = False  # whether the rotary embedding pairs neighbours, and not the halves of a head

    @classmethod
    def read(cls, given: Settings) -> "LlamaConfig":
        kind = given.one_of("model_type", _DEFAULTS)
        config = Settings({**_DEFAULTS[kind], **given.values}, given.origin)
        config.require(_IMPLEMENTED)
        width, blocks = config.count("hidden_size"), config.count("num_hidden_layers")
        heads = config.count("num_attention_heads")
        kv_heads, head_size = config.count("num_key_value_heads", heads), config.count("head_dim", width // heads)
        check_heads(config.origin, heads, kv_heads, head_size)
        if any(layer != "full_attention" for layer in config.get("layer_types", list, [])):
            raise unsupported(config.origin, "layer_types has other layers than full_attention")
        if config.get("max_window_layers", int, 28) < blocks:
            config.require({"use_sliding_window": False})
        has_attention_bias = kind in ("llama", "qwen3") and config.get("attention_bias", bool, False)
        return cls(
            vocabulary=config.count("vocab_size"),
            width=width,
            inner_width=config.count("intermediate_size"),
            blocks=blocks,
            heads=heads,
            kv_heads=kv_heads,
            head_size=head_size,
            context=config.count("max_position_embeddings", 2048),
            eps=config.positive("rms_norm_eps", 1e-6),
            frequencies=_frequencies(config, head_size),
            is_tied=config.get("tie_word_embeddings", bool, False),
            has_qkv_bias=has_attention_bias or kind == "qwen2",
            has_output_bias=has_attention_bias,
            has_mlp_bias=kind == "llama" and config.get("mlp_bias", bool, False),
            has_head_norms=kind == "qwen3",
            window=config.count("sliding_window", None) if kind == "mistral" else None,
        )
