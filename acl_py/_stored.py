"""The pickle format: `load(kind, format, fields)`, with arrays as (dtype, shape, bytes).

Stored pickles name this module and `load`, so neither may ever move. They name nothing of NumPy's,
whose own pickles differ between its versions.
"""

import math
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

FORMAT = 1
_ARRAY_TYPES = ("|i1", "|u1", "<i4", "<f4", "<f8")
_builders: dict[str, Callable[..., object]] = {}


def register(kind: str, build: Callable[..., object]) -> None:
    """`build(**fields)` must validate the fields as it would a user's arguments."""
    _builders[kind] = build


def reduce(kind: str, **fields: object) -> tuple[Callable[..., object], tuple[str, int, dict[str, object]]]:
    return load, (kind, FORMAT, {name: _encode(value) for name, value in fields.items()})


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
    """A pickle that this release cannot open."""


def load(kind: str, format: int, fields: dict[str, object]) -> object:
    if format != FORMAT:
        raise StoredFormatError(
            f"this {kind} was stored in format {format!r}, but this release of acl_py reads up to format {FORMAT}"
        )
    try:
        return _builders[kind](**{name: _decode(value) for name, value in fields.items()})
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise StoredFormatError(f"this stored {kind} is inconsistent: {error}") from error
