"""A GGUF file of the Llama architecture, as the parts of a model of transformers."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import acl_py
from acl_py.gguf._container import read_model
from acl_py.gguf._tensors import check_type, convert
from acl_py.torch import _progress
from acl_py.torch._install import Parts

_MODEL_TYPES = ("llama", "mistral")
_FREQUENCY_FACTORS = "rope_freqs.weight"
_MODULES = {"token_embd": "embed_tokens", "output_norm": "norm"}
_MODULES_OF_A_BLOCK = {
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}


def _rope_base(config: Any) -> float:
    return float((getattr(config, "rope_parameters", None) or vars(config))["rope_theta"])


def _scaling(kind: object, factor: float | None) -> str:
    """Of positions. Llama 3's kind is a tensor instead, and the dynamic kind leaves the trained length alone."""
    is_plain = kind in ("none", "default", "llama3", "dynamic") or factor in (None, 0, 1)
    return "none" if is_plain else f"{kind} {factor:g}"


def _check_scaling(settings: dict[str, Any], config: Any) -> None:
    factor = settings.get("llama.rope.scaling.factor", settings.get("llama.rope.scale_linear"))
    stored = _scaling(settings.get("llama.rope.scaling.type", "linear"), factor)
    rope = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    if stored != (wanted := _scaling(rope.get("rope_type", rope.get("type")), rope.get("factor"))):
        raise ValueError(f"its llama.rope.scaling is {stored}, but the model's config has {wanted}")


def _check_settings(settings: dict[str, Any], config: Any) -> None:
    """Those that no tensor's shape would give away."""
    if (architecture := settings.get("general.architecture")) != "llama":
        raise ValueError(f"its architecture is {architecture!r}, and only 'llama' can be loaded into a model")
    if getattr(config, "model_type", None) not in _MODEL_TYPES:
        raise ValueError(f"it needs a model of transformers whose type is {' or '.join(_MODEL_TYPES)}")
    head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    wanted = {
        "llama.attention.head_count": config.num_attention_heads,
        "llama.attention.layer_norm_rms_epsilon": config.rms_norm_eps,
        "llama.rope.freq_base": _rope_base(config),
        "llama.rope.dimension_count": head_size,
    }
    for name, value in wanted.items():
        if not math.isclose(settings.get(name, value), value, rel_tol=1e-5):
            raise ValueError(f"its {name} is {settings[name]:g}, but the model's config has {value:g}")
    _check_scaling(settings, config)


def _module_name(stored: str, prefix: str) -> str:
    if found := re.fullmatch(r"blk\.(\d+)\.(.+)", stored):
        return f"{prefix}layers.{found[1]}.{_MODULES_OF_A_BLOCK.get(found[2], found[2])}"
    return "lm_head" if stored == "output" else prefix + _MODULES.get(stored, stored)


def _row_order(tensor: Any, head_size: int) -> NDArray[np.intp] | None:
    """In Q and K, llama.cpp pairs neighbouring rows for the rotation, and transformers the halves of a head."""
    if not re.fullmatch(r"blk\.\d+\.attn_[qk]\.\w+", tensor.name):
        return None
    rows = int(tensor.shape[-1])
    if rows % head_size:
        raise ValueError(f"tensor {tensor.name}: its {rows} rows are not whole heads of {head_size}")
    return np.arange(rows).reshape(-1, head_size // 2, 2).swapaxes(1, 2).ravel()


def _rotary_buffers(body: Any, factors: Any) -> dict[str, Tensor]:
    """A file has none, and a model on the meta device has lost its own."""
    with torch.device("cpu"):
        buffers: dict[str, Tensor] = dict(type(body.rotary_emb)(body.config).named_buffers())
    if factors is None:
        return buffers
    divisors, pairs = convert(factors), len(buffers["inv_freq"])
    if not isinstance(divisors, np.ndarray) or divisors.shape != (pairs,):
        raise ValueError(f"tensor {factors.name}: it does not have shape {(pairs,)}")
    frequencies = (_rope_base(body.config) ** (np.arange(pairs) / -pairs) / divisors).astype(np.float32)
    return {name: torch.from_numpy(frequencies.copy()) for name in buffers}


def read(path: Path, model: Any) -> Parts:
    settings, stored = read_model(path)
    _check_settings(settings, getattr(model, "config", None))
    tensors = {tensor.name: tensor for tensor in stored}
    if not hasattr(model, "lm_head"):
        tensors.pop("output.weight", None)
    for tensor in tensors.values():
        check_type(tensor)
    body, dtype = model.base_model, model.dtype
    prefix = "" if body is model else f"{model.base_model_prefix}."
    rotary = _rotary_buffers(body, tensors.pop(_FREQUENCY_FACTORS, None))
    parts: dict[str, acl_py.Linear | Tensor] = {f"{prefix}rotary_emb.{name}": each for name, each in rotary.items()}
    with _progress.shown("loading", tensors) as names:
        for name in names:
            module, _, attribute = name.rpartition(".")
            part = convert(tensors[name], _row_order(tensors[name], 2 * len(rotary["inv_freq"])))
            if isinstance(part, acl_py.Linear):
                parts[_module_name(module, prefix)] = part
            else:
                parts[f"{_module_name(module, prefix)}.{attribute}"] = torch.from_numpy(part).to(dtype)
    return parts
