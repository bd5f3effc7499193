"""A quantized model as a safetensors file.

Its tensors are those of `state_dict` and the buffers that are left out of that. Its metadata has `acl_py_format`,
`acl_py_layers`, a JSON list of the quantized modules, and `acl_py_aliases`, which maps each further name of a module
or tensor to the one under which it is stored.
"""

import json
import os
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

import acl_py
from acl_py import _stored
from acl_py.torch import _progress, _survey
from acl_py.torch._install import Parts
from acl_py.torch._modules import LAYER_PREFIX, Embedding, Linear


def _parts_of(model: nn.Module) -> Parts:
    layers: dict[str, acl_py.Linear] = {}
    look_ups: dict[str, acl_py.Linear] = {}
    for name, module in _survey.modules_of(model).items():
        if isinstance(module, Embedding):
            look_ups[name] = module.table.layer
        elif isinstance(module, Linear) and name.rpartition(".")[0] not in look_ups:
            layers[name] = module.layer
    return {**layers, **look_ups, **_survey.tensors_of(model)}


def write(model: nn.Module, path: Path) -> None:
    parts = _parts_of(model)
    tensors: dict[str, Tensor] = {}
    first_names: dict[object, str] = {}
    layers, aliases = [], {}
    with _progress.shown("saving", parts) as names:
        for name in names:
            part = parts[name]
            if first_names.setdefault(part, name) != name:
                aliases[name] = first_names[part]
            elif isinstance(part, acl_py.Linear):
                layers.append(name)
                for field, array in part.to_arrays().items():
                    tensors[f"{name}.{LAYER_PREFIX}{field}"] = torch.from_numpy(array)
            elif part.is_meta:
                raise ValueError(f"{name} is on the meta device, so it has no values to save")
            else:
                # The library refuses views and tensors that share memory.
                is_view = part.untyped_storage().nbytes() != part.nbytes or not part.is_contiguous()
                is_shared = first_names.setdefault(part.data_ptr(), name) != name
                tensors[name] = part.clone(memory_format=torch.contiguous_format) if is_view or is_shared else part
        contents = {"format": _stored.FORMAT, "layers": layers, "aliases": aliases}
        metadata = {f"acl_py_{key}": json.dumps(value) for key, value in contents.items()}
        try:
            safetensors.torch.save_file(tensors, path, {"format": "pt", **metadata})
        except safetensors.SafetensorError as error:
            raise OSError(f"cannot write {path.name}: {error}") from error


def _cause(path: Path, error: Exception) -> str:
    """The library does not say which tensor is cut."""
    with path.open("rb") as file:
        size, start = os.fstat(file.fileno()).st_size, 8 + int.from_bytes(file.read(8), "little")
        if size < start and file.read(1) in (b"{", b""):
            return "it is cut short, before its first tensor"
        try:
            header = json.loads(file.read(min(start - 8, 10**8)))
            ends = [(start + entry["data_offsets"][1], name) for name, entry in header.items() if "dtype" in entry]
            return f"it is cut short, in {min(end for end in ends if end[0] > size)[1]}"
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
            return f"it is not a sound safetensors file ({error})"


def _entry(metadata: dict[str, str], key: str) -> Any:
    try:
        return json.loads(metadata[f"acl_py_{key}"])
    except (KeyError, RecursionError, ValueError):
        raise ValueError(f"its metadata is damaged, in acl_py_{key}") from None


def _contents(metadata: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    if "acl_py_format" not in metadata:
        raise ValueError("it was not written by acl_py.torch.save; for float weights, load them and call quantize_")
    _stored.check_format("model", _entry(metadata, "format"))
    layers, aliases = _entry(metadata, "layers"), _entry(metadata, "aliases")
    is_sound = isinstance(layers, list) and isinstance(aliases, dict)
    if not is_sound or not all(isinstance(name, str) for name in [*layers, *aliases.values()]):
        raise ValueError("its metadata is damaged")
    return layers, aliases


def _read_parts(file: Any) -> Parts:
    layers, aliases = _contents(file.metadata() or {})
    fields: dict[str, dict[str, str]] = {name: {} for name in layers}
    parts: dict[str, acl_py.Linear | Tensor] = {}
    for key in file.offset_keys():
        name, _, field = key.rpartition(f".{LAYER_PREFIX}")
        if name in fields:
            fields[name][field] = key
        else:
            parts[key] = file.get_tensor(key).clone()  # the model must outlive the file
    with _progress.shown("loading", fields) as names:
        for name in names:
            try:
                arrays = {field: file.get_tensor(key) for field, key in fields[name].items()}
                parts[name] = acl_py.Linear.from_arrays(arrays)
            except (TypeError, ValueError) as error:
                raise ValueError(f"{name}.{LAYER_PREFIX}*: {error}") from error
    for alias, name in aliases.items():
        if name not in parts:
            raise ValueError(f"it lacks {name}")
        parts[alias] = parts[name]
    return parts


def read(path: Path) -> Parts:
    try:
        with torch.device("cpu"), safetensors.safe_open(path, "pt") as file:
            return _read_parts(file)
    except safetensors.SafetensorError as error:
        raise ValueError(_cause(path, error)) from error
