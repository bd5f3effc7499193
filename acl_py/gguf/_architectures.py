"""How the tensors of a GGUF file answer to the modules of a Hugging Face model. Nothing here needs PyTorch."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acl_py.gguf._container import Tensor, shape_of


class Architecture(NamedTuple):
    model_types: tuple[str, ...]  # the `model_type` of each config that llama.cpp converts to it
    reorders_q_and_k: bool


# By a file's `general.architecture`, which also starts the names of its settings.
ARCHITECTURES = {
    "llama": Architecture(("llama", "mistral"), reorders_q_and_k=True),
    "qwen2": Architecture(("qwen2",), reorders_q_and_k=False),
    "qwen3": Architecture(("qwen3",), reorders_q_and_k=False),
}

# Llama 3 divides each rotary frequency by one of these. A Hugging Face model works them out from its config.
FREQUENCY_FACTORS = "rope_freqs.weight"

_MODULES = {"token_embd": "embed_tokens", "output_norm": "norm"}
_MODULES_OF_A_BLOCK = {
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_k_norm": "self_attn.k_norm",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}


def checkpoint_name(stored: str, prefix: str = "model.") -> str:
    """The name in a Hugging Face model of the tensor that a file calls `stored`.

    `prefix` is the path to the model's body. A part of the name that the table lacks is kept, so that errors show it.
    """
    module, _, attribute = stored.rpartition(".")
    if module == "output":
        return f"lm_head.{attribute}"
    if found := re.fullmatch(r"blk\.(\d+)\.(.+)", module):
        return f"{prefix}layers.{found[1]}.{_MODULES_OF_A_BLOCK.get(found[2], found[2])}.{attribute}"
    return f"{prefix}{_MODULES.get(module, module)}.{attribute}"


def row_order(architecture: str, tensor: Tensor, head_size: int) -> NDArray[np.intp] | None:
    """The rows of `tensor` in the order of a Hugging Face model, or None if they are in that order already.

    For the rotary embedding, llama.cpp's Llama pairs neighbouring rows of Q and K, and transformers a head's halves.
    """
    if not ARCHITECTURES[architecture].reorders_q_and_k or not re.fullmatch(r"blk\.\d+\.attn_[qk]\.\w+", tensor.name):
        return None
    shape = shape_of(tensor)
    if not shape or 0 in shape or shape[0] % head_size:
        raise ValueError(f"tensor {tensor.name}: its shape {shape} does not hold whole heads of {head_size} rows")
    return np.arange(shape[0]).reshape(-1, head_size // 2, 2).swapaxes(1, 2).ravel()
