"""The stored formats. A pickle is `load(kind, format, fields)`, with arrays as (dtype, shape, bytes).

Stored pickles name this module and `load`, so neither may ever move. They name nothing of NumPy's,
whose own pickles differ between its versions.
"""

import contextlib
import math
import pickle
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMAT = 2
_ARRAY_TYPES = ("|i1", "|u1", "<i4", "<f2", "<f4", "<f8")
_INTEGER_FIELDS = ("in_features", "bits", "block_size", "rotate")
_builders: dict[str, tuple[Callable[..., object], ...]] = {}


def register(kind: str, *builders: Callable[..., object]) -> None:
    """A builder for each format from 1 on; the last also serves for later ones.

    `builder(**fields)` must validate the fields as it would a user's arguments.
    """
    _builders[kind] = builders


def reduce(
    kind: str, format: int = 1, /, **fields: object
) -> tuple[Callable[..., object], tuple[str, int, dict[str, object]]]:
    """Give the oldest `format` that holds the fields, so that as many releases as possible open them."""
    return load, (kind, format, {name: _encode(value) for name, value in fields.items()})


def _encode(value: object) -> object:
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.str, "shape": value.shape, "data": value.tobytes()}
    return value


def _decode(value: Any) -> object:
    if not isinstance(value, dict):
        return value
    dtype, shape, data = value["dtype"], value["shape"], value["data"]
    if dtype not in _ARRAY_TYPES or min(shape, default=0) < 0:
        raise ValueError(f"an array has dtype {dtype!r} and shape {shape}")
    if math.prod(shape) * np.dtype(dtype).itemsize != len(data):
        raise ValueError(f"an array of shape {shape} and dtype {dtype!r} holds {len(data)} bytes")
    return np.frombuffer(data, dtype).reshape(shape)


class StoredFormatError(pickle.UnpicklingError, ValueError):
    """Stored data that this release cannot open."""


def check_format(kind: str, format: object) -> None:
    if type(format) is not int or not 1 <= format <= FORMAT:
        raise StoredFormatError(
            f"this {kind} was stored in format {format!r}, but this release of acl_py reads up to format {FORMAT}"
        )


@contextlib.contextmanager
def _opening(kind: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise StoredFormatError(f"this stored {kind} is inconsistent: {cause}") from error


def load(kind: str, format: int, fields: dict[str, object]) -> object:
    check_format(kind, format)
    with _opening(kind):
        return _builders[kind][:format][-1](**{name: _decode(value) for name, value in fields.items()})


def to_arrays(fields: Mapping[str, object]) -> dict[str, NDArray[Any]]:
    """The fields as arrays alone. None is an empty array of bool, so that a lost field is noticed."""
    return {name: _as_array(value) for name, value in {"format": FORMAT, **fields}.items()}


def _as_array(value: object) -> NDArray[Any]:
    if isinstance(value, str):
        return np.array(list(value.encode()), np.uint8)
    dtype = bool if value is None else np.int64 if isinstance(value, int) else None
    return np.array(() if value is None else value, dtype, order="C")


def _as_field(name: str, array: NDArray[Any]) -> object:
    if array.dtype == bool and array.size == 0:
        return None
    if name == "activation" and array.dtype == np.uint8:
        return array.tobytes().decode()
    return array.item() if name in _INTEGER_FIELDS and array.dtype.kind in "iu" and array.size == 1 else array


def from_arrays(kind: str, arrays: Mapping[str, NDArray[Any]], build: Callable[..., object]) -> None:
    with _opening(kind):
        format = arrays["format"].item()
    check_format(kind, format)
    with _opening(kind):
        build(**{name: _as_field(name, array) for name, array in arrays.items() if name != "format"})
