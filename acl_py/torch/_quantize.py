"""`quantize_`."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

import acl_py
from acl_py.torch import _attention_switch, _progress, _sample, _survey
from acl_py.torch._choice import Choice, checked_options
from acl_py.torch._modules import Embedding, Linear
from acl_py.torch._replace import replace
from acl_py.torch._report import Report, Row

_ROTATE = 64


def quantized_layer(name: str, weight: Tensor, bias: object, bits: int, columns: Sequence[int] = ()) -> acl_py.Linear:
    try:
        return acl_py.Linear(weight, bias, rotate=_ROTATE, float_columns=columns, bits=bits)  # type: ignore[arg-type]
    except (TypeError, ValueError) as error:
        raise ValueError(f"cannot quantize {name}: {error}") from error


def _has_hooks(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks) or "forward" in vars(module)


def _quantized(name: str, module: Any, inputs: _sample.Inputs | None, bits: int) -> tuple[Linear, Row]:
    """`inputs` is None if there is no sample, and for an embedding."""
    weight, bias = _survey.weight_of(module), getattr(module, "bias", None)
    columns = inputs.float_columns(name) if inputs else []
    quantized = Linear(quantized_layer(name, weight, bias, bits, columns)).to(weight.dtype)
    error = inputs.error(weight, bias, quantized) if inputs else None
    notes = ["the sample never calls it"] if inputs and error is None else []
    if _has_hooks(module):
        notes.append("its hooks are lost")
    row = Row(name, tuple(weight.shape), bits, tuple(columns), quantized.layer.nbytes, error, "; ".join(notes))
    return quantized, row


def _left_in_float(name: str, module: Any, reason: str) -> Row:
    if nn.parameter.is_lazy(module.weight):
        return Row(name, (module.out_features, 0), None, (), 0, None, reason)
    return Row(name, tuple(_survey.weight_of(module).shape), None, (), module.weight.nbytes, None, reason)


def _done_before(name: str, module: Linear) -> Row:
    layer = module.layer
    shape, columns = (layer.out_features, layer.in_features), tuple(layer._transform.float_columns.tolist())
    return Row(name, shape, layer._weights.bits, columns, layer.nbytes, None, "it was quantized already")


def _replacements(choice: Choice, made: dict[Any, Linear]) -> dict[nn.Module, nn.Module]:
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
    chosen = choice.layers | choice.tables
    for name, module in chosen.items():
        if not module.weight.is_cpu:
            raise RuntimeError(
                f"acl_py.torch runs only on the CPU, but the weight of {name} is on {module.weight.device}"
            )

    names = [name for name, _ in model.named_modules()]
    rows = {name: _done_before(name, each) for name, each in model.named_modules() if isinstance(each, Linear)}
    rows |= {name: _left_in_float(name, choice.modules[name], reason) for name, reason in choice.reasons.items()}
    made: dict[Any, Linear] = {}
    with torch.no_grad(), _progress.shown("quantizing", chosen) as in_turn:
        inputs = {} if sample is None else _sample.watch(model, choice.layers.values(), sample)
        for name in in_turn:
            module = chosen[name]
            made[module], rows[name] = _quantized(name, module, inputs.pop(module, None), choice.bits_of(module))
    new = _replacements(choice, made)
    notes = [
        f"the hooks of {name} are lost"
        for name, module in choice.embeddings.items()
        if module in new and name not in rows and _has_hooks(module)
    ]
    replace(model, {name: new[module] for name, module in choice.modules.items() if module in new}, options._asdict())
    if "attention" in options.include:
        notes += _attention_switch.switch_all(model)
    return Report._of(model, [rows[name] for name in names if name in rows], notes)
