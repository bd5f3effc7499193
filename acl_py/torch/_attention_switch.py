"""Switches the models of transformers to our attention, and back."""

import sys
from collections.abc import Collection
from typing import Any

from torch import nn

from acl_py.torch._replace import QUANT_METHOD, pretrained_models


def marker_of(name: str) -> str:
    """`save` stores an empty tensor under this name if that model uses our attention.

    A release without that attention then refuses the file, rather than giving other results.
    """
    return f"{name}.acl_py_attention".lstrip(".")


def _uses_ours(pretrained: Any) -> bool:
    """The name in the config is not enough, since a model that cannot take our attention may share that config."""
    return pretrained.config._attn_implementation == QUANT_METHOD and not _obstacle(pretrained)


def users_of_attention(model: nn.Module) -> list[str]:
    return [name for name, pretrained in pretrained_models(model).items() if _uses_ours(pretrained)]


def _obstacle(pretrained: Any) -> str | None:
    if "acl_py.torch._attention" not in sys.modules:
        return "replacing it needs transformers 5"
    if not pretrained._supports_sdpa or not pretrained._can_set_attn_implementation():
        return "it has no fused attention that goes through AttentionInterface"
    if getattr(pretrained.config, "output_attentions", False):
        return "its config asks for the weights"
    return None


def obstacles(model: nn.Module) -> dict[str, str | None]:
    """For each model of transformers in `model`, why its attention cannot be replaced, or None."""
    return {name: _obstacle(pretrained) for name, pretrained in pretrained_models(model).items()}


def take_markers(model: nn.Module, tensors: dict[str, Any]) -> list[str]:
    """Remove the markers from `tensors`, and return the models that they name."""
    users = []
    for name, obstacle in obstacles(model).items():
        if tensors.pop(marker_of(name), None) is not None:
            if obstacle:
                raise ValueError(f"it uses acl_py's attention, which {name or 'the model'} cannot: {obstacle}")
            users.append(name)
    return users


def _record(pretrained: Any, is_used: bool) -> None:
    """In the options that `save_pretrained` writes, and `from_pretrained` acts on."""
    stored = getattr(pretrained.config, "quantization_config", None) or {}
    options = stored if isinstance(stored, dict) else vars(stored)
    if options.get("quant_method") == QUANT_METHOD:
        others = [kind for kind in options.get("include", ()) if kind != "attention"]
        options["include"] = ("attention", *others) if is_used else tuple(others)


def switch(model: nn.Module, users: Collection[str]) -> None:
    """Give our attention to the models of transformers with these names, and take it from the others."""
    models = pretrained_models(model)
    for name, pretrained in models.items():
        if (name in users) != _uses_ours(pretrained):
            pretrained.set_attn_implementation({"": QUANT_METHOD if name in users else "sdpa"})
    for pretrained in models.values():
        _record(pretrained, bool(users_of_attention(pretrained)))


def _has_attention(model: nn.Module) -> bool:
    return any("Attention" in type(module).__name__ for module in model.modules())


def switch_all(model: nn.Module) -> list[str]:
    """Return a note on each attention that stays in float."""
    found = obstacles(model)
    switch(model, [name for name, obstacle in found.items() if not obstacle])
    if not found:
        return ["attention stays in float: it is replaced only in models of transformers"]
    return [
        f"the attention of {name or 'the model'} stays in float: {why}"
        for name, why in found.items()
        if why and _has_attention(model.get_submodule(name))
    ]
