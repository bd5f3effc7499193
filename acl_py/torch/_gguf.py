"""A GGUF file as the parts of a model of transformers."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import acl_py
from acl_py.gguf._architectures import FREQUENCY_FACTORS, checkpoint_name, row_order
from acl_py.gguf._container import read_model
from acl_py.gguf._tensors import check_types, convert
from acl_py.torch import _progress
from acl_py.torch._gguf_settings import checked_architecture, head_size_of, rope_of
from acl_py.torch._install import Parts


def _rotary_buffers(body: Any, factors: Any) -> dict[str, Tensor]:
    """A file has none, and a model on the meta device has lost its own."""
    with torch.device("cpu"):
        buffers: dict[str, Tensor] = dict(type(body.rotary_emb)(body.config).named_buffers())
    rope, configured = rope_of(body.config), buffers["inv_freq"].numpy()
    if factors is None:
        if rope["rope_type"] == "llama3":
            raise ValueError(f"it lacks {FREQUENCY_FACTORS}, but the model's config has the rope_type 'llama3'")
        return buffers
    divisors, pairs = convert(factors), len(configured)
    if not isinstance(divisors, np.ndarray) or divisors.shape != (pairs,) or not (divisors > 0).all():
        raise ValueError(f"tensor {factors.name}: it does not hold {pairs} positive numbers")
    frequencies = (float(rope["rope_theta"]) ** (np.arange(pairs) / -pairs) / divisors).astype(np.float32)
    if not np.allclose(frequencies, configured, rtol=1e-3, atol=0):
        if rope["rope_type"] != "default":
            raise ValueError(f"tensor {factors.name}: it disagrees with the config's {rope['rope_type']} scaling")
        warnings.warn(
            f"the model's config does not scale positions, but the file's {factors.name} does. It is applied, "
            "but save_pretrained cannot keep it: take the config from the model that the file was made of",
            stacklevel=5,
        )
    return {name: torch.from_numpy(frequencies.copy()) for name in buffers}


def read(path: Path, model: Any) -> Parts:
    settings, stored = read_model(path)
    architecture = checked_architecture(settings, getattr(model, "config", None))
    tensors = {tensor.name: tensor for tensor in stored}
    if not hasattr(model, "lm_head"):
        tensors.pop("output.weight", None)
    check_types(tensors.values())
    body, dtype = model.base_model, model.dtype
    prefix = "" if body is model else f"{model.base_model_prefix}."
    rotary = _rotary_buffers(body, tensors.pop(FREQUENCY_FACTORS, None))
    parts: dict[str, acl_py.Linear | Tensor] = {f"{prefix}rotary_emb.{name}": each for name, each in rotary.items()}
    with _progress.shown("loading", tensors) as names:
        for name in names:
            part = convert(tensors[name], row_order(architecture, tensors[name], head_size_of(model.config)))
            if isinstance(part, acl_py.Linear):
                parts[checkpoint_name(name, prefix).removesuffix(".weight")] = part
            else:
                tensor = torch.from_numpy(part)
                parts[checkpoint_name(name, prefix)] = tensor.to(dtype) if tensor.is_floating_point() else tensor
    # The config tells of a tie more surely than the modules, which accelerate's init_empty_weights leaves untied.
    if hasattr(model, "lm_head") and model.config.tie_word_embeddings and "output.weight" not in tensors:
        for ending in "", ".weight":
            if (table := parts.get(f"{prefix}embed_tokens{ending}")) is not None:
                parts[f"lm_head{ending}"] = table
    return parts
