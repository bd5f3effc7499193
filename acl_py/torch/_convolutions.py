"""From PyTorch's convolutions to ours."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

import acl_py
from acl_py.torch import _survey
from acl_py.torch._conv_block import ConvBlock
from acl_py.torch._handles import Layer
from acl_py.torch._holder import check_settings, check_shape
from acl_py.torch._modules import Conv
from acl_py.torch._tracing import has_hooks

# These blocks of transformers call each of their children in turn, and do nothing else.
_PLAIN_BLOCKS = ("ResNetConvLayer", "ResNetShortCut", "RegNetConvLayer", "RegNetShortCut")
# What follows these takes a tensor of any layout. The last are those of wav2vec2 and its relatives.
_BLOCKS_OF_ANY_LAYOUT = (*_PLAIN_BLOCKS, "MobileNetV1ConvLayer", "MobileNetV2ConvLayer", "LayerNormConvLayer")


def is_float_conv(module: nn.Module) -> bool:
    return isinstance(module, nn.Conv1d | nn.Conv2d)


def is_conv(module: nn.Module) -> bool:
    return is_float_conv(module) or isinstance(module, Conv)


def obstacle(module: Any) -> str | None:
    """Why a convolution cannot be replaced, beyond the reasons that a linear layer may have."""
    kind = nn.Conv1d if isinstance(module, nn.Conv1d) else nn.Conv2d
    if type(module).forward is not kind.forward or type(module)._conv_forward is not kind._conv_forward:
        return "it has a forward of its own"
    if module.padding_mode != "zeros":
        return f"its padding is {module.padding_mode}"
    return None


def _settings(module: Any) -> dict[str, Any]:
    return {name: getattr(module, name) for name in ("stride", "padding", "dilation", "groups")}


def is_pointwise(module: Any) -> bool:
    """Whether it is a linear layer on each pixel that it reads."""
    is_padded = not isinstance(module.padding, str) and any(module.padding)
    return max(module.kernel_size) == module.groups == 1 and not is_padded


def quantized(module: Any, weight: Tensor, bias: Any, rotate: int, columns: Sequence[int]) -> Layer:
    if is_pointwise(module):
        return acl_py.Linear(weight.flatten(1), bias, rotate=rotate, float_columns=columns)
    return acl_py.Conv(weight.movedim(1, -1), bias, **_settings(module), rotate=rotate)


def check_layer(layer: Layer, module: Any) -> None:
    """Whether a stored layer is one for this convolution, which may be in float or ours."""
    shape = tuple(module.weight.shape)
    check_shape(layer, shape[:2] if is_pointwise(module) else shape)
    if isinstance(layer, acl_py.Conv):
        like_module = acl_py.Conv(np.zeros((module.groups, *module.kernel_size, 1), np.float32), **_settings(module))
        check_settings(layer, like_module._settings())


def module_for(layer: Layer, original: Any, parent: nn.Module) -> Conv:
    takes_any_layout = isinstance(parent, ConvBlock) or _survey.is_from_transformers(parent, _BLOCKS_OF_ANY_LAYOUT)
    return Conv(layer, original, prefers_channels_last=takes_any_layout)


def fuse_blocks(model: nn.Module) -> None:
    """Replace each plain block whose convolution is ours."""
    for name, module in list(model.named_modules()):
        is_plain = name and _survey.is_from_transformers(module, _PLAIN_BLOCKS) and not has_hooks(module)
        if is_plain and isinstance(module.convolution, Conv):
            parent, _, child = name.rpartition(".")
            model.get_submodule(parent).register_module(child, ConvBlock(module))
