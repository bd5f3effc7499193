"""`quantize_`."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

import acl_py
from acl_py.torch import _attention_switch, _convolutions, _progress, _sample, _survey
from acl_py.torch._choice import Choice, checked_options
from acl_py.torch._handles import Layer
from acl_py.torch._holder import Holder
from acl_py.torch._install import module_for
from acl_py.torch._modules import Embedding
from acl_py.torch._replace import replace
from acl_py.torch._report import Report, Row
from acl_py.torch._tracing import has_hooks

_ROTATE = 64


def quantized_layer(name: str, module: Any, weight: Tensor, bits: int, columns: Sequence[int] = ()) -> Layer:
    """`weight` is for `module`, which need not hold it yet. A bias that it does not hold yet is left out."""
    bias = getattr(module, "bias", None)
    bias = None if bias is None or bias.is_meta else bias
    try:
        if _convolutions.is_float_conv(module):
            return _convolutions.quantized(module, weight, bias, _ROTATE, columns)
        return acl_py.Linear(_survey.as_rows(module, weight), bias, rotate=_ROTATE, float_columns=columns, bits=bits)
    except (TypeError, ValueError) as error:
        raise ValueError(f"cannot quantize {name}: {error}") from error


def _quantized(choice: Choice, name: str, inputs: _sample.Inputs | None) -> tuple[Holder, Row]:
    """`inputs` is None if there is no sample, and for all but linear layers and 1 x 1 convolutions."""
    module = choice.modules[name]
    bits = choice.bits_of(module)
    weight, bias = _survey.weight_of(module), getattr(module, "bias", None)
    columns = inputs.float_columns(name) if inputs else []
    quantized = module_for(quantized_layer(name, module, module.weight, bits, columns), name, choice.modules)
    error = inputs.error(weight.flatten(1), bias, quantized._layer) if inputs else None
    notes = ["the sample never calls it"] if inputs and error is None else []
    if has_hooks(module):
        notes.append("its hooks are lost")
    row = Row(name, tuple(weight.shape), bits, tuple(columns), quantized._layer.nbytes, error, "; ".join(notes))
    return quantized, row


def _left_in_float(name: str, module: Any, reason: str) -> Row:
    if nn.parameter.is_lazy(module.weight):
        return Row(name, (getattr(module, "out_features", None) or module.out_channels, 0), None, (), 0, None, reason)
    return Row(name, tuple(_survey.weight_of(module).shape), None, (), module.weight.nbytes, None, reason)


def _done_before(name: str, module: Holder) -> Row:
    layer = module._layer
    bits = layer._weights.bits if isinstance(layer, acl_py.Linear) else 8
    columns = tuple(layer._transform.float_columns.tolist())
    return Row(name, module._weight_shape(), bits, columns, layer.nbytes, None, "it was quantized already")


def _replacements(choice: Choice, made: dict[Any, Any]) -> dict[nn.Module, nn.Module]:
    """The new layers, and a look-up for each embedding whose weight one of them has taken."""
    tables = {old.weight: new for old, new in made.items() if isinstance(old, nn.Linear | nn.Embedding)}
    look_ups = {
        module: Embedding(module, tables[module.weight], owns_table=module in made)
        for module in choice.embeddings.values()
        if module.weight in tables
    }
    return {**made, **look_ups}


def quantize_(
    model: nn.Module,
    sample: Any = None,
    *,
    bits: int = 8,
    skip: str | Iterable[str] = (),
    include: str | Iterable[str] = (),
) -> Report:
    """Replace each `nn.Linear` and `Conv1D` of `model` with a quantized layer, and return a report to print.

    `sample` is a tensor, a tuple or dict of arguments, or a function that runs the model that it is given. It picks the
    inputs that each layer keeps in float32, and measures its error. `skip` holds names or patterns of modules to leave
    as they are. `include` names more kinds to replace, or is "all". After an error the model is as it was.
    """
    _survey.check_model(model)
    options = checked_options(bits, skip, include)
    if _survey.is_float_layer(model):
        raise TypeError("model is a single layer, which cannot be replaced in place: put it in an nn.Sequential")
    choice = Choice(model, options)
    chosen = choice.chosen
    for name, module in chosen.items():
        if not module.weight.is_cpu:
            raise RuntimeError(
                f"acl_py.torch runs only on the CPU, but the weight of {name} is on {module.weight.device}"
            )

    names = [name for name, _ in model.named_modules()]
    rows = {name: _done_before(name, each) for name, each in model.named_modules() if isinstance(each, Holder)}
    rows |= {name: _left_in_float(name, choice.modules[name], reason) for name, reason in choice.reasons.items()}
    made: dict[Any, Holder] = {}
    with torch.no_grad(), _progress.shown("quantizing", chosen) as in_turn:
        watched = [*choice.layers.values(), *filter(_convolutions.is_pointwise, choice.convs.values())]
        inputs = {} if sample is None else _sample.watch(model, watched, sample)
        for name in in_turn:
            module = chosen[name]
            made[module], rows[name] = _quantized(choice, name, inputs.pop(module, None))
    new = _replacements(choice, made)
    notes = [
        f"the hooks of {name} are lost"
        for name, module in choice.embeddings.items()
        if module in new and name not in rows and has_hooks(module)
    ]
    replace(model, {name: new[module] for name, module in choice.modules.items() if module in new}, options._asdict())
    if "attention" in options.include:
        notes += _attention_switch.switch_all(model)
    return Report._of(model, [rows[name] for name in names if name in rows], notes)
