"""What one forward pass shows of each layer's inputs."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

_FLOAT_COLUMNS = 4
_KEPT_ROWS = 128


def _rows_of(x: Tensor) -> Tensor:
    # Language models park huge values on the first token, in other columns than those that matter.
    return (x[..., 1:, :] if x.ndim > 2 and x.shape[-2] > 1 else x).reshape(-1, x.shape[-1]).float()


class Inputs:
    """A forward pre-hook that keeps the sum of squares of each input, and some rows."""

    def __init__(self) -> None:
        self._squares: Tensor | None = None
        self._rows: Tensor | None = None

    def __call__(self, module: nn.Module, args: tuple[Tensor, ...], kwargs: dict[str, Tensor]) -> None:
        x = (*args, *kwargs.values())[0]
        rows = torch.cat([_rows_of(each[None]) for each in x.unbind()]) if x.is_nested else _rows_of(x)
        if len(rows):
            squares = rows.double().square().sum(0)
            self._squares = squares if self._squares is None else self._squares + squares
            self._rows = rows[:: -(-len(rows) // _KEPT_ROWS)].clone()

    def float_columns(self) -> list[int]:
        """The inputs with the largest mean square."""
        if self._squares is None:
            return []
        if not self._squares.isfinite().all():
            raise ValueError("sample gives it NaN or infinity")
        return sorted(self._squares.topk(min(_FLOAT_COLUMNS, len(self._squares) // 2)).indices.tolist())

    def error(self, weight: Tensor, bias: Tensor | None, quantized: nn.Module) -> float | None:
        """The norm of the difference from the float32 result, over that result's norm."""
        if self._rows is None:
            return None
        exact = nn.functional.linear(self._rows, weight, None if bias is None else bias.float())
        return float((quantized(self._rows) - exact).norm() / exact.norm().clamp(min=torch.finfo().tiny))


def watch(model: nn.Module, layers: Iterable[nn.Module], sample: Any) -> dict[nn.Module, Inputs]:
    """Run `sample`, unless it is None, through the model in evaluation mode."""
    inputs = {layer: Inputs() for layer in layers}
    if sample is None:
        return inputs
    if not isinstance(sample, Tensor | Mapping | tuple):
        raise TypeError(f"sample must be a tensor, a tuple or a dict of arguments, not {type(sample).__name__}")
    modes = {module: module.training for module in model.modules()}
    hooks = [layer.register_forward_pre_hook(hook, with_kwargs=True) for layer, hook in inputs.items()]
    try:
        model.eval()
        model(**sample) if isinstance(sample, Mapping) else model(*sample if isinstance(sample, tuple) else [sample])
    finally:
        for hook in hooks:
            hook.remove()
        for module, training in modes.items():
            module.training = training
    return inputs
