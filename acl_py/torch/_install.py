"""Puts loaded layers and tensors into a model: all of them, or none."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from acl_py.torch import _attention_switch, _convolutions, _survey
from acl_py.torch._handles import Layer
from acl_py.torch._holder import Holder, check_shape, weight_shape
from acl_py.torch._modules import Embedding, Linear
from acl_py.torch._replace import replace

# A layer under the name of its module, a tensor under its own. One object may have several names.
Parts: TypeAlias = Mapping[str, Layer | Tensor]

_ORIGINAL_FREQUENCIES = "original_inv_freq"


def _is_embedding(module: nn.Module) -> bool:
    return isinstance(module, Embedding) or _survey.is_plain_embedding(module)


def _is_replaceable(module: nn.Module) -> bool:
    is_in_float = _survey.is_float_layer(module) or _convolutions.is_float_conv(module)
    return is_in_float or isinstance(module, Holder) or _is_embedding(module)


def module_for(layer: Any, name: str, modules: Mapping[str, Any]) -> Any:
    """The module around `layer`, with the float type of the one that has this name now."""
    original, parent = modules[name], modules[name.rpartition(".")[0]]
    module = _convolutions.module_for(layer, original, parent) if _convolutions.is_conv(original) else Linear(layer)
    return module.to(original.weight.dtype)


def _source_of(module: Any) -> object:
    """What tied modules have in common."""
    return module.table if isinstance(module, Embedding) else module if isinstance(module, Holder) else module.weight


def _layers_by_name(modules: dict[str, Any], parts: Parts) -> dict[str, Layer]:
    """The given layers, checked, and the same again for the modules tied to them that were given nothing."""
    layers = {name: part for name, part in parts.items() if isinstance(part, Layer)}
    candidates = {
        name: module
        for name, module in modules.items()
        if name and _is_replaceable(module)
        if not isinstance(modules[name.rpartition(".")[0]], Embedding)  # its own table is replaced along with it
    }
    for name, layer in layers.items():
        if name not in candidates:
            raise ValueError(f"it holds {name}.weight, but the model has no layer or embedding {name}")
        try:
            if _convolutions.is_conv(candidates[name]):
                _convolutions.check_layer(layer, candidates[name])
            else:
                check_shape(layer, tuple(_survey.weight_of(candidates[name]).shape))
        except ValueError as error:
            raise ValueError(f"{name}.weight does not fit: {error}") from None
    tied = {_source_of(candidates[name]): layer for name, layer in layers.items()}
    for name, module in candidates.items():
        if name not in layers and f"{name}.weight" not in parts and _source_of(module) in tied:
            layers[name] = tied[_source_of(module)]
    return layers


def _with_bias(name: str, layer: Layer, module: Any, bias: object) -> Layer:
    if bias is not None:
        shape = weight_shape(layer)[:1]
        if not isinstance(bias, Tensor) or bias.shape != shape:
            raise ValueError(f"{name}.bias does not have shape {shape}")
        layer = layer._with_bias(bias)
    if layer._bias is None and module.bias is not None:
        raise ValueError(f"it lacks {name}.bias")
    if layer._bias is not None and module.bias is None:
        raise ValueError(f"it holds {name}.bias, which the model lacks")
    return layer


def _new_modules(modules: dict[str, Any], layers: dict[str, Layer], unused: dict[str, Any]) -> dict[str, Any]:
    made: dict[Any, Any] = {}
    tables: dict[Layer, Linear] = {}
    for name in sorted(layers, key=lambda name: _is_embedding(modules[name])):
        module, layer, bias = modules[name], layers[name], unused.pop(f"{name}.bias", None)
        if module in made:
            continue
        if not _is_embedding(module):
            made[module] = tables[layer] = module_for(_with_bias(name, layer, module, bias), name, modules)
        elif layer in tables:
            made[module] = Embedding(module, tables[layer], owns_table=False)
        else:
            tables[layer] = module_for(layer, name, modules)
            made[module] = Embedding(module, tables[layer], owns_table=True)
    return {name: made[modules[name]] for name in layers}


def _slots(modules: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[str, nn.Module, str, Tensor]]:
    """The name, owner, attribute and present value of each tensor that the model will have."""
    kept = dict(modules)
    for name, module in new.items():
        for inner in _survey.modules_of(modules[name]):
            del kept[f"{name}.{inner}".rstrip(".")]
        kept.update(module.named_modules(prefix=name))
    for name, module in kept.items():
        for attribute, tensor in _survey.own_tensors(module).items():
            yield f"{name}.{attribute}".lstrip("."), module, attribute, tensor


def _rotary_changes(modules: dict[str, Any], unused: dict[str, Any]) -> list[tuple[nn.Module, str, Tensor]]:
    """transformers 4 keeps a rotary embedding's original frequencies in a plain attribute, and 5 in a buffer.

    So a file may hold them or not, whichever version reads it. On the meta device they are worked out again.
    """
    changes = []
    for name, module in modules.items():
        present, key = getattr(module, _ORIGINAL_FREQUENCIES, None), f"{name}.{_ORIGINAL_FREQUENCIES}"
        if not isinstance(present, Tensor):
            continue
        if key not in unused and present.is_meta and hasattr(module, "config"):
            with torch.device("cpu"):
                unused[key] = getattr(type(module)(module.config), _ORIGINAL_FREQUENCIES)
        if key in unused and _ORIGINAL_FREQUENCIES in vars(module):
            changes.append((module, _ORIGINAL_FREQUENCIES, unused.pop(key)))
    return changes


def _new_tensors(
    modules: dict[str, Any], new: dict[str, Any], unused: dict[str, Any]
) -> list[tuple[nn.Module, str, Tensor]]:
    slots = list(_slots(modules, new))
    tied = {old: unused[name] for name, _, _, old in slots if name in unused}
    parameters: dict[Tensor, Tensor] = {}
    changes = []
    for name, owner, attribute, old in slots:
        given = unused.pop(name, tied.get(old))
        # The model works out the buffers that a state_dict leaves out, unless it is on the meta device.
        is_left_out = isinstance(owner, Holder) or attribute in owner._non_persistent_buffers_set
        is_derived = is_left_out and not old.is_meta
        if is_derived and (given is None or given.shape != old.shape):
            continue
        if given is None:
            raise ValueError(f"it lacks {name}")
        if given.shape != old.shape:
            raise ValueError(f"{name} has shape {tuple(given.shape)}, but the model's has {tuple(old.shape)}")
        if given.is_floating_point() != old.is_floating_point():
            raise ValueError(f"{name} has dtype {given.dtype}, but the model's has {old.dtype}")
        if isinstance(old, nn.Parameter):
            given = parameters.setdefault(given, nn.Parameter(given, old.requires_grad))
        changes.append((owner, attribute, given))
    return changes


def install_layers(model: nn.Module, layers: Mapping[str, Layer], biases: Mapping[str, Tensor | None]) -> None:
    """Into a model that has all its other tensors already."""
    modules = _survey.modules_of(model)
    replace(model, _new_modules(modules, _layers_by_name(modules, layers), dict(biases)), {})


def install(model: nn.Module, parts: Parts) -> None:
    """Tensors keep their types. A ValueError, which calls the source of `parts` "it", leaves the model as it was."""
    modules = _survey.modules_of(model)
    unused = {name: part for name, part in parts.items() if isinstance(part, Tensor)}
    new = _new_modules(modules, _layers_by_name(modules, parts), unused)
    for name, module in modules.items():
        if isinstance(module, Holder | Embedding) and name not in new and name.rpartition(".")[0] not in new:
            raise ValueError(f"it lacks a quantized {name}.weight")
    changes = _rotary_changes(modules, unused)
    changes += _new_tensors(modules, new, unused)
    users_of_attention = _attention_switch.take_markers(model, unused)
    if unused:
        raise ValueError(f"it holds {next(iter(unused))}, which the model lacks")
    replace(model, new, {})
    for owner, attribute, tensor in changes:
        setattr(owner, attribute, tensor)
    _attention_switch.switch(model, users_of_attention)
    model.eval()
