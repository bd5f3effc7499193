"""`acl_py.attention` behind transformers' `AttentionInterface`. Importing this module registers it."""

import sys
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

from acl_py.torch import _operators
from acl_py.torch._modules import Linear
from acl_py.torch._replace import QUANT_METHOD
from acl_py.torch._tracing import is_eager

# The arguments that ask for what neither our attention nor PyTorch's fused one can do.
_ONLY_EAGER = ("softcap", "s_aux")


def _added_mask(mask: Tensor | None, is_causal: bool, query: Tensor, key: Tensor) -> Tensor | None:
    """As the floats that a model's own attention adds to its scores."""
    if is_causal:
        mask = torch.ones(1, 1, query.shape[2], key.shape[2], dtype=torch.bool, device=query.device).tril()
    if mask is None or mask.dtype != torch.bool:
        return mask
    return torch.where(mask, query.new_zeros(()), torch.finfo(query.dtype).min)


def _attend(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> Any:
    """Tensors are (batch, heads, tokens, width), but the result is (batch, tokens, heads, width)."""
    is_causal = options.get("is_causal")
    if is_causal is None:
        is_causal = getattr(module, "is_causal", True)
    # A mask holds the causal pattern itself, and a lone query is the latest token, which sees every key.
    is_causal = bool(is_causal and attention_mask is None and query.shape[2] > 1)

    needs_eager = options.get("output_attentions") or any(options.get(name) is not None for name in _ONLY_EAGER)
    if needs_eager and (eager := getattr(sys.modules[type(module).__module__], "eager_attention_forward", None)):
        return eager(module, query, key, value, _added_mask(attention_mask, is_causal, query, key), **options)
    # Attention follows the layers around it, so `skip` keeps it in float, whatever is saved and loaded later.
    is_quantized = any(isinstance(each, Linear) for each in module.modules())
    if needs_eager or options.get("dropout") or not is_quantized:
        return AttentionInterface()["sdpa"](module, query, key, value, attention_mask, **options)

    if (bias := options.get("position_bias")) is not None:
        added = _added_mask(attention_mask, is_causal, query, key)
        attention_mask, is_causal = bias if added is None else bias + added, False
    if is_causal:  # Later keys are the empty places of a cache of fixed size.
        key, value = key[:, :, : query.shape[2]], value[:, :, : query.shape[2]]
    is_direct = is_eager(query) and not (query.requires_grad or key.requires_grad or value.requires_grad)
    run = _operators.run_attention if is_direct else _operators.attention
    return run(query, key, value, attention_mask, is_causal, options.get("scaling")), None


AttentionInterface.register(QUANT_METHOD, _attend)
AttentionMaskInterface.register(QUANT_METHOD, AttentionMaskInterface()["sdpa"])
