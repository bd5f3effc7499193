"""Checks on scales, biases, zero points and activations. Each `checked_` array is a private, read-only copy."""

import math
import numbers
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from acl_py._bind import _slabs
from acl_py._bind._arrays import read_array
from acl_py._bind._curves import CURVES
from acl_py.runtime._floats import in_standard_floats

Activation: TypeAlias = str | tuple[float, float] | None

_NAMED_ACTIVATIONS = {"relu": (0.0, math.inf), "relu6": (0.0, 6.0), **dict.fromkeys(CURVES, (-math.inf, math.inf))}


def frozen(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    copy = _slabs.copied(array, dtype)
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


def _is_float(dtype: np.dtype[Any]) -> bool:
    """NumPy knows those of other packages, such as ml_dtypes' bfloat16, only by their casts."""
    return dtype.kind == "f" or (dtype.kind == "V" and np.can_cast(dtype, "f4") and not np.can_cast(dtype, "i8"))


def _numbers(name: str, value: Any) -> NDArray[Any]:
    """PyTorch gives NumPy neither the floats that NumPy lacks nor a tensor that records gradients."""
    if getattr(getattr(value, "dtype", None), "is_floating_point", None) is True and hasattr(value, "detach"):
        value = value.detach()
        if value.element_size() < 4 and not str(value.dtype).endswith(".float16"):
            try:
                value = value.float()
            except NotImplementedError:
                raise TypeError(f"{name} has dtype {value.dtype}, which cannot be widened to float32") from None
    return read_array(name, value)


def real_array(name: str, value: object) -> NDArray[Any]:
    """Integers, or floats of any type that `astype` widens."""
    array = _numbers(name, value)
    if array.dtype.kind not in "iu" and not _is_float(array.dtype):
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def float_array(name: str, value: object) -> NDArray[Any]:
    """Floats of any type that `astype` widens, or Python's integers."""
    array = _numbers(name, value)
    if not _is_float(array.dtype) and not (array.dtype.kind == "i" and isinstance(value, int | list | tuple)):
        raise TypeError(f"{name} must hold floating-point numbers, not {array.dtype}")
    return array


def checked_floats(name: str, value: object) -> NDArray[np.float32]:
    array = frozen(real_array(name, value), np.float32)
    for slab in _slabs.slabs(array.shape):
        if not np.isfinite(array[slab]).all():
            cause = "NaN" if np.isnan(array[slab]).any() else "inf"
            raise ValueError(f"{name} must be finite in float32, but holds {cause}")
    return array


def checked_integers(name: str, value: object, low: int, high: int, dtype: DTypeLike = np.int32) -> NDArray[Any]:
    array = read_array(name, value)
    if type(value) is int:
        extremes = value, value
    elif array.dtype.kind in "iu":
        extremes = _slabs.extremes(array)
    else:
        raise TypeError(f"{name} must hold integers, not {array.dtype}")
    for extreme in extremes if array.size else ():
        if not low <= extreme <= high:
            raise ValueError(f"{name} must be from {low} to {high}, but holds {extreme}")
    return frozen(array, dtype)


@in_standard_floats
def as_float(name: str, value: Any) -> float:
    """A real number, which may be a scalar of any float type."""
    if not isinstance(value, numbers.Real):
        scalar = _numbers(name, value) if getattr(value, "shape", None) == () else None
        if scalar is None or not _is_float(scalar.dtype):
            raise TypeError(f"{name} must be a real number, not {type(value).__name__}")
        value = scalar
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large for a float") from None


def checked_bounds(name: str, value: Any) -> tuple[float, float]:
    try:
        first, second = value
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a pair (low, high), not {value!r}") from None
    low, high = as_float(f"{name}'s low", first), as_float(f"{name}'s high", second)
    if not low <= high:
        raise ValueError(f"{name} has low above high, or NaN: {value!r}")
    return low, high


def checked_activation(activation: object) -> Activation:
    if isinstance(activation, str) and activation not in _NAMED_ACTIVATIONS:
        names = ", ".join(map(repr, _NAMED_ACTIVATIONS))
        raise ValueError(f"activation must be None, {names} or (low, high), not {activation!r}")
    if activation is None or isinstance(activation, str):
        return activation
    return checked_bounds("activation", activation)


def activation_bounds(activation: object) -> tuple[float, float]:
    checked = checked_activation(activation)
    if checked is None:
        return -math.inf, math.inf
    return _NAMED_ACTIVATIONS[checked] if isinstance(checked, str) else checked


def fits_format_1(activation: Activation, *scales: NDArray[Any]) -> bool:
    return activation not in CURVES and not any((_slabs.without_repeats(scale) < 0).any() for scale in scales)
