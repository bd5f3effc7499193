"""`save` and `load`."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import TypeVar

from torch import nn

from acl_py.torch import _folders, _safetensors, _survey
from acl_py.torch._install import Parts, install
from acl_py.torch._modules import Linear

Model = TypeVar("Model", bound=nn.Module)


def _check_model(model: nn.Module) -> None:
    _survey.check_model(model)
    if _survey.is_float_layer(model) or isinstance(model, Linear):
        raise TypeError("model is a single layer: put it in an nn.Sequential")


def save(model: nn.Module, path: str | os.PathLike[str]) -> None:
    """Write the model's quantized layers and its other tensors as a safetensors file.

    A file that is there already stays whole until the new one is complete.
    """
    _check_model(model)
    if Path(path).suffix == ".gguf":  # which `load` would take at its word
        raise ValueError(f"cannot write {path}: save writes safetensors files, not GGUF")
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    with tempfile.TemporaryDirectory(prefix=".acl_py-", dir=target.parent) as folder:
        draft = Path(folder, target.name)
        _safetensors.write(model, draft)
        if target.is_file():
            shutil.copymode(target, draft)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)


def _read(source: Path, model: nn.Module) -> Parts:
    if source.is_dir():
        return _folders.read(source, model)
    with source.open("rb") as file:
        is_gguf = file.read(4) == b"GGUF" or source.suffix == ".gguf"
    if is_gguf:
        from acl_py.torch import _gguf  # it needs an extra of its own

        return _gguf.read(source, model)
    return _safetensors.read(source)


def load(model: Model, path: str | os.PathLike[str]) -> Model:
    """Fill `model` from what `save` or `save_pretrained` wrote, or a GGUF file; return it in evaluation mode.

    The model may be in float, quantized, or built on the meta device, where its float weights take no memory.
    After an error it is as it was.
    """
    _check_model(model)
    source = Path(path)
    try:
        install(model, _read(source, model))
    except ValueError as error:
        raise ValueError(f"cannot load {source} into this {type(model).__name__}: {error}") from error
    return model
