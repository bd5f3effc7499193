"""What a sample shows of each layer's inputs."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from acl_py.torch._convolutions import is_float_conv
from acl_py.torch._handles import Layer
from acl_py.torch._operators import run_layer

_FLOAT_COLUMNS = 4
_KEPT_ROWS = 128
_FUNCTION_FORM = (
    "sample can also be a function that runs the model, such as `lambda model: model.generate(**inputs)` or "
    "`lambda model: model.encode(texts)`"
)
# What a model raises when its arguments are not the ones that it needs.
_ARGUMENT_ERRORS = (TypeError, ValueError, RuntimeError, IndexError, KeyError, AttributeError)


def _rows_of(x: Tensor) -> Tensor:
    # Language models park huge values on the first token, in other columns than those that matter.
    return (x[..., 1:, :] if x.ndim > 2 and x.shape[-2] > 1 else x).reshape(-1, x.shape[-1]).float()


class Inputs:
    """A forward pre-hook that keeps the sum of squares of each input, and some rows."""

    def __init__(self, module: nn.Module) -> None:
        self._is_conv = is_float_conv(module)
        self._squares: Tensor | None = None
        self._rows: Tensor | None = None

    def __call__(self, module: Any, args: tuple[Tensor, ...], kwargs: dict[str, Tensor]) -> None:
        x = (*args, *kwargs.values())[0]
        if self._is_conv:
            x = x.movedim(-1 - len(module.kernel_size), -1).flatten(0, -2)
        rows = torch.cat([_rows_of(each[None]) for each in x.unbind()]) if x.is_nested else _rows_of(x)
        if len(rows):
            squares = rows.double().square().sum(0)
            self._squares = squares if self._squares is None else self._squares + squares
            self._rows = rows[:: -(-len(rows) // _KEPT_ROWS)].clone()

    def float_columns(self, name: str) -> list[int]:
        """The inputs with the largest mean square."""
        if self._squares is None:
            return []
        if not self._squares.isfinite().all():
            raise ValueError(f"cannot quantize {name}: sample gives it NaN or infinity")
        largest = self._squares.topk(min(_FLOAT_COLUMNS, len(self._squares) // 2))
        # Most convolutions have no such channels, and so few inputs that float columns would slow them.
        if self._is_conv and largest.values.sum() <= self._squares.sum() / 2:
            return []
        return sorted(largest.indices.tolist())

    def error(self, weight: Tensor, bias: Tensor | None, layer: Layer) -> float | None:
        """The norm of the difference from the float32 result, over that result's norm."""
        if self._rows is None:
            return None
        exact = nn.functional.linear(self._rows, weight.float(), None if bias is None else bias.float())
        return float((run_layer(layer, self._rows) - exact).norm() / exact.norm().clamp(min=torch.finfo().tiny))


def _run(model: nn.Module, sample: Any) -> None:
    if callable(sample):
        sample(model)
        return
    try:
        if isinstance(sample, Mapping):
            model(**sample)
        else:
            model(*sample if isinstance(sample, tuple) else [sample])
    except _ARGUMENT_ERRORS as error:
        kind = next(kind for kind in _ARGUMENT_ERRORS if isinstance(error, kind))
        raise kind(f"{type(model).__name__} failed on sample: {error}\n{_FUNCTION_FORM}") from error


def watch(model: nn.Module, layers: Iterable[nn.Module], sample: Any) -> dict[nn.Module, Inputs]:
    """Run `sample` through the model in evaluation mode."""
    if not isinstance(sample, Tensor | Mapping | tuple) and not callable(sample):
        given = type(sample).__name__
        raise TypeError(f"sample must be a tensor, a tuple or a dict of arguments, not {given}; {_FUNCTION_FORM}")
    inputs = {layer: Inputs(layer) for layer in layers}
    modes = {module: module.training for module in model.modules()}
    hooks = [layer.register_forward_pre_hook(hook, with_kwargs=True) for layer, hook in inputs.items()]
    try:
        model.eval()
        _run(model, sample)
    finally:
        for hook in hooks:
            hook.remove()
        for module, training in modes.items():
            module.training = training
    return inputs
