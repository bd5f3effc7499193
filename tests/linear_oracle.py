"""Linear's options and the smooth activations, written from docs/arithmetic.md with NumPy alone."""

import math

import numpy as np
import oracle

F32 = np.float32
_erfc = np.vectorize(math.erfc, [np.float64])


def _sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


SMOOTH = {
    "gelu": lambda x: x * 0.5 * _erfc(-x / math.sqrt(2)),
    "gelu_tanh": lambda x: x * _sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)),
    "silu": lambda x: x * _sigmoid(x),
}


def rotated(x, run, float_columns=()):
    """By the matrix's recursive definition, where the library goes distance by distance."""
    x, start, length = np.array(x, F32), 0, run or 1
    x[:, list(float_columns)] = 0
    while length > 1:
        runs = x[:, start : start + (x.shape[1] - start) // length * length]
        if runs.size:
            runs[...] = _hadamard(runs.reshape(-1, length) * F32(length**-0.5)).reshape(runs.shape)
        start, length = start + runs.shape[1], length // 2
    return x


def _hadamard(x):
    if x.shape[1] == 1:
        return x
    first, second = _hadamard(x.reshape(2 * len(x), -1)).reshape(len(x), 2, -1).swapaxes(0, 1)
    return np.hstack([first + second, first - second])


def _rounded_rows(x):
    scale, zero = oracle.choose_scale(x, np.uint8, False, (0,))
    return oracle.quantize(x, scale, zero, np.uint8), scale, zero


def linear(x, weight, bias=None, activation=None, rotate=None, float_columns=()):
    y = oracle.linear(rotated(x, rotate, float_columns), rotated(weight, rotate, float_columns), bias)
    for column in sorted(float_columns):
        y = oracle.fused(x[:, column, None], weight[:, column], y)
    return oracle.activate(y, activation)


def from_quantized(x, values, scale, zero_point=0, offset=0, bias=None, activation=None):
    rounded, x_scale, x_zero = _rounded_rows(x)
    y = oracle.dequantize(oracle.product(rounded, values.T, x_zero, zero_point), x_scale, scale, bias)
    if np.any(offset):
        totals = (rounded.astype(np.int64) - x_zero).sum(1, keepdims=True).astype(F32) * x_scale
        y = oracle.fused(totals, np.asarray(offset, F32), y)
    return oracle.activate(y, activation)
