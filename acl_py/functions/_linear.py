"""A dynamically quantized linear layer."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from acl_py import _stored
from acl_py._bind import _values
from acl_py._bind._packed_matrix import pack
from acl_py._bind._values import Activation
from acl_py.functions._linear_call import apply_linear
from acl_py.functions._quantization import as_float32, quantize_named


class Linear:
    """`activation(x @ weight.T + bias)` from floats to float32, through an exact 8-bit product.

    `weight`, shaped (out, in), is quantized once: symmetric int8 per output channel. Each call quantizes
    `x` to asymmetric uint8 per row, and keeps its leading axes.
    """

    def __init__(self, weight: object, bias: ArrayLike | None = None, *, activation: Activation = None) -> None:
        real = as_float32("weight", weight)
        _check_shape(real)
        values, scale, _ = quantize_named("weight", real, np.int8, 0)
        self._set(values, scale, bias, activation)

    def _set(self, weight: NDArray[np.int8], scale: object, bias: object, activation: Activation) -> None:
        self._scale = _values.checked_scale("scale", scale)
        self._bias = None if bias is None else _values.checked_floats("bias", bias)
        for name, vector in ("scale", self._scale), ("bias", self._bias):
            if vector is not None and vector.shape != weight.shape[:1]:
                raise ValueError(f"{name} must have shape {weight.shape[:1]}, one per output, not {vector.shape}")
        self._activation = _values.checked_activation(activation)
        self._low, self._high = _values.activation_bounds(activation)
        self._weights = pack(weight.T)

    @property
    def in_features(self) -> int:
        return self._weights.shape[0]

    @property
    def out_features(self) -> int:
        return self._weights.shape[1]

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return self._weights.nbytes + self._scale.nbytes + (0 if self._bias is None else self._bias.nbytes)

    def __call__(self, x: object, *, threads: int | None = None) -> NDArray[np.float32]:
        return apply_linear(x, self._weights, self._scale, self._bias, self._low, self._high, threads)

    def __repr__(self) -> str:
        return (
            f"Linear(in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self._bias is not None}, activation={self._activation!r})"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _stored.reduce(
            "Linear", weight=self._weights.unpack().T, scale=self._scale, bias=self._bias, activation=self._activation
        )


def _check_shape(weight: NDArray[Any]) -> None:
    if weight.ndim != 2 or weight.shape[1] == 0:
        raise ValueError(f"weight must have shape (out, in) with in above 0, not {weight.shape}")


def _load(weight: NDArray[Any], scale: object, bias: object, activation: Activation) -> Linear:
    _values.checked_dtype("the dtype of weight", weight.dtype, ("int8",))
    _check_shape(weight)
    layer = Linear.__new__(Linear)
    layer._set(weight, scale, bias, activation)
    return layer


_stored.register("Linear", _load)
