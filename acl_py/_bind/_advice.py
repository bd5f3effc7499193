"""Errors for operands that are never cast, which say what to call instead."""

from typing import Any

import numpy as np

_QUANTIZE = "round it to 8 bits with acl_py.quantize"
_NARROW = "if its values fit, convert it with astype(np.int8) or astype(np.uint8)"


def _advice(dtype: np.dtype[Any], integer: bool, floating: bool) -> str:
    if np.can_cast(dtype, np.uint8) or dtype == np.int8:
        return _NARROW if integer else "convert it with astype(np.float32), or multiply 8-bit arrays with acl_py.matmul"
    if dtype.kind in "iu" or np.can_cast(dtype, np.int64):
        return f"{_NARROW}, or else use numpy.matmul" if integer else "convert it with astype(np.float32)"
    if not np.can_cast(dtype, np.longdouble):
        return ""
    if floating:
        return "convert it with astype(np.float32)"
    return f"{_QUANTIZE}, or multiply floats with acl_py.Linear (through 8 bits) or acl_py.gemm (in float32)"


def operand_error(name: str, dtype: np.dtype[Any], integer: bool, floating: bool) -> TypeError:
    """`integer` and `floating` say whether the call takes 8-bit operands, and float32 ones."""
    expected = "int8, uint8 or float32" if integer and floating else "int8 or uint8" if integer else "float32"
    advice = _advice(dtype, integer, floating)
    return TypeError(f"{name} must be {expected}, not {dtype}{advice and ': '}{advice}")


def unreadable_error(name: str, value: object, cause: Exception) -> TypeError:
    dtype = getattr(value, "dtype", None)
    if isinstance(cause, TypeError) and "ScalarType" in str(cause) and "float" in str(dtype):
        return TypeError(f"{name} is {dtype}, which NumPy lacks: {_QUANTIZE}, or widen it with float() for acl_py.gemm")
    return TypeError(f"{name} cannot be read as an array in CPU memory: {cause}")
