"""A convolution with the batch norm and the activation after it. Pickles name this file, so it never moves."""

from typing import Any

import torch
from torch import Tensor, nn

from acl_py.torch._modules import Conv
from acl_py.torch._operators import Ending
from acl_py.torch._tracing import has_hooks


class ConvBlock(nn.Module):
    """In the place of a block of transformers' ResNet or RegNet, with the same children and so the same stored tensors.

    The norm and a ReLU are each a pass over the result, and together a quarter of the model's time. So the
    convolution's own output stage does them. The norm is read on each call, which keeps any change to it in effect.
    """

    convolution: Conv
    normalization: Any

    def __init__(self, original: nn.Module) -> None:
        super().__init__()
        for name, child in original.named_children():
            self.register_module(name, child)
        self.training = original.training

    def _can_fold(self) -> bool:
        norm = self.normalization
        if type(self.convolution) is not Conv or type(norm) is not nn.BatchNorm2d:
            return False
        is_fixed = norm.affine and norm.track_running_stats and not norm.training
        return is_fixed and not any(has_hooks(child) for child in self.children())

    def forward(self, hidden_state: Tensor) -> Tensor:
        if not self._can_fold():
            for child in self.children():
                hidden_state = child(hidden_state)
            return hidden_state
        norm, activation = self.normalization, getattr(self, "activation", None)
        factor = norm.weight.float() * torch.rsqrt(norm.running_var.float() + norm.eps)
        addend = norm.bias.float() - norm.running_mean.float() * factor
        has_relu = type(activation) is nn.ReLU
        result = self.convolution._convolve(hidden_state, Ending(factor, addend, has_relu))
        return result if activation is None or has_relu else activation(result)
