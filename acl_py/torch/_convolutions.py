"""From PyTorch's convolutions to ours."""

from typing import Any

import numpy as np
from torch import Tensor, nn

import acl_py
from acl_py.torch import _survey
from acl_py.torch._modules import Conv


def is_float_conv(module: nn.Module) -> bool:
    return isinstance(module, nn.Conv1d | nn.Conv2d)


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


def quantized(module: Any, weight: Tensor, bias: Any, rotate: int) -> acl_py.Conv:
    return acl_py.Conv(weight.movedim(1, -1), bias, **_settings(module), rotate=rotate)


def check_settings(layer: acl_py.Conv, module: Any) -> None:
    """A stored layer has a stride and a padding of its own, which must be the model's."""
    like_module = acl_py.Conv(np.zeros((module.groups, *module.kernel_size, 1), np.float32), **_settings(module))
    stored, wanted = ({**each._call.settings(), "groups": each._filters.groups} for each in (layer, like_module))
    if stored != wanted:
        raise ValueError(f"it has {stored}, but the model's has {wanted}")


def module_for(layer: acl_py.Conv, original: Any, parent: nn.Module) -> Conv:
    # The stacks of such blocks in ResNet, MobileNet and wav2vec2 take a tensor of any layout.
    return Conv(layer, original, prefers_channels_last=_survey.is_from_transformers(parent, "ConvLayer"))
