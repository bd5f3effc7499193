"""Restates a product's zero points, bias and output stage as output.cl wants them."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acl_py._bind._curves import CURVES
from acl_py._bind._stages import Dequantize, Requantize

from ._programs import Options

_NO_STAGE, _DEQUANTIZE, _DEQUANTIZE_CURVE = 0, 1, 2
_REQUANTIZE = {"onnx": 3, "gemmlowp": 4, "twice_up": 5, "ruy": 6}

# One integer for the whole product, or an array whose last axis is the rows or the columns.
Values = int | NDArray[Any]


class Parameters(NamedTuple):
    """In the order of product.cl's Product. Floats are held as their bits."""

    limits: Sequence[int]
    by_row: Sequence[Values]
    by_column: Sequence[Values]
    curve: Values = 0


class OutputForm(NamedTuple):
    """What a plan depends on, of all this."""

    options: Options
    needs_row_sums: bool = False
    needs_column_sums: bool = False
    has_batched_columns: bool = False
    checks_range: bool = False


def _options(stage: int, is_wide: bool, checked_bits: int, accumulates: bool) -> Options:
    return ("STAGE", stage), ("WIDE", int(is_wide)), ("CHECKED_BITS", checked_bits), ("ACCUMULATE", int(accumulates))


RAW_SUMS = OutputForm(_options(_NO_STAGE, is_wide=False, checked_bits=0, accumulates=False))


class _Stage(NamedTuple):
    code: int = _NO_STAGE
    limits: Sequence[int] = (0, 0)
    row_scale: Values = 0
    column_scale: Values = 0
    shift: Values = 0
    offset: Values = 0
    curve: Values = 0


def output_terms(
    product: SimpleNamespace, stage: Requantize | Dequantize | None, accumulate: object
) -> tuple[OutputForm, Parameters]:
    step = _describe_stage(product, stage)
    if product.is_checked:
        checked_bits = 8 * product.result_dtype.itemsize
    else:
        checked_bits = 0 if accumulate else _bits_to_check(product, stage)
    options = _options(step.code, product.wide or checked_bits > 0, checked_bits, bool(accumulate))
    a_zero_point, b_zero_point = _by_row(product.a_zero_point), _by_column(product.b_zero_point)
    by_column = b_zero_point, _by_column(product.bias), step.column_scale, step.shift, step.offset
    form = OutputForm(
        options, _any(b_zero_point), _any(a_zero_point), any(map(is_batched, by_column)), checks_range=checked_bits > 0
    )
    return form, Parameters(step.limits, (a_zero_point, step.row_scale), by_column, step.curve)


def is_batched(values: Values) -> bool:
    return not isinstance(values, int) and values.size > values.shape[-1]


def _any(values: Values) -> bool:
    return values != 0 if isinstance(values, int) else bool(values.any())


def _bits_to_check(product: SimpleNamespace, stage: Requantize | Dequantize | None) -> int:
    """Return the size of integer that the sums must be checked against, or 0 if they surely fit."""
    if not product.wide:
        return 0
    if product.result_dtype != np.int64 and not isinstance(stage, Dequantize):
        return 32
    # No K that fits in memory takes a sum to 2**62, so only the bias can take it out of int64.
    has_huge_bias = product.bias is not None and ((product.bias > 2**62) | (product.bias < -(2**62))).any()
    return 64 if has_huge_bias else 0


def _describe_stage(product: SimpleNamespace, stage: Requantize | Dequantize | None) -> _Stage:
    if stage is None:
        return _Stage()
    if isinstance(stage, Dequantize):
        # Adding -0.0 changes no bit of any value.
        bias = _bits(-0.0) if product.col_bias is None else _by_column(product.col_bias)
        limits = [_bits(bound) for bound in stage._bounds]
        form = _Stage(_DEQUANTIZE, limits, _by_row(product.row_scale), _by_column(product.col_scale), offset=bias)
        if stage.activation in CURVES:
            return form._replace(code=_DEQUANTIZE_CURVE, curve=CURVES[str(stage.activation)].view(np.int32))
        return form
    return _Stage(
        _REQUANTIZE[stage.rounding],
        stage._bounds,
        column_scale=_by_column(product.col_scale if stage.rounding == "onnx" else product.multiplier),
        shift=_by_column(product.shift),
        offset=stage.zero_point,
    )


def _by_row(values: NDArray[Any] | None) -> Values:
    return _drop_axis(values, -1)


def _by_column(values: NDArray[Any] | None) -> Values:
    return _drop_axis(values, -2)


def _drop_axis(values: NDArray[Any] | None, axis: int) -> Values:
    if values is None:
        return 0
    if values.dtype.kind == "f":
        values = values.view(np.int32)
    if values.size == 1:
        return int(values.item())
    return values.squeeze(axis)


def _bits(value: float) -> int:
    with np.errstate(over="ignore"):
        return int(np.float32(value).view(np.int32))
