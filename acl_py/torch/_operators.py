"""The custom operators. Saved graphs name them, so their names and arguments never change."""

import weakref
from typing import Any, NamedTuple, Sequence  # noqa: UP035  (PyTorch 2.6 takes no other Sequence in an operator)

import torch
from numpy.typing import NDArray
from torch import Tensor

import acl_py
from acl_py.torch._handles import Layer, labels, layer_of

NO_GRADIENTS = "acl_py.torch is for inference, and gives no gradients: use torch.no_grad(), or the float model to train"


class Ending(NamedTuple):
    """What becomes of each output `y` of a layer: `y * factor + addend`, and then perhaps a ReLU."""

    factor: Tensor
    addend: Tensor
    has_relu: bool


# The latest ending of each layer, as plain values, and a layer that has it and shares the first one's weights.
_ended: "weakref.WeakKeyDictionary[Layer, tuple[object, Layer]]" = weakref.WeakKeyDictionary()


def check_device(tensor: Tensor) -> None:
    if not tensor.is_cpu:
        raise RuntimeError(f"acl_py.torch runs only on the CPU, but was given a tensor on {tensor.device}")


def threads() -> int | None:
    """PyTorch's limit, if it is below our own.

    OpenMP cannot pass it on: a wheel has its own copy of that runtime, and each new thread starts without the limit.
    """
    limit = torch.get_num_threads()
    return limit if limit == 1 or limit < acl_py.get_num_threads() else None


def _culprit(layer: Layer, x: Tensor) -> str:
    """Names the layer, and the first row or image of `x` that cannot be rounded if there is one."""
    name = f"layer {labels[layer]}" if layer in labels else repr(layer)
    width = layer.in_features if isinstance(layer, acl_py.Linear) else layer.in_channels
    if x.ndim < 2 or x.shape[-1] != width or x.numel() == 0:
        return name
    rows = x if isinstance(layer, acl_py.Linear) else x.flatten(1)
    peaks = rows.abs().amax(-1).nan_to_num(torch.inf, torch.inf)
    return f"{name}, row {[int(index) for index in torch.unravel_index(peaks.argmax(), peaks.shape)]}"


def _with_ending(layer: Layer, ending: Ending) -> Layer:
    factor, addend = _array(ending.factor), _array(ending.addend)
    values = factor.tobytes(), addend.tobytes(), ending.has_relu
    known = _ended.get(layer)
    if known is None or known[0] != values:
        _ended[layer] = known = values, layer._followed_by(factor, addend, "relu" if ending.has_relu else None)
    return known[1]


def run_layer(layer: Layer, x: Tensor, ending: Ending | None = None, out: NDArray[Any] | None = None) -> Tensor:
    """The result has the type of `x`, which must not be recording gradients."""
    dtype = x.dtype
    if dtype is not torch.float32:
        if not dtype.is_floating_point:
            raise TypeError(f"x must hold floating-point numbers, not {dtype}")
        x = x.float()
    try:
        whole = layer if ending is None else _with_ending(layer, ending)
        result = torch.from_numpy(whole(x.numpy(), out=out, threads=threads()))
    except ValueError as error:
        raise ValueError(f"{error} (in {_culprit(layer, x)})") from None
    return result if dtype is torch.float32 else result.type(dtype)


def run_look_up(layer: acl_py.Linear, rows: Tensor) -> Tensor:
    indices = rows.numpy()
    if indices.size and indices.min() < 0:
        raise IndexError(f"an embedding's indices must not be negative, but hold {indices.min()}")
    return torch.from_numpy(layer.dequantize(indices))


def _array(tensor: Tensor) -> NDArray[Any]:
    tensor = tensor.detach()
    return (tensor if tensor.dtype in (torch.float32, torch.bool) else tensor.float()).numpy()


def run_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scale: float | None) -> Tensor:
    """The result has its tokens before its heads, which is how the next layer reads it."""
    result = torch.empty(_attention_shape(q, v), dtype=torch.float32, device="cpu")
    acl_py.attention(
        _array(q),
        _array(k),
        _array(v),
        mask=None if mask is None else _array(mask),
        causal=causal,
        scale=scale,
        out=result.numpy().swapaxes(1, 2),
        threads=threads(),
    )
    return result.type(q.dtype)


def _attention_shape(q: Tensor, v: Tensor) -> tuple[int, ...]:
    batch, heads, tokens, _ = q.shape
    return batch, tokens, heads, v.shape[-1]


@torch.library.custom_op("acl_py::attention", mutates_args=(), device_types="cpu")
def attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scale: float | None) -> Tensor:
    return run_attention(q, k, v, mask, causal, scale)


@torch.library.custom_op("acl_py::linear", mutates_args=(), device_types="cpu")
def linear(x: Tensor, handle: Tensor, out_features: int) -> Tensor:
    return run_layer(layer_of(handle), x.detach().resolve_neg())


@torch.library.custom_op("acl_py::conv", mutates_args=(), device_types="cpu")
def conv(
    x: Tensor,
    handle: Tensor,
    result_shape: Sequence[int],
    factor: Tensor | None = None,
    addend: Tensor | None = None,
    has_relu: bool = False,
) -> Tensor:
    """Channels are last. The last three are an `Ending`."""
    ending = None if factor is None or addend is None else Ending(factor, addend, has_relu)
    return run_layer(layer_of(handle), x.detach().resolve_neg(), ending)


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


def _keep_shapes(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.shapes = [each.shape if isinstance(each, Tensor) and each.is_floating_point() else None for each in inputs]


def _refuse_gradients(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    refusal = _no_gradient(gradient, 1).sum()
    return tuple(None if shape is None else refusal.expand(shape) for shape in ctx.shapes)


attention.register_fake(lambda q, k, v, mask, causal, scale: q.new_empty(_attention_shape(q, v)))
attention.register_autograd(_refuse_gradients, setup_context=_keep_shapes)
conv.register_fake(lambda x, handle, result_shape, *ending: x.new_empty(result_shape))
conv.register_autograd(_refuse_gradients, setup_context=_keep_shapes)
linear.register_fake(lambda x, handle, out_features: _with_last_axis(x, out_features))
look_up.register_fake(lambda rows, handle, in_features: rows.new_empty((*rows.shape, in_features), dtype=torch.float32))
_no_gradient.register_fake(_with_last_axis)
linear.register_autograd(
    lambda ctx, gradient: (_no_gradient(gradient, ctx.in_features), None, None), setup_context=_keep_width
)
