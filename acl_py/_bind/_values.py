"""Checks on scales, biases, zero points and activations. Each returns a private, read-only copy."""

import math
import numbers
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from acl_py._bind._arrays import read_array

Activation: TypeAlias = str | tuple[float, float] | None

_NAMED_ACTIVATIONS = {"relu": (0.0, math.inf), "relu6": (0.0, 6.0)}


def frozen(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        copy = np.array(array, dtype=dtype, order="C")
    copy.flags.writeable = False
    return copy


def checked_dtype(name: str, value: Any, allowed: tuple[str, ...]) -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] = np.dtype(value)
    except TypeError:
        raise TypeError(f"{name} must be one of {', '.join(allowed)}, not {value!r}") from None
    if dtype.name not in allowed or not dtype.isnative:
        raise TypeError(f"{name} must be one of {', '.join(allowed)}, not {dtype}")
    return dtype


def real_array(name: str, value: object) -> NDArray[Any]:
    array = read_array(name, value)
    if array.dtype.kind not in "fiu":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def checked_floats(name: str, value: object) -> NDArray[np.float32]:
    array = frozen(real_array(name, value), np.float32)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite in float32, but holds {'NaN' if np.isnan(array).any() else 'inf'}")
    return array


def checked_scale(name: str, value: object) -> NDArray[np.float32]:
    given = real_array(name, value)
    if given.size and given.min() < 0:
        raise ValueError(f"{name} must not be negative, but holds {given.min()}")
    return checked_floats(name, given)


def checked_integers(name: str, value: object, low: int, high: int, dtype: DTypeLike = np.int32) -> NDArray[Any]:
    array = read_array(name, value)
    if type(value) is int:
        extremes = [value]
    elif array.dtype.kind in "iu":
        extremes = [int(array.min()), int(array.max())] if array.size else []
    else:
        raise TypeError(f"{name} must hold integers, not {array.dtype}")
    for extreme in extremes:
        if not low <= extreme <= high:
            raise ValueError(f"{name} must be from {low} to {high}, but holds {extreme}")
    return frozen(array, dtype)


def as_float(name: str, value: numbers.Real) -> float:
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large for a float") from None


def checked_bounds(name: str, value: Any) -> tuple[float, float]:
    try:
        low, high = value
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a pair (low, high), not {value!r}") from None
    if not (isinstance(low, numbers.Real) and isinstance(high, numbers.Real)):
        raise TypeError(f"{name} must be a pair of numbers, not {value!r}")
    if not low <= high:
        raise ValueError(f"{name} has low above high, or NaN: {value!r}")
    return as_float(name, low), as_float(name, high)


def checked_activation(activation: object) -> Activation:
    if isinstance(activation, str) and activation not in _NAMED_ACTIVATIONS:
        raise ValueError(f"activation must be None, 'relu', 'relu6' or (low, high), not {activation!r}")
    if activation is None or isinstance(activation, str):
        return activation
    return checked_bounds("activation", activation)


def activation_bounds(activation: object) -> tuple[float, float]:
    checked = checked_activation(activation)
    if checked is None:
        return -math.inf, math.inf
    return _NAMED_ACTIVATIONS[checked] if isinstance(checked, str) else checked
