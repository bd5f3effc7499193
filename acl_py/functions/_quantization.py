"""`quantize` and `dequantize`."""

import math
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from acl_py._bind import _quantize, _slabs, _values
from acl_py._bind._arrays import read_array
from acl_py._bind._checks import checked_integer
from acl_py.runtime._floats import in_standard_floats

Axis: TypeAlias = int | tuple[int, ...] | None


def _axes(axis: Axis) -> tuple[int, ...]:
    return () if axis is None else tuple(axis) if isinstance(axis, tuple | list) else (axis,)


def parameter_shape(axis: Axis, shape: tuple[int, ...]) -> tuple[int, ...]:
    axes = [checked_integer("axis", one, -len(shape), len(shape) - 1) % len(shape) for one in _axes(axis)]
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis {axis} names an axis twice")
    return tuple(length if index in axes else 1 for index, length in enumerate(shape))


def aligned_to(name: str, parameter: NDArray[Any], axis: Axis, shape: tuple[int, ...]) -> NDArray[Any]:
    """Give a scale or zero point as many axes as the values have."""
    if parameter.size == 1:  # as in ONNX, the axis is then ignored, and may be out of range
        for one in _axes(axis):
            checked_integer("axis", one, -sys.maxsize, sys.maxsize)
        return parameter.reshape((1,) * len(shape))
    allowed = parameter_shape(axis, shape)
    if parameter.ndim == 1 and axis is None:
        raise ValueError(f"{name} has {parameter.size} values, so axis must say which axis they belong to")
    if parameter.ndim == 1 and np.size(axis or 0) == 1:
        if parameter.size != np.prod(allowed):
            raise ValueError(f"{name} must have length {np.prod(allowed)} for axis {axis}, not {parameter.size}")
        return parameter.reshape(allowed)
    allowed = shape if axis is None else allowed
    padded = (1,) * (len(shape) - parameter.ndim) + parameter.shape
    if len(padded) > len(shape) or any(own not in (1, full) for own, full in zip(padded, allowed, strict=True)):
        raise ValueError(f"{name} must broadcast to {allowed}, but has shape {parameter.shape}")
    return parameter.reshape(padded)


def checked_parameters(
    scale: object, zero_point: object, dtype: np.dtype[Any], axis: Axis, shape: tuple[int, ...]
) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    limits = np.iinfo(dtype)
    given_scales = aligned_to("scale", _values.real_array("scale", scale), axis, shape)
    given_zeros = aligned_to("zero_point", read_array("zero_point", zero_point), axis, shape)
    scales = _values.checked_floats("scale", given_scales)
    zeros = _values.checked_integers(
        "zero_point", zero_point if type(zero_point) is int else given_zeros, limits.min, limits.max
    )
    scales, zeros = np.broadcast_arrays(scales, zeros)
    return _slabs.contiguous(scales, np.float32), _slabs.contiguous(zeros, np.int32)


def check_choices(symmetric: object, scale: object, zero_point: object) -> None:
    if not isinstance(symmetric, int | np.bool_ | None):
        raise TypeError(f"symmetric must be True, False or None, not {type(symmetric).__name__}")
    if scale is None and zero_point is not None:
        raise ValueError("zero_point needs scale; without it both come from the data")


def usual_zero_point(dtype: np.dtype[Any], symmetric: bool | None) -> int:
    """For a scale that is given without one."""
    return 128 if symmetric and dtype == np.uint8 else 0


def given_parameters(
    scale: object, zero_point: object, dtype: np.dtype[Any], symmetric: bool | None, axis: Axis, shape: tuple[int, ...]
) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """The checked scales and zero points that a caller of `quantize` chose."""
    usual = usual_zero_point(dtype, symmetric)
    scales, zeros = checked_parameters(scale, usual if zero_point is None else zero_point, dtype, axis, shape)
    if not scales.all():
        raise ValueError("scale must not be 0 in float32")
    if symmetric and (zeros != usual).any():
        raise ValueError(f"symmetric=True means a zero_point of {usual} for {dtype}")
    return scales, zeros


def returned_shape(aligned: tuple[int, ...], axis: Axis) -> tuple[int, ...]:
    """The shape in which `quantize` returns parameters, from the one that has as many axes as the values."""
    if isinstance(axis, tuple | list):
        return aligned
    if axis is not None and -len(aligned) <= axis < len(aligned):
        return (math.prod(aligned),)
    return () if math.prod(aligned) == 1 else aligned


def quantized_dtype(values: NDArray[Any]) -> np.dtype[Any]:
    return _values.checked_dtype("the dtype of values", values.dtype, ("int8", "uint8", "int16", "int32"))


def _reordered(array: NDArray[Any], order: NDArray[np.intp]) -> NDArray[Any]:
    return _slabs.contiguous(array.transpose(order), array.dtype)


@in_standard_floats
def quantize_named(
    name: str,
    x: object,
    dtype: DTypeLike,
    axis: Axis,
    symmetric: bool | None = None,
    scale: ArrayLike | None = None,
    zero_point: ArrayLike | None = None,
    threads: int | None = None,
) -> tuple[NDArray[Any], Any, Any]:
    """`quantize`, with errors that call the input `name`."""
    real = _values.float_array(name, x)
    values = np.empty(real.shape, _values.checked_dtype("dtype", dtype, ("int8", "uint8")))
    check_choices(symmetric, scale, zero_point)
    if scale is None:
        shape = parameter_shape(axis, real.shape)
        scales, zeros = np.empty(shape, np.float32), np.empty(shape, np.int32)
        symmetric = values.dtype == np.int8 if symmetric is None else symmetric
    else:
        scales, zeros = given_parameters(scale, zero_point, values.dtype, symmetric, axis, real.shape)

    # Floats are read in the order in which they lie, since bytes are far cheaper to transpose.
    order = None if real.flags.c_contiguous else np.argsort([-abs(stride) for stride in real.strides], kind="stable")
    if order is not None:
        real, scales, zeros = real.transpose(order), _reordered(scales, order), _reordered(zeros, order)
    real, values = _slabs.contiguous(real, np.float32), values.reshape(real.shape)
    if scale is None:
        _quantize.choose_scales(name, real, values, scales, zeros, bool(symmetric), threads)
    _quantize.convert(name, real, values, scales, zeros, True, threads)
    if order is not None:
        values, scales, zeros = (_reordered(part, np.argsort(order)) for part in (values, scales, zeros))

    returned = returned_shape(scales.shape, axis)
    scales = scales if scale is None else scales.copy()
    return values, scales.reshape(returned)[()], zeros.astype(values.dtype).reshape(returned)[()]


def quantize(
    x: object,
    dtype: DTypeLike = np.int8,
    *,
    axis: Axis = None,
    symmetric: bool | None = None,
    scale: ArrayLike | None = None,
    zero_point: ArrayLike | None = None,
    threads: int | None = None,
) -> tuple[NDArray[Any], Any, Any]:
    """Return `(values, scale, zero_point)`, with `values = saturate(round(x / scale) + zero_point)` in float32.

    `axis` names the axis, or tuple of axes, with one scale per index. Without `scale` it comes from the data:
    symmetric by default for int8, and from the range widened to include 0 for uint8.
    """
    return quantize_named("x", x, dtype, axis, symmetric, scale, zero_point, threads)


def dequantize(
    values: object,
    scale: ArrayLike,
    zero_point: ArrayLike | None = 0,
    *,
    axis: Axis = None,
    threads: int | None = None,
) -> NDArray[np.float32]:
    """Return float32 `(values - zero_point) * scale` for int8, uint8, int16 or int32 `values`."""
    array = read_array("values", values)
    dtype = quantized_dtype(array)
    real = np.empty(array.shape, np.float32)
    scales, zeros = checked_parameters(scale, 0 if zero_point is None else zero_point, dtype, axis, array.shape)
    _quantize.convert("values", real, _slabs.contiguous(array, dtype), scales, zeros, False, threads)
    return real
