"""Writes a safetensors file a tensor at a time. The library's own writer needs them all in memory at once."""

import functools
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

_LENGTH_SIZE = 8  # of the number that gives the header's length
_WIDEST_ITEM = 8


@functools.cache
def _type_name(dtype: torch.dtype) -> str:
    """As the library spells it."""
    smallest_file = safetensors.torch.save({"tensor": torch.empty(0, dtype=dtype, device="cpu")})
    return str(json.loads(smallest_file[_LENGTH_SIZE:])["tensor"]["dtype"])


def _entries(tensors: Iterable[tuple[str, Tensor]]) -> dict[str, dict[str, Any]]:
    """The widest items come first, so that every tensor is aligned without gaps, which the format forbids."""
    found = [(name, tensor.dtype, tensor.shape) for name, tensor in tensors]
    entries, start = {}, 0
    for name, dtype, shape in sorted(found, key=lambda each: -each[1].itemsize):
        end = start + shape.numel() * dtype.itemsize
        entries[name] = {"dtype": _type_name(dtype), "shape": list(shape), "data_offsets": [start, end]}
        start = end
    return entries


def write_in_turn(path: Path, tensors: Callable[[], Iterable[tuple[str, Tensor]]], metadata: Mapping[str, str]) -> None:
    """`tensors` is called twice, first for their sizes and then for their values."""
    entries = _entries(tensors())
    header = json.dumps({"__metadata__": metadata, **entries}, separators=(",", ":")).encode()
    header += b" " * (-len(header) % _WIDEST_ITEM)
    with path.open("wb") as file:
        file.write(len(header).to_bytes(_LENGTH_SIZE, "little") + header)
        data_start = file.tell()
        for name, tensor in tensors():
            if tensor.numel():
                values = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous()
                file.seek(data_start + entries[name]["data_offsets"][0])
                file.write(values.as_strided([values.numel()], [1]).view(torch.uint8).numpy().data)
