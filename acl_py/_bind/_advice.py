"""Errors and warnings for arguments that cannot be used as they are, which say what to call instead."""

import os
import sys
import warnings
from typing import Any

import numpy as np

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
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


def search_operand_error(name: str, dtype: np.dtype[Any]) -> TypeError:
    if dtype.kind in "iu" or np.can_cast(dtype, np.int64) or not np.can_cast(dtype, np.longdouble):
        advice = f": {_NARROW}" if np.can_cast(dtype, np.longdouble) else ""
    else:
        advice = (
            ": acl_py.Index(corpus).search(queries, k) searches floats exactly. To keep only 8 bits, call values, "
            "scales, _ = acl_py.quantize(vectors, axis=0) on the queries and on the corpus, and search the values with "
            "metric='cosine', or with the corpus's scales as corpus_scale. For metric='l2', quantize the corpus "
            "without axis, and the queries with its scale and zero_point"
        )
    return TypeError(f"{name} must be int8 or uint8, not {dtype}{advice}")


def is_result_of_quantize(value: object) -> bool:
    """Three vectors in a tuple have one shape, but a scale is never of the type of its values."""
    if not isinstance(value, tuple) or len(value) != 3 or not all(hasattr(part, "dtype") for part in value):
        return False
    return bool(value[1].dtype == np.float32 and value[0].dtype in (np.int8, np.uint8))


def quantize_tuple_error(name: str) -> TypeError:
    return TypeError(f"{name} is the tuple (values, scale, zero_point) that acl_py.quantize returns: pass its values")


def computed_with_warning(name: str, value: Any) -> Any:
    """An xarray or similar wrapper has this method too, and returns None from it unless it holds a Dask array."""
    if value.__dask_graph__() is None:
        return value
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(
        f"{name} is a Dask array, and is now computed whole, in memory. acl_py.dask has a lazy matmul, topk, quantize "
        "and dequantize, and map_blocks can apply the rest. If this is what you want, call its compute() first.",
        RuntimeWarning,
        stacklevel=level,
    )
    return value.compute()
