"""Output stages: what `matmul` makes of each exact sum as it writes it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from acl_py import _stored
from acl_py._bind import _slabs, _values
from acl_py._bind._arrays import read_array
from acl_py._bind._values import Activation
from acl_py.runtime._floats import in_standard_floats

_ROUNDINGS = ("onnx", "gemmlowp", "ruy", "twice_up")
_INT32_MAX = 2**31 - 1


def _per_column(name: str, array: NDArray[Any]) -> NDArray[Any]:
    if array.size != 1 and array.size != array.shape[-1]:
        raise ValueError(f"{name} must be a scalar or have one value per column, not shape {array.shape}")
    return array.reshape(() if array.size == 1 else -1)


def _unbroadcast(convert: Callable[[NDArray[Any]], NDArray[Any]], array: NDArray[Any]) -> NDArray[Any]:
    """Convert a repeated value only once. A stage cannot know yet whether a huge broadcast fits its product."""
    distinct = _slabs.without_repeats(array)
    return convert(array) if distinct is array else np.broadcast_to(convert(distinct), array.shape)


def _floats(name: str, value: object) -> NDArray[np.float32]:
    return _unbroadcast(lambda array: _values.checked_floats(name, array), _values.real_array(name, value))


def _integers(name: str, value: object, low: int) -> NDArray[np.int32]:
    if type(value) is int:
        return _values.checked_integers(name, value, low, _INT32_MAX)
    given = _per_column(name, read_array(name, value))
    return _unbroadcast(lambda array: _values.checked_integers(name, array, low, _INT32_MAX), given)


def _fixed_point_of(scale: NDArray[np.float64]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    fraction, exponent = np.frexp(_slabs.without_repeats(scale))
    magnitude = np.floor(np.abs(fraction) * 2.0**31 + 0.5)
    carried = magnitude == 2.0**31
    multiplier = _values.frozen(np.asarray(np.copysign(np.where(carried, 2.0**30, magnitude), fraction)), np.int32)
    shift = _values.frozen(np.asarray(-(exponent + carried)), np.int32)
    return np.broadcast_to(multiplier, scale.shape), np.broadcast_to(shift, scale.shape)


class _Immutable:
    __slots__ = ()

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def _set(self, **fields: object) -> None:
        for name, value in fields.items():
            object.__setattr__(self, name, value)


class Requantize(_Immutable):
    """Scale each sum, round it, add `zero_point`, saturate to `dtype` (int8, uint8 or int16), then clamp.

    `scale` is `a_scale * b_scale / out_scale`, a scalar or one per column. `rounding` names the rule that is
    matched bit for bit: "onnx" (ONNX Runtime's), "gemmlowp", "ruy" or "twice_up" (LiteRT's built-in x86 kernels').
    """

    __slots__ = ("_bounds", "_given_scale", "clamp", "dtype", "multiplier", "rounding", "scale", "shift", "zero_point")
    scale: NDArray[np.float32] | None
    multiplier: NDArray[np.int32] | None
    shift: NDArray[np.int32] | None
    zero_point: int
    dtype: np.dtype[Any]
    rounding: str
    clamp: tuple[int, int] | None
    _bounds: tuple[int, int]
    _given_scale: NDArray[np.float64] | None

    @in_standard_floats
    def __init__(
        self,
        scale: ArrayLike,
        zero_point: ArrayLike = 0,
        dtype: DTypeLike = np.int8,
        *,
        rounding: str = "onnx",
        clamp: tuple[int, int] | None = None,
    ) -> None:
        self._set_output(zero_point, dtype, rounding, clamp)
        given = _per_column("scale", _values.real_array("scale", scale))
        single, double = _floats("scale", given), _unbroadcast(lambda array: _values.frozen(array, np.float64), given)
        multiplier, shift = (None, None) if rounding == "onnx" else _fixed_point_of(double)
        self._set(scale=single, _given_scale=double, multiplier=multiplier, shift=shift)

    @classmethod
    def fixed_point(
        cls,
        multiplier: ArrayLike,
        shift: ArrayLike,
        zero_point: ArrayLike = 0,
        dtype: DTypeLike = np.int8,
        *,
        rounding: str = "gemmlowp",
        clamp: tuple[int, int] | None = None,
    ) -> "Requantize":
        """Use the scale `multiplier / 2**31 / 2**shift`. A positive `shift` is to the right, unlike TFLite's."""
        stage = cls.__new__(cls)
        stage._set_output(zero_point, dtype, rounding, clamp)
        if rounding == "onnx":
            raise ValueError("rounding='onnx' works in float32: give Requantize a scale, or use another rounding")
        multipliers, shifts = _integers("multiplier", multiplier, 0), _integers("shift", shift, -_INT32_MAX)
        if multipliers.ndim and shifts.ndim and multipliers.size != shifts.size:
            raise ValueError(f"multiplier has length {multipliers.size}, but shift has length {shifts.size}")
        stage._set(scale=None, _given_scale=None, multiplier=multipliers, shift=shifts)
        return stage

    def _with_fixed_point(self, multiplier: NDArray[np.int32], shift: NDArray[np.int32]) -> "Requantize":
        """This stage for some of its columns, whose multipliers are negative where their scales were."""
        stage = Requantize.fixed_point(0, shift, self.zero_point, self.dtype, rounding=self.rounding, clamp=self.clamp)
        stage._set(multiplier=_integers("multiplier", multiplier, -_INT32_MAX))
        return stage

    def _set_output(self, zero_point: object, dtype: object, rounding: str, clamp: tuple[int, int] | None) -> None:
        if not isinstance(rounding, str) or rounding not in _ROUNDINGS:
            raise ValueError(f"rounding must be 'onnx', 'gemmlowp', 'ruy' or 'twice_up', not {rounding!r}")
        result = _values.checked_dtype("dtype", dtype, ("int8", "uint8", "int16"))
        low, high = int(np.iinfo(result).min), int(np.iinfo(result).max)
        if (given := read_array("zero_point", zero_point)).size != 1:
            raise ValueError(f"zero_point must be a scalar, not shape {given.shape}")
        zero = _values.checked_integers("zero_point", zero_point, low, high)
        if clamp is not None:
            _values.checked_bounds("clamp", clamp)
            first, last = _values.checked_integers("clamp", clamp, -_INT32_MAX - 1, _INT32_MAX).tolist()
            if first > high or last < low:
                raise ValueError(f"clamp {clamp} lies outside the range of {result}")
            clamp, low, high = (first, last), max(low, first), min(high, last)
        self._set(zero_point=zero.item(), dtype=result, rounding=rounding, clamp=clamp, _bounds=(low, high))

    def _fields(self) -> dict[str, object]:
        fields: dict[str, object] = {"scale": self._given_scale}
        if self._given_scale is None:
            fields = {"multiplier": self.multiplier, "shift": self.shift}
        output = {"zero_point": self.zero_point, "dtype": self.dtype.name, "rounding": self.rounding}
        return {**fields, **output, "clamp": self.clamp}

    def __reduce__(self) -> tuple[Any, ...]:
        factor = self.multiplier if self.scale is None else self._given_scale
        is_old = self.rounding != "twice_up" and _values.fits_format_1(None, np.asarray(factor))
        return _stored.reduce("Requantize", 1 if is_old else 2, **self._fields())

    def __repr__(self) -> str:
        return _call_text("Requantize.fixed_point" if self.scale is None else "Requantize", self._fields())


class Dequantize(_Immutable):
    """Give float32 `activation(sum * (a_scale * b_scale) + bias)`.

    A 1-D `a_scale` is per row, a 1-D `b_scale` or `bias` per column. With more axes they broadcast to
    `(..., M, 1)` and `(..., 1, N)`. `activation` is None, "relu", "relu6", `(low, high)`, "gelu", "gelu_tanh"
    or "silu".
    """

    __slots__ = ("_bounds", "a_scale", "activation", "b_scale", "bias")
    a_scale: NDArray[np.float32]
    b_scale: NDArray[np.float32]
    bias: NDArray[np.float32] | None
    activation: Activation
    _bounds: tuple[float, float]

    def __init__(
        self,
        a_scale: ArrayLike = 1.0,
        b_scale: ArrayLike = 1.0,
        *,
        bias: ArrayLike | None = None,
        activation: Activation = None,
    ) -> None:
        self._set(
            a_scale=_floats("a_scale", a_scale),
            b_scale=_floats("b_scale", b_scale),
            bias=None if bias is None else _floats("bias", bias),
            activation=_values.checked_activation(activation),
            _bounds=_values.activation_bounds(activation),
        )

    @property
    def dtype(self) -> np.dtype[np.float32]:
        return np.dtype(np.float32)

    def _fields(self) -> dict[str, object]:
        return {"a_scale": self.a_scale, "b_scale": self.b_scale, "bias": self.bias, "activation": self.activation}

    def __reduce__(self) -> tuple[Any, ...]:
        is_old = _values.fits_format_1(self.activation, self.a_scale, self.b_scale)
        return _stored.reduce("Dequantize", 1 if is_old else 2, **self._fields())

    def __repr__(self) -> str:
        return _call_text("Dequantize", self._fields())


def _call_text(name: str, fields: dict[str, object]) -> str:
    def text(value: object) -> str:
        if isinstance(value, np.ndarray):
            return np.array2string(value, separator=", ", threshold=8)
        return repr(value)

    return f"{name}({', '.join(f'{field}={text(value)}' for field, value in fields.items())})"


def _load_requantize(**fields: Any) -> Requantize:
    return Requantize(**fields) if "scale" in fields else Requantize.fixed_point(**fields)


_stored.register("Requantize", _load_requantize)
_stored.register("Dequantize", Dequantize)
