"""Puts our modules into a model, and tells what surrounds them."""

import sys
from collections.abc import Mapping
from typing import Any

from torch import nn

from acl_py.torch._convolutions import fuse_blocks
from acl_py.torch._holder import Holder
from acl_py.torch._modules import Embedding, Linear, OutputLayer

QUANT_METHOD = "acl_py"  # in a config of transformers


def pretrained_models(model: nn.Module) -> dict[str, Any]:
    """The models of transformers in `model`, the outermost first. There are none if it was never imported."""
    base = getattr(sys.modules.get("transformers.modeling_utils"), "PreTrainedModel", ())
    return {name: module for name, module in model.named_modules() if isinstance(module, base)}


def forget_ties(pretrained: Any, modules: set[nn.Module]) -> None:
    """Keep the `tie_weights` of transformers 5 away from these modules, whose weights are no parameters."""
    ties = getattr(pretrained, "all_tied_weights_keys", {})
    names = {name for name, module in pretrained.named_modules(remove_duplicate=False) if module in modules}
    # An adapter wraps the layer that the tie names.
    names |= {name.removesuffix(".base_layer") for name in names}
    kept = {
        target: source
        for target, source in ties.items()
        if target.rpartition(".")[0] not in names and source.rpartition(".")[0] not in names
    }
    if kept != ties:
        pretrained.all_tied_weights_keys = kept
        pretrained._tied_weights_keys = dict(kept)


def _allow_resizing(pretrained: Any) -> None:
    try:
        output_layer, embedding = pretrained.get_output_embeddings(), pretrained.get_input_embeddings()
    except (AttributeError, NotImplementedError):  # It has no vocabulary.
        return
    if type(output_layer) is Linear and isinstance(embedding, nn.Embedding):
        output_layer.__class__ = OutputLayer


def _mark_as_quantized(pretrained: Any, options: Mapping[str, object]) -> None:
    """`save_pretrained` writes this into the config, where `from_pretrained` learns that it needs our quantizer."""
    if getattr(pretrained.config, "quantization_config", None) is None:
        pretrained.config.quantization_config = {"quant_method": QUANT_METHOD, **options}
    # Save under the model's own names. Splitting or joining tensors, as the original files had them, would cut ours.
    pretrained._weight_conversions = []


def replace(model: nn.Module, modules: Mapping[str, nn.Module], options: Mapping[str, object]) -> None:
    """`options` are those of `quantize_`, as far as they are known."""
    holders = pretrained_models(model).values()
    for pretrained in holders:
        forget_ties(pretrained, {model.get_submodule(name) for name in modules})
    for name, module in modules.items():
        parent, _, child = name.rpartition(".")
        owner = model.get_submodule(parent)
        owner.register_module(child, module.train(owner.get_submodule(child).training))
        if isinstance(module, Holder):
            module._set_label(name)
        if isinstance(owner, nn.TransformerEncoderLayer):
            owner.activation_relu_or_gelu = 0  # turns off its fused path, which multiplies by `weight` in float
    fuse_blocks(model)
    for pretrained in holders:
        if any(isinstance(module, Holder | Embedding) for module in pretrained.modules()):
            _mark_as_quantized(pretrained, options)
            _allow_resizing(pretrained)
