"""The custom operators. Saved graphs name them, so their names and arguments never change."""

from typing import Any

import torch
from torch import Tensor

import acl_py
from acl_py.torch._handles import layer_of

NO_GRADIENTS = "acl_py.torch is for inference, and gives no gradients: use torch.no_grad(), or the float model to train"


def check_device(tensor: Tensor) -> None:
    if not tensor.is_cpu:
        raise RuntimeError(f"acl_py.torch runs only on the CPU, but was given a tensor on {tensor.device}")


def run_linear(layer: acl_py.Linear, x: Tensor) -> Tensor:
    """The result has the type of `x`, which must not be recording gradients."""
    dtype = x.dtype
    if dtype is torch.float32:
        return torch.from_numpy(layer(x.numpy()))
    if not dtype.is_floating_point:
        raise TypeError(f"x must hold floating-point numbers, not {dtype}")
    return torch.from_numpy(layer(x.float().numpy())).type(dtype)


def run_look_up(layer: acl_py.Linear, rows: Tensor) -> Tensor:
    indices = rows.numpy()
    if indices.size and indices.min() < 0:
        raise IndexError(f"an embedding's indices must not be negative, but hold {indices.min()}")
    return torch.from_numpy(layer.dequantize(indices))


@torch.library.custom_op("acl_py::linear", mutates_args=(), device_types="cpu")
def linear(x: Tensor, handle: Tensor, out_features: int) -> Tensor:
    return run_linear(layer_of(handle), x.detach().resolve_neg())


@torch.library.custom_op("acl_py::look_up", mutates_args=(), device_types="cpu")
def look_up(rows: Tensor, handle: Tensor, in_features: int) -> Tensor:
    return run_look_up(layer_of(handle), rows)


@torch.library.custom_op("acl_py::no_gradient", mutates_args=(), device_types="cpu")
def _no_gradient(gradient: Tensor, in_features: int) -> Tensor:
    """An operator, because torch.compile traces a backward pass that may never be run."""
    raise RuntimeError(NO_GRADIENTS)


def _with_last_axis(x: Tensor, length: int) -> Tensor:
    return x.new_empty((*x.shape[:-1], length))


def _keep_width(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.in_features = inputs[0].shape[-1]


linear.register_fake(lambda x, handle, out_features: _with_last_axis(x, out_features))
look_up.register_fake(lambda rows, handle, in_features: rows.new_empty((*rows.shape, in_features), dtype=torch.float32))
_no_gradient.register_fake(_with_last_axis)
linear.register_autograd(
    lambda ctx, gradient: (_no_gradient(gradient, ctx.in_features), None, None), setup_context=_keep_width
)
