"""A quantized model as a safetensors file.

Its tensors are those of `state_dict` and the buffers that are left out of that. Its metadata has `acl_py_format`,
`acl_py_layers`, a JSON list of the quantized modules, and `acl_py_aliases`, which maps each further name of a module
or tensor to the one under which it is stored.
"""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor, nn

from acl_py import _stored
from acl_py.torch import _attention_switch, _progress, _survey
from acl_py.torch._handles import Layer, layer_from_arrays
from acl_py.torch._holder import LAYER_PREFIX, Holder
from acl_py.torch._install import Parts
from acl_py.torch._modules import Embedding
from acl_py.torch._writer import write_in_turn


def parts_of(model: nn.Module) -> Parts:
    layers: dict[str, Layer] = {}
    look_ups: dict[str, Layer] = {}
    for name, module in _survey.modules_of(model).items():
        if isinstance(module, Embedding):
            look_ups[name] = module.table.layer
        elif isinstance(module, Holder) and name.rpartition(".")[0] not in look_ups:
            layers[name] = module._layer
    users = _attention_switch.users_of_attention(model)
    markers = {_attention_switch.marker_of(name): torch.empty(0, device="cpu") for name in users}
    return {**layers, **look_ups, **_survey.tensors_of(model), **markers}


def _tensors(parts: Parts, names: Iterable[str]) -> Iterator[tuple[str, Tensor]]:
    for name in names:
        part = parts[name]
        if isinstance(part, Layer):
            for field, array in part.to_arrays().items():
                yield f"{name}.{LAYER_PREFIX}{field}", torch.from_numpy(array)
        elif part.is_meta:
            raise ValueError(f"{name} is on the meta device, so it has no values to save")
        else:
            yield name, part


def write(model: nn.Module, path: Path) -> None:
    parts = parts_of(model)
    first_names: dict[object, str] = {}
    for name, part in parts.items():
        first_names.setdefault(part, name)
    contents = {
        "format": _stored.FORMAT,
        "layers": [name for part, name in first_names.items() if isinstance(part, Layer)],
        "aliases": {name: first_names[part] for name, part in parts.items() if first_names[part] != name},
    }
    metadata = {"format": "pt"} | {f"acl_py_{key}": json.dumps(value) for key, value in contents.items()}

    def tensors() -> Iterator[tuple[str, Tensor]]:
        with _progress.shown("saving", first_names.values()) as names:
            yield from _tensors(parts, names)

    write_in_turn(path, tensors, metadata)


def _cause(path: Path, error: Exception) -> str:
    """The library does not say which tensor is cut."""
    with path.open("rb") as file:
        size, start = os.fstat(file.fileno()).st_size, 8 + int.from_bytes(file.read(8), "little")
        if size < start and file.read(1) in (b"{", b""):
            return "it is cut short, before its first tensor"
        try:
            header = json.loads(file.read(min(start - 8, 10**8)))
            filled = {name: entry for name, entry in header.items() if "dtype" in entry and 0 not in entry["shape"]}
            ends = [(start + entry["data_offsets"][1], name) for name, entry in filled.items()]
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


def read_layer(name: str, files: Mapping[str, Any]) -> Layer:
    """`files` has the open file that holds each of the layer's arrays, by the array's whole name."""
    start = f"{name}.{LAYER_PREFIX}"
    try:
        return layer_from_arrays({key.removeprefix(start): file.get_tensor(key) for key, file in files.items()})
    except (TypeError, ValueError) as error:
        raise ValueError(f"{start}*: {error}") from error


def layer_name(key: str) -> str:
    """The module that a tensor would belong to if it were one of a layer's arrays."""
    return key.rpartition(f".{LAYER_PREFIX}")[0]


def stored_layers(keys: Iterable[str]) -> list[str]:
    """The quantized modules in a file that has no metadata of ours: one that was written from a state_dict."""
    return [layer_name(key) for key in keys if key.endswith(f".{LAYER_PREFIX}format")]


def _read_parts(file: Any, layers: list[str], aliases: dict[str, str]) -> dict[str, Layer | Tensor]:
    fields: dict[str, dict[str, Any]] = {name: {} for name in layers}
    parts: dict[str, Layer | Tensor] = {}
    for key in file.offset_keys():
        if layer_name(key) in fields:
            fields[layer_name(key)][key] = file
        else:
            parts[key] = file.get_tensor(key).clone()  # the model must outlive the file
    with _progress.shown("loading", fields) as names:
        for name in names:
            parts[name] = read_layer(name, fields[name])
    for alias, name in aliases.items():
        if name not in parts:
            raise ValueError(f"it lacks {name}")
        parts[alias] = parts[name]
    return parts


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Any]:
    try:
        with torch.device("cpu"), safetensors.safe_open(path, "pt") as file:
            yield file
    except safetensors.SafetensorError as error:
        raise ValueError(_cause(path, error)) from error


def read(path: Path) -> Parts:
    """A file that `save` wrote."""
    with opened(path) as file:
        return _read_parts(file, *_contents(file.metadata() or {}))


def read_state_dict(path: Path) -> Parts:
    """A file that another library wrote from a state_dict."""
    with opened(path) as file:
        layers = stored_layers(file.keys())
        parts = _read_parts(file, layers, {})
    for name in layers:
        parts.pop(f"{name}.weight", None)  # the stand-in
    return parts
