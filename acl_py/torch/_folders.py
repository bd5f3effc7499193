"""A folder from transformers' `save_pretrained`, or from sentence-transformers, as the parts of a model."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from acl_py.torch import _safetensors
from acl_py.torch._handles import Layer
from acl_py.torch._install import Parts
from acl_py.torch._replace import QUANT_METHOD, pretrained_models


def _read_pretrained(folder: Path, model: Any) -> Parts:
    """transformers does the work, since it knows the shards, the renamed tensors and the buffers that files omit."""
    config = type(model.config).from_pretrained(folder)
    if getattr(config, "quantization_config", None) is None:  # The first release did not write this.
        config.quantization_config = {"quant_method": QUANT_METHOD}
    try:
        with torch.device("cpu"):
            loaded, found = type(model).from_pretrained(folder, config=config, output_loading_info=True)
    except RuntimeError as error:
        raise ValueError(error) from error
    if found["missing_keys"]:
        raise ValueError(f"it lacks {min(found['missing_keys'])}")
    parts = _safetensors.parts_of(loaded)
    # Its tensors may be views of the file, which the model must outlive.
    copies = {part: part.detach().clone() for part in set(parts.values()) if isinstance(part, Tensor)}
    return {name: copies[part] if isinstance(part, Tensor) else part for name, part in parts.items()}


def _read_module(folder: Path, module: nn.Module) -> Parts:
    for name, pretrained in pretrained_models(module).items():
        return {f"{name}.{key}".lstrip("."): part for key, part in _read_pretrained(folder, pretrained).items()}
    file = folder / "model.safetensors"
    return _safetensors.read_state_dict(file) if file.exists() else {}


def _read_pipeline(folder: Path, model: nn.Module) -> Parts:
    """sentence-transformers lists its modules, each of which has a folder."""
    try:
        listed = json.loads((folder / "modules.json").read_bytes())
        modules = [(entry["name"], folder / entry["path"], model.get_submodule(entry["name"])) for entry in listed]
    except (AttributeError, KeyError, RecursionError, TypeError) as error:
        raise ValueError(f"its modules.json does not describe the model: {error}") from error
    return {f"{name}.{key}": part for name, path, module in modules for key, part in _read_module(path, module).items()}


def read(folder: Path, model: nn.Module) -> Parts:
    is_pipeline = (folder / "modules.json").exists() and "" not in pretrained_models(model)
    parts = _read_pipeline(folder, model) if is_pipeline else _read_module(folder, model)
    if not any(isinstance(part, Layer) for part in parts.values()):
        raise ValueError("it holds no quantized layer; for float weights, load them and call quantize_")
    return parts
