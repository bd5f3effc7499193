"""Finds a model's settings and tensors, through the `gguf` package's reader."""

import functools
import itertools
import math
import re
import struct
import warnings
from pathlib import Path
from typing import Any, TypeAlias

import gguf
import numpy as np
from numpy.typing import DTypeLike, NDArray

Tensor: TypeAlias = gguf.ReaderTensor
# Each is a number or a string. An array, which may be a whole vocabulary, is a function that returns it as a list.
Settings: TypeAlias = dict[str, Any]

_LENGTH = struct.Struct("<Q")
_FIRST_PART = re.compile(r"(.*)-00001-of-(\d{5})(\.gguf)")
_ARRAY_HEADER_SIZE = 12  # the type of the items, and their count
_MOST_AXES = 32  # as in NumPy 1


def shape_of(tensor: Tensor) -> tuple[int, ...]:
    """In NumPy's order, which is the reverse of the file's."""
    return tuple(reversed(tensor.shape.tolist()))


class _Reader(gguf.GGUFReader):
    """The package's reader trusts every length, and spends seconds and an array on each word of the vocabulary.

    It has no public way to change either, so this overrides three of its private methods. That is why the extra
    admits only the versions of the package that CI tests.
    """

    def _get(self, offset: int, dtype: DTypeLike, count: int = 1, override_order: Any = None) -> NDArray[Any]:
        if self.byte_order != "I":
            raise ValueError("it is big-endian")
        end = int(offset) + np.dtype(dtype).itemsize * int(count)
        if end > len(self.data):
            raise ValueError(f"the file is cut short or damaged: it has {len(self.data)} bytes, but needs {end}")
        return np.frombuffer(self.data, dtype, int(count), int(offset))

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> tuple[int, list[NDArray[Any]], list[int], list[Any]]:
        """An array stays one run of bytes until someone asks for its items."""
        if raw_type != gguf.GGUFValueType.ARRAY:
            return super()._get_field_parts(orig_offs, raw_type)
        kind, count = self._array_header(orig_offs)
        end, scalar = orig_offs + _ARRAY_HEADER_SIZE, self.gguf_scalar_to_np.get(kind)
        smallest_size = self._get(end, scalar or np.uint64, count).nbytes
        if scalar:
            end += smallest_size
        elif kind == gguf.GGUFValueType.STRING:
            for _ in range(count):
                end += _LENGTH.size + _LENGTH.unpack_from(self.data.data, end)[0]
        else:
            for _ in range(count):
                end += self._get_field_parts(end, kind)[0]
        return end - orig_offs, [self._get(orig_offs, np.uint8, end - orig_offs)], [0], [gguf.GGUFValueType.ARRAY]

    def _build_tensors(self, start_offs: int, fields: list[gguf.ReaderField]) -> None:
        tensors = []
        for field in fields:
            *name_and_rank, sizes, kind, offset = field.parts
            try:
                self._check_entry(int(start_offs), sizes.tolist(), kind.item(), offset.item())
                if len(sizes) == 0:  # The package cannot shape a bfloat16 scalar, so it is read as a vector of one.
                    field = field._replace(parts=[*name_and_rank, np.ones(1, sizes.dtype), kind, offset])
                super()._build_tensors(start_offs, [field])
            except ValueError as error:
                raise ValueError(f"tensor {field.name}: {error}") from error
            tensors.append(self.tensors[0]._replace(shape=sizes))
        self.tensors = tensors

    def _array_header(self, offset: int) -> tuple[gguf.GGUFValueType, int]:
        return gguf.GGUFValueType(self._get(offset, np.uint32).item()), self._get(offset + 4, np.uint64).item()

    def _check_entry(self, start: int, sizes: list[int], kind: int, offset: int) -> None:
        if offset % int(self.alignment) or len(sizes) > _MOST_AXES or math.prod(filter(None, sizes)) >> 58:
            raise ValueError(f"its shape {sizes[:5]} or its offset {offset} is damaged")
        self._get(start + offset, np.uint8, 0)
        if kind not in gguf.GGML_QUANT_SIZES:
            raise ValueError(f"its type, number {kind}, is unknown to this version of the gguf package")


def _check_layout(reader: _Reader, path: Path) -> None:
    """Tensors lie end to end but for padding, so a damaged type, shape or count shows as bytes that nothing owns."""
    alignment, end, previous = int(reader.alignment), int(reader.data_offset), "the header"

    def padded(offset: int) -> int:
        return offset + -offset % alignment

    for tensor in sorted(reader.tensors, key=lambda each: (each.data_offset, each.n_bytes)):
        if tensor.data_offset < end:
            raise ValueError(f"{previous}: it overlaps tensor {tensor.name}, so the file is damaged")
        if tensor.data_offset > padded(end):
            gap = f"a gap of {tensor.data_offset - end} bytes"
            raise ValueError(f"{previous}: {gap} lies before tensor {tensor.name}, so the file is damaged")
        end, previous = tensor.data_offset + tensor.n_bytes, f"tensor {tensor.name}"
    if (left_over := len(reader.data) - padded(end)) > 0:
        # It is no error, because some tools append data of their own.
        warnings.warn(f"{path} has {left_over} bytes left over after {previous}, so it may be damaged", stacklevel=5)


def _read(path: Path) -> _Reader:
    try:
        reader = _Reader(path)
    except (KeyError, OverflowError, RecursionError, struct.error) as error:
        raise ValueError(f"the file is cut short or damaged: {error}") from error
    _check_layout(reader, path)
    return reader


def _text(data: bytes) -> str:
    """Files in use hold strings that are not valid UTF-8."""
    return data.decode(errors="replace")


def _items_of(name: str, array: NDArray[np.uint8]) -> list[Any]:
    """The reader has checked every length in these bytes."""
    data = array.tobytes()
    kind, count = struct.unpack_from("<IQ", data)
    if scalar := _Reader.gguf_scalar_to_np.get(kind):
        return list(np.frombuffer(data, scalar, count, _ARRAY_HEADER_SIZE).tolist())
    if kind != gguf.GGUFValueType.STRING:
        raise ValueError(f"its {name} is an array of arrays")
    items, end = [], _ARRAY_HEADER_SIZE
    for _ in range(count):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(data, end)[0]
        items.append(_text(data[start:end]))
    return items


def _value_of(field: gguf.ReaderField) -> object:
    if field.types[0] == gguf.GGUFValueType.ARRAY:
        return functools.partial(_items_of, field.name, field.parts[-1])
    return _text(field.parts[-1].tobytes()) if field.types[0] == gguf.GGUFValueType.STRING else field.contents()


def _settings_of(reader: _Reader) -> Settings:
    return {name: _value_of(field) for name, field in reader.fields.items()}


def number(settings: Settings, name: str, default: Any = None) -> Any:
    """A setting that must be a number if it is there."""
    if name in settings and not isinstance(settings[name], int | float):
        raise ValueError(f"its {name} is not a number")
    return settings.get(name, default)


def _later_parts(path: Path, settings: Settings) -> list[Path]:
    count, named = number(settings, "split.count", 0), _FIRST_PART.fullmatch(path.name)
    if count <= 1:
        return []
    if settings.get("split.no") or not named or int(named[2]) != count:
        raise ValueError(f"it is one of {count} parts; give the first, whose name ends in -00001-of-{count:05}.gguf")
    return [path.with_name(f"{named[1]}-{part:05}-of-{named[2]}{named[3]}") for part in range(2, int(count) + 1)]


def read_model(path: Path) -> tuple[Settings, list[Tensor]]:
    """The settings and the mapped tensors of the model that is in `path`, or starts there."""
    first = _read(path)
    settings, tensors = _settings_of(first), first.tensors
    later_parts = _later_parts(path, settings)
    for index, part in enumerate(later_parts, 1):
        try:
            reader = _read(part)
            if _settings_of(reader).get("split.no") != index:
                raise ValueError(f"it is not part {index + 1} of a model")
        except ValueError as error:
            raise ValueError(f"{part.name}: {error}") from error
        tensors += reader.tensors
    for name, next_name in itertools.pairwise(sorted(tensor.name for tensor in tensors)):
        if name == next_name:
            raise ValueError(f"tensor {name}: it is there twice")
    if later_parts and number(settings, "split.tensors.count", len(tensors)) != len(tensors):
        raise ValueError(f"its parts hold {len(tensors)} tensors, but should hold {settings['split.tensors.count']}")
    return settings, tensors
