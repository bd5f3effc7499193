"""Finds our layers in the files that `from_pretrained` is about to load, and the modules that they are for."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn.utils import parametrize
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightRenaming, rename_source_key

from acl_py.torch import _progress, _safetensors, _survey
from acl_py.torch._handles import Layer
from acl_py.torch._holder import LAYER_PREFIX, is_stand_in

_OWN_TABLE = ".table"  # the child under which an embedding stores a layer of its own


class Stored(NamedTuple):
    """By the names of the model's modules."""

    layers: dict[str, Layer]
    dtypes: dict[str, torch.dtype]


class _Names:
    """A file may have the names of the original checkpoint, and those of a model with or without a head."""

    def __init__(self, model: Any) -> None:
        self._prefix, self._tensors = model.base_model_prefix, model.state_dict()
        # A weight that is computed, as by weight_norm, is not in the state_dict under that name.
        computed = [(name, each) for name, each in model.named_modules() if parametrize.is_parametrized(each, "weight")]
        self._tensors.update({f"{name}.weight": module.weight for name, module in computed})
        self._renamings = [each for each in get_model_conversion_mapping(model) if isinstance(each, WeightRenaming)]

    def module_of(self, stored: str) -> str | None:
        """The model's module whose weight the file would hold as `stored`.weight."""
        for renamings in self._renamings, []:
            key, _ = rename_source_key(f"{stored}.weight", renamings, [], self._prefix, self._tensors)
            if key in self._tensors:
                return str(key).removesuffix(".weight")
        return None


def _tied_groups(model: Any) -> list[set[str]]:
    groups: dict[str, set[str]] = {}
    for target, source in model.all_tied_weights_keys.items():
        if source.endswith(".weight"):
            groups.setdefault(source, {source.removesuffix(".weight")}).add(target.removesuffix(".weight"))
    return list(groups.values())


def _add_tied(model: Any, layers: dict[str, Layer], in_float: set[str], stand_ins: set[str]) -> None:
    """A module that uses another's layer has stored nothing, or only a stand-in."""
    for group in _tied_groups(model):
        tables = [layers[name] for name in sorted(group) if name in layers]
        for name in group - layers.keys() if tables else ():
            is_quantized = name in stand_ins or not group & in_float
            module = model.get_submodule(name)
            if is_quantized and (_survey.is_plain_embedding(module) or isinstance(module, nn.Linear)):
                layers[name] = tables[0]


def _lost_output_layer(model: Any, name: str, unclaimed: Iterable[str], files: dict[str, Any]) -> str | None:
    """A model without the head of the one that was saved still needs that head, if its embedding was tied to it."""
    module = model.get_submodule(name)
    if not _survey.is_plain_embedding(module):
        return None
    keys, shape = [f"{stored}.{LAYER_PREFIX}weight" for stored in unclaimed], list(module.weight.shape)
    fitting = [key for key in keys if key in files and files[key].get_slice(key).get_shape() == shape]
    return _safetensors.layer_name(fitting[0]) if len(fitting) == 1 else None


def _read(model: Any, files: dict[str, Any]) -> Stored:
    """`files` has the open file that holds each tensor."""
    arrays: dict[str, dict[str, Any]] = {name: {} for name in _safetensors.stored_layers(files)}
    if not arrays:
        return Stored({}, {})
    names, in_float, stand_ins = _Names(model), set(), {}
    for key, file in files.items():
        if _safetensors.layer_name(key) in arrays:
            arrays[_safetensors.layer_name(key)][key] = file
        elif key.endswith(".weight") and (name := names.module_of(key.removesuffix(".weight"))):
            if is_stand_in(file.get_slice(key).get_shape()):
                stand_ins[name] = file.get_tensor(key).dtype
            else:
                in_float.add(name)
    owners = {stored: names.module_of(stored) or names.module_of(stored.removesuffix(_OWN_TABLE)) for stored in arrays}
    sources = {name: stored for stored, name in owners.items() if name}
    unclaimed = [stored for stored, name in owners.items() if not name]
    for name in stand_ins.keys() - sources.keys():
        if stored := _lost_output_layer(model, name, unclaimed, files):
            sources[name] = stored
    with _progress.shown("loading", set(sources.values())) as in_turn:
        read = {stored: _safetensors.read_layer(stored, arrays[stored]) for stored in in_turn}
    layers = {name: read[stored] for name, stored in sources.items()}
    _add_tied(model, layers, in_float, set(stand_ins))
    for name in sorted(stand_ins.keys() - layers.keys()):
        if not is_stand_in(model.get_submodule(name).weight.shape):
            raise ValueError(f"the checkpoint lacks the quantized layer of {name}")
    return Stored(layers, stand_ins)


def read(model: Any, paths: Iterable[str]) -> Stored:
    with contextlib.ExitStack() as stack:
        ours = [Path(path) for path in paths if Path(path).suffix == ".safetensors"]
        shards = [stack.enter_context(_safetensors.opened(path)) for path in ours]
        return _read(model, {key: shard for shard in shards for key in shard.offset_keys()})
