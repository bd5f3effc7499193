"""Finding a model's layers, embeddings and tensors, and the ties among them."""

from typing import Any

from torch import Tensor, nn

from acl_py.torch._holder import SIZE_BUFFERS, Holder
from acl_py.torch._modules import Linear


def check_model(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")


def modules_of(model: nn.Module) -> dict[str, Any]:
    """Under every name that they have."""
    return dict(model.named_modules(remove_duplicate=False))


def own_tensors(module: nn.Module) -> dict[str, Tensor]:
    """Those that hold values, without its children's."""
    tensors = {
        **dict(module.named_parameters(recurse=False, remove_duplicate=False)),
        **dict(module.named_buffers(recurse=False, remove_duplicate=False)),
    }
    left_out = SIZE_BUFFERS if isinstance(module, Holder) else ()
    return {name: tensor for name, tensor in tensors.items() if name not in left_out}


def tensors_of(model: nn.Module) -> dict[str, Tensor]:
    """Parameters and buffers under every name that they have, the buffers that a state_dict leaves out included."""
    return {
        f"{name}.{attribute}".lstrip("."): tensor
        for name, module in modules_of(model).items()
        for attribute, tensor in own_tensors(module).items()
    }


def is_from_transformers(module: nn.Module, ending: str | tuple[str, ...]) -> bool:
    return type(module).__module__.startswith("transformers.") and type(module).__name__.endswith(ending)


def is_float_layer(module: nn.Module) -> bool:
    if isinstance(module, Linear):
        return False
    return isinstance(module, nn.Linear) or (is_from_transformers(module, "Conv1D") and hasattr(module, "nf"))


def as_rows(module: nn.Module, weight: Tensor) -> Tensor:
    """transformers' Conv1D, which is a linear layer, holds its weight transposed."""
    return weight.T if is_float_layer(module) and not isinstance(module, nn.Linear) else weight


def weight_of(module: Any) -> Tensor:
    """Shaped (out, in), whichever way a layer or embedding holds it. A convolution's is as it is."""
    return as_rows(module, module.weight)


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
    is_scaled = is_from_transformers(module, "ScaledWordEmbedding") and hasattr(module, "embed_scale")
    return is_scaled or type(module).forward is nn.Embedding.forward
