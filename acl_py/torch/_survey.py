"""Finding a model's layers, embeddings and tensors, and the ties among them."""

from typing import Any

from torch import Tensor, nn

from acl_py.torch._modules import Embedding, Linear


def check_model(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")


def modules_of(model: nn.Module) -> dict[str, Any]:
    """Under every name that they have."""
    return dict(model.named_modules(remove_duplicate=False))


def tensors_of(model: nn.Module) -> dict[str, Tensor]:
    """Parameters and buffers under every name that they have, the buffers that a state_dict leaves out included."""
    return {**dict(model.named_parameters(remove_duplicate=False)), **dict(model.named_buffers(remove_duplicate=False))}


def _is_from_transformers(module: nn.Module, ending: str) -> bool:
    return type(module).__module__.startswith("transformers.") and type(module).__name__.endswith(ending)


def is_float_layer(module: nn.Module) -> bool:
    return isinstance(module, nn.Linear) or (_is_from_transformers(module, "Conv1D") and hasattr(module, "nf"))


def weight_of(module: Any) -> Tensor:
    """Shaped (out, in), whichever way the layer or embedding holds it."""
    weight: Tensor = module.weight
    return weight if isinstance(module, nn.Linear | nn.Embedding | Linear | Embedding) else weight.T


def obstacle(module: Any, parent: nn.Module) -> str | None:
    """Why a float layer cannot be replaced."""
    if isinstance(parent, nn.MultiheadAttention):
        return "MultiheadAttention uses its weight directly"
    if isinstance(module, nn.Linear) and type(module).forward is not nn.Linear.forward:
        return "it has a forward of its own"
    if "weight" in vars(module) or "bias" in vars(module):  # pruning, or the old weight_norm: the value may be stale
        return "a hook computes its weight or bias"
    if nn.parameter.is_lazy(module.weight) or module.weight.numel() == 0:
        return "it has no weights"
    return None


def is_plain_embedding(module: nn.Module) -> bool:
    if not isinstance(module, nn.Embedding) or module.max_norm is not None:
        return False
    is_scaled = _is_from_transformers(module, "ScaledWordEmbedding") and hasattr(module, "embed_scale")
    return is_scaled or type(module).forward is nn.Embedding.forward


def replace(model: nn.Module, modules: dict[str, nn.Module]) -> None:
    for name, module in modules.items():
        parent, _, child = name.rpartition(".")
        owner = model.get_submodule(parent)
        owner.register_module(child, module.train(owner.get_submodule(child).training))
        if isinstance(owner, nn.TransformerEncoderLayer):
            owner.activation_relu_or_gelu = 0  # turns off its fused path, which multiplies by `weight` in float
