"""Maps the tensors of a model's safetensors files."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acl_py.text._checkpoint import Checkpoint, Unreadable
from acl_py.text._extra import library
from acl_py.text._files import Files, read_json
from acl_py.text._settings import Settings

_FLOAT_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2"}
_LENGTH_BYTES = 8
# BERT's first checkpoints have TensorFlow's names.
_OLD_NAMES = {"LayerNorm.gamma": "LayerNorm.weight", "LayerNorm.beta": "LayerNorm.bias"}


def _mapped(path: Path) -> dict[str, NDArray[Any] | Unreadable]:
    """The library checks the file. It would copy each tensor that it reads, so they are mapped here."""
    safetensors = library("safetensors")
    try:
        with safetensors.safe_open(path, "numpy"):
            pass
    except (safetensors.SafetensorError, OSError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    file = np.asarray(np.memmap(path, mode="r"))
    start = _LENGTH_BYTES + int.from_bytes(file[:_LENGTH_BYTES].tobytes(), "little")
    header = json.loads(file[_LENGTH_BYTES:start].tobytes())
    header.pop("__metadata__", None)
    return {name: _tensor(file[start:], entry) for name, entry in header.items()}


def _tensor(data: NDArray[np.uint8], entry: dict[str, Any]) -> NDArray[Any] | Unreadable:
    dtype = library("ml_dtypes").bfloat16 if entry["dtype"] == "BF16" else _FLOAT_TYPES.get(entry["dtype"])
    if dtype is None:
        return Unreadable(entry["dtype"])
    first, end = entry["data_offsets"]
    return data[first:end].view(dtype).reshape(entry["shape"])


def _paths(files: Files) -> list[Path]:
    if whole := files.alternative("model.safetensors"):
        return [whole]
    if index := files.find("model.safetensors.index.json"):
        shards = Settings(read_json(index), index).get("weight_map", dict).values()
        return [files.path(name) for name in sorted(set(map(str, shards)))]
    raise FileNotFoundError(
        f"{files} has no model.safetensors; if its weights are in another format, "
        "transformers' save_pretrained() converts them"
    )


def read_checkpoint(files: Files) -> Checkpoint:
    checkpoint = Checkpoint(f"{files}/model.safetensors")
    for path in _paths(files):
        for name, tensor in _mapped(path).items():
            checkpoint.add(re.sub("|".join(_OLD_NAMES), lambda old: _OLD_NAMES[old[0]], name), tensor, path)
    return checkpoint
