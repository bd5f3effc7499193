"""`quantize_`."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import nn

import acl_py
from acl_py.functions._linear._layer import checked_bits
from acl_py.torch import _progress, _sample, _survey
from acl_py.torch._modules import Embedding, Linear
from acl_py.torch._report import Report, Row

_ROTATE = 64


def _skipped(modules: dict[str, Any], skip: str | Iterable[str]) -> set[nn.Module]:
    found: set[nn.Module] = set()
    for pattern in [skip] if isinstance(skip, str) else skip:
        if not isinstance(pattern, str):
            raise TypeError(f"skip must hold the names of modules, not {type(pattern).__name__}")
        matches = {module for name, module in modules.items() if fnmatchcase(f".{name}.", f"*.{pattern}.*")}
        if not matches:
            raise ValueError(f"skip holds {pattern!r}, which matches no name in model.named_modules()")
        found |= matches
    return found


def _output_layer(model: Any, layers: list[nn.Module]) -> object:
    return model.get_output_embeddings() if hasattr(model, "get_output_embeddings") else next(reversed(layers), None)


def _quantized(name: str, module: Any, inputs: _sample.Inputs, bits: int) -> tuple[Linear, Row]:
    weight = _survey.weight_of(module)
    try:
        real, columns = weight.float(), inputs.float_columns()
        layer = acl_py.Linear(real, module.bias, rotate=_ROTATE, float_columns=columns, bits=bits)
    except (TypeError, ValueError) as error:
        raise ValueError(f"cannot quantize {name}: {error}") from error
    quantized = Linear(layer).to(weight.dtype)
    row = Row(name, tuple(weight.shape), bits, tuple(columns), layer.nbytes, None, "")
    return quantized, row._replace(error=inputs.error(real, module.bias, quantized))


def _left_in_float(name: str, module: Any, reason: str) -> Row:
    if nn.parameter.is_lazy(module.weight):
        return Row(name, (module.out_features, 0), None, (), 0, None, reason)
    return Row(name, tuple(_survey.weight_of(module).shape), None, (), module.weight.nbytes, None, reason)


def _look_ups(modules: dict[str, Any], made: dict[Any, Linear], skipped: set[nn.Module]) -> dict[nn.Module, Embedding]:
    """Replacements for the embeddings that share a weight with a replaced layer."""
    tables = {module.weight: table for module, table in made.items() if isinstance(module, nn.Linear)}
    return {
        module: Embedding(module, tables[module.weight], owns_table=False)
        for module in modules.values()
        if _survey.is_plain_embedding(module) and module not in skipped and module.weight in tables
    }


def quantize_(model: nn.Module, sample: Any = None, *, bits: int = 8, skip: str | Iterable[str] = ()) -> Report:
    """Replace each `nn.Linear` and `Conv1D` of `model` with a quantized layer, and return a report to print.

    `sample`, a tensor or a dict of keyword arguments, is run through the model once. It picks the inputs that each
    layer keeps in float32, and measures its error. `skip` holds names or patterns of modules to leave as they are.
    After an error the model is as it was.
    """
    _survey.check_model(model)
    bits = checked_bits(bits)
    if _survey.is_float_layer(model):
        raise TypeError("model is a single layer, which cannot be replaced in place: put it in an nn.Sequential")
    modules = _survey.modules_of(model)
    skipped = _skipped(modules, skip)
    layers = {name: module for name, module in model.named_modules() if _survey.is_float_layer(module)}
    reasons = {
        name: "skipped" if module in skipped else _survey.obstacle(module, modules[name.rpartition(".")[0]])
        for name, module in layers.items()
    }
    chosen = {name: module for name, module in layers.items() if not reasons[name]}
    for name, module in chosen.items():
        if not module.weight.is_cpu:
            raise RuntimeError(
                f"acl_py.torch runs only on the CPU, but the weight of {name} is on {module.weight.device}"
            )

    output_layer = _output_layer(model, list(layers.values()))
    rows = {name: _left_in_float(name, layers[name], reason) for name, reason in reasons.items() if reason}
    made: dict[Any, Linear] = {}
    with torch.no_grad(), _progress.shown("quantizing", chosen) as names:
        inputs = _sample.watch(model, chosen.values(), sample)
        for name in names:
            module = chosen[name]
            made[module], rows[name] = _quantized(
                name, module, inputs.pop(module), 8 if module is output_layer else bits
            )
    replacements = {**made, **_look_ups(modules, made, skipped)}
    _survey.replace(model, {name: replacements[module] for name, module in modules.items() if module in replacements})
    return Report(rows[name] for name in layers)
