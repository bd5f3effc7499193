"""Finds a model's tensors, through the `gguf` package's reader."""

import itertools
import math
import re
import struct
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import DTypeLike, NDArray

_LENGTH = struct.Struct("<Q")
_FIRST_PART = re.compile(r"(.*)-00001-of-(\d{5})(\.gguf)")
_STRINGS = ("general.architecture", "llama.rope.scaling.type")


class _Reader(gguf.GGUFReader):
    """The package's reader trusts every length, and spends seconds and an array on each word of the vocabulary."""

    def _get(self, offset: int, dtype: DTypeLike, count: int = 1, override_order: Any = None) -> NDArray[Any]:
        if self.byte_order != "I":
            raise ValueError("it is big-endian")
        end = int(offset) + np.dtype(dtype).itemsize * int(count)
        if end > len(self.data):
            raise ValueError(f"the file is cut short or damaged: it has {len(self.data)} bytes, but needs {end}")
        return np.frombuffer(self.data, dtype, int(count), int(offset))

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> tuple[int, list[NDArray[Any]], list[int], list[Any]]:
        """Steps over arrays, none of which describes a tensor."""
        if raw_type != gguf.GGUFValueType.ARRAY:
            return super()._get_field_parts(orig_offs, raw_type)
        kind, count = int(self._get(orig_offs, np.uint32)[0]), int(self._get(orig_offs + 4, np.uint64)[0])
        end, scalar = orig_offs + 12, self.gguf_scalar_to_np.get(gguf.GGUFValueType(kind))
        smallest_size = self._get(end, scalar or np.uint64, count).nbytes
        if scalar:
            end += smallest_size
        elif kind == gguf.GGUFValueType.STRING:
            for _ in range(count):
                end += _LENGTH.size + _LENGTH.unpack_from(self.data.data, end)[0]
        else:
            for _ in range(count):
                end += self._get_field_parts(end, kind)[0]
        return end - orig_offs, [], [], []

    def _build_tensors(self, start_offs: int, fields: list[gguf.ReaderField]) -> None:
        tensors = []
        for field in fields:
            *_, sizes, kind, offset = (part.tolist() for part in field.parts)
            try:
                if offset[0] % int(self.alignment) or not 0 < len(sizes) <= 4 or max(math.prod(sizes), *sizes) >> 62:
                    raise ValueError(f"its shape {sizes[:5]} or its offset {offset[0]} is damaged")
                self._get(int(start_offs) + offset[0], np.uint8, 0)
                if kind[0] not in gguf.GGML_QUANT_SIZES:
                    raise ValueError(f"its type, number {kind[0]}, is unknown")
                super()._build_tensors(start_offs, [field])
            except ValueError as error:
                raise ValueError(f"tensor {field.name}: {error}") from error
            tensors += self.tensors
        for first, second in itertools.pairwise(sorted(tensors, key=lambda each: (each.data_offset, each.n_bytes))):
            if first.data_offset + first.n_bytes > second.data_offset:
                raise ValueError(f"tensor {first.name}: it overlaps tensor {second.name}, so the file is damaged")
        self.tensors = tensors


def _read(path: Path) -> _Reader:
    try:
        return _Reader(path)
    except (KeyError, OverflowError, RecursionError, struct.error) as error:
        raise ValueError(f"the file is cut short or damaged: {error}") from error


def _settings_of(reader: _Reader) -> dict[str, Any]:
    """Only the strings that are used are read: the others need not be valid UTF-8."""
    return {
        name: field.contents()
        for name, field in reader.fields.items()
        if field.types and (field.types[0] != gguf.GGUFValueType.STRING or name in _STRINGS)
    }


def _later_parts(path: Path, settings: dict[str, Any]) -> list[Path]:
    count, named = settings.get("split.count", 0), _FIRST_PART.fullmatch(path.name)
    if count <= 1:
        return []
    if settings.get("split.no") or not named or int(named[2]) != count:
        raise ValueError(f"it is one of {count} parts; give the first, whose name ends in -00001-of-{count:05}.gguf")
    return [path.with_name(f"{named[1]}-{number:05}-of-{named[2]}{named[3]}") for number in range(2, count + 1)]


def read_model(path: Path) -> tuple[dict[str, Any], list[gguf.ReaderTensor]]:
    """The settings and the mapped tensors of the model that is in `path`, or starts there."""
    first = _read(path)
    settings, tensors = _settings_of(first), first.tensors
    for number, part in enumerate(_later_parts(path, settings), 1):
        try:
            reader = _read(part)
            if _settings_of(reader).get("split.no") != number:
                raise ValueError(f"it is not part {number + 1} of a model")
        except ValueError as error:
            raise ValueError(f"{part.name}: {error}") from error
        tensors += reader.tensors
    for name, next_name in itertools.pairwise(sorted(tensor.name for tensor in tensors)):
        if name == next_name:
            raise ValueError(f"tensor {name}: it is there twice")
    if settings.get("split.count", 0) > 1 and settings.get("split.tensors.count", len(tensors)) != len(tensors):
        raise ValueError(f"its parts hold {len(tensors)} tensors, but should hold {settings['split.tensors.count']}")
    return settings, tensors
