"""A dynamically quantized convolution layer."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from acl_py import _stored
from acl_py._bind import _slabs, _values
from acl_py._bind._arrays import read_array
from acl_py._bind._values import Activation
from acl_py.functions._conv._call import ConvCall
from acl_py.functions._conv._filters import check_filter_shape, pack_filters
from acl_py.functions._linear._inputs import InputTransform, row_slabs
from acl_py.functions._linear._layer import _check_float_fields, restore_from_arrays
from acl_py.functions._linear._weights import one_per_output
from acl_py.functions._quantization import quantize_named
from acl_py.runtime._floats import StandardFloats

# Mixing fewer channels than this, such as a photograph's three, would gain nothing and take longer than the layer.
_FEWEST_ROTATED = 8


def _transform_for(shape: tuple[int, ...], groups: object, rotate: object) -> InputTransform:
    """It applies to each group of channels, in a pixel and in a tap of the weights alike."""
    check_filter_shape("weight", shape, groups)
    if shape[-1] == 0:
        raise ValueError(f"weight must have input channels, but has shape {shape}")
    transform = InputTransform((shape[0], shape[-1]), rotate, None)
    return transform if shape[-1] >= _FEWEST_ROTATED else InputTransform((shape[0], shape[-1]), None, None)


def _quantized(real: NDArray[Any], transform: InputTransform) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    size = math.prod(real.shape[1:])
    values, scale = np.empty((len(real), size), np.int8), np.empty(len(real), np.float32)
    for some in row_slabs(len(real), size):
        taps = transform.applied_to(real[some].reshape(-1, real.shape[-1]))
        values[some], scale[some], _ = quantize_named("weight", taps.reshape(-1, size), np.int8, 0)
    return values.reshape(real.shape), scale


class Conv:
    """`activation(conv(x, weight) + bias)` from floats to float32, through an exact 8-bit convolution.

    Shapes and settings are those of `conv`, with channels last. `weight` is quantized once: symmetric int8 per output
    channel. Each call quantizes `x` to asymmetric uint8 per image. With one group, and either one axis of space or a
    1 x 1 kernel and no padding, each patch has a scale of its own instead.

    `rotate=64` mixes each run of 64 channels in a pixel before rounding, which saves accuracy where a few channels are
    far larger than the rest.
    """

    def __init__(
        self,
        weight: object,
        bias: ArrayLike | None = None,
        *,
        stride: int | Sequence[int] = 1,
        padding: int | str | Sequence[int | Sequence[int]] = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        activation: Activation = None,
        rotate: int | None = None,
    ) -> None:
        real = _values.float_array("weight", weight)
        values, scale = _quantized(real, _transform_for(real.shape, groups, rotate))
        self._set(values, scale, bias, stride, padding, dilation, groups, activation, rotate)

    def _set(
        self,
        weight: NDArray[Any],
        scale: object,
        bias: object,
        stride: object,
        padding: object,
        dilation: object,
        groups: int,
        activation: object,
        rotate: object,
    ) -> None:
        self._transform = _transform_for(weight.shape, groups, rotate)
        self._filters = pack_filters(weight, groups=groups)
        self._bind(scale, bias, activation, stride=stride, padding=padding, dilation=dilation)

    def _bind(self, scale: object, bias: object, activation: object, **settings: object) -> None:
        outputs = self.out_channels
        self._scale = _values.checked_floats("scale", one_per_output("scale", scale, outputs))
        self._bias = None if bias is None else _values.checked_floats("bias", one_per_output("bias", bias, outputs))
        self._activation = _values.checked_activation(activation)
        self._call = ConvCall(self._filters, self._scale, self._bias, self._activation, self._transform, **settings)

    def _sharing_filters(self, scale: object, bias: object, activation: object) -> "Conv":
        layer = Conv.__new__(Conv)
        layer._filters, layer._transform = self._filters, self._transform
        layer._bind(scale, bias, activation, **self._call.settings())
        return layer

    def _with_bias(self, bias: object) -> "Conv":
        return self._sharing_filters(self._scale, bias, self._activation)

    def _followed_by(self, factor: NDArray[Any], addend: NDArray[Any], activation: Activation) -> "Conv":
        """As Linear's."""
        bias = addend if self._bias is None else self._bias * factor + addend
        return self._sharing_filters(self._scale * factor, bias, activation)

    def _settings(self) -> dict[str, Any]:
        return {**self._call.settings(), "groups": self._filters.groups}

    @property
    def in_channels(self) -> int:
        return self._filters.shape[-1] * self._filters.groups

    @property
    def out_channels(self) -> int:
        return self._filters.shape[0]

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        parts = self._filters, self._scale, self._bias, self._transform.factors
        return sum(part.nbytes for part in parts if part is not None)

    def __call__(self, x: object, *, out: Any = None, threads: int | None = None) -> NDArray[np.float32]:
        return self._call.run(x, out, threads)

    def dequantize(self) -> NDArray[np.float32]:
        """The float32 weight that it stands for."""
        real = _slabs.copied(self._filters.unpack(), np.float32)
        with StandardFloats(), np.errstate(over="ignore"):
            real *= self._scale.reshape(-1, *[1] * (real.ndim - 1))
        taps = real.reshape(-1, real.shape[-1])
        for some in row_slabs(*taps.shape):
            self._transform.undo(taps[some], np.empty(0, np.float32))
        return real

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """All of the layer as plain arrays, for `from_arrays` in this or any later release, on any CPU."""
        return _stored.to_arrays(self._fields())

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "Conv":
        """The layer that gave these arrays from `to_arrays`."""
        layer = cls.__new__(cls)
        restore_from_arrays("Conv", arrays, layer._restore)
        return layer

    def _fields(self) -> dict[str, Any]:
        """A padding of "same" is stored as None."""
        settings = self._settings()
        return {
            "weight": self._filters.unpack(),
            "scale": self._scale,
            "bias": self._bias,
            **settings,
            "padding": None if settings["padding"] == "same" else settings["padding"],
            "activation": self._activation,
            "rotate": self._transform.rotate,
        }

    def _restore(self, **fields: Any) -> None:
        _check_float_fields(fields)
        fields["weight"] = read_array("weight", fields["weight"])
        _values.checked_dtype("the dtype of weight", fields["weight"].dtype, ("int8",))
        axes = fields["weight"].ndim - 2
        for name, shape in ("stride", (axes,)), ("dilation", (axes,)), ("padding", (axes, 2)):
            # The constructor's shorter forms would make a field that was cut mean something else.
            if fields[name] is not None and np.shape(fields[name]) != shape:
                raise ValueError(f"{name} must have shape {shape} to go with weight, not {np.shape(fields[name])}")
        if fields["padding"] is None:
            fields["padding"] = "same"
        self._set(**fields)

    def __reduce__(self) -> tuple[Any, ...]:
        return _stored.reduce("Conv", 2, **self._fields())

    def __repr__(self) -> str:
        shown = {
            "in_channels": self.in_channels,
            "out_channels": self.out_channels,
            "kernel": self._filters.shape[1:-1],
            **self._settings(),
            "bias": self._bias is not None,
            "activation": self._activation,
            "rotate": self._transform.rotate,
        }
        return f"Conv({', '.join(f'{name}={value!r}' for name, value in shown.items())})"


def _load(**fields: Any) -> Conv:
    layer = Conv.__new__(Conv)
    layer._restore(**fields)
    return layer


_stored.register("Conv", _load)
