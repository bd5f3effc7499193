"""Validation of the reduction and offset kernels for every back end, from shapes and dtypes alone."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from acl_py._bind._advice import operand_error
from acl_py._bind._arrays import read_integer

_INT32 = (-(2**31), 2**31 - 1)
A_INTERLEAVE, B_INTERLEAVE = 4, 16  # lines in a block of the two reshaped layouts


class Shaped(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> Any: ...


class Reduction(NamedTuple):
    batches: int
    lines: int  # M or N
    k: int
    scalar: int


class OffsetContribution(NamedTuple):
    batches: int
    m: int
    n: int
    col_batches: int  # 1, or `batches`
    k: int
    a_offset: int
    b_offset: int


checked_integer = read_integer


def _check_array(name: str, array: Shaped, dtypes: tuple[str, ...], fewest_axes: int) -> None:
    if not any(array.dtype == np.dtype(dtype) for dtype in dtypes):
        if "int8" in dtypes:
            raise operand_error(name, array.dtype, integer=True, floating=False)
        raise TypeError(f"{name} must be {' or '.join(dtypes)}, not {array.dtype}")
    if len(array.shape) < fewest_axes:
        raise ValueError(f"{name} must have {fewest_axes} or more axes, not shape {tuple(array.shape)}")


def check_reduction(operand: str, src: Shaped, dst: Shaped, k: object, is_reshaped: bool, scalar: object) -> Reduction:
    """`operand` is "a" for row sums and "b" for column sums."""
    _check_array("src", src, ("int8", "uint8", "bool"), 2)
    _check_array("dst", dst, ("int32",), 1)
    *batch_shape, height, width = src.shape
    lines, depth = (height, width) if operand == "a" else (width, height)
    if is_reshaped:
        block, lines = A_INTERLEAVE if operand == "a" else B_INTERLEAVE, dst.shape[-1]
        depth = width // block
        if width % block or height != -(-lines // block):
            raise ValueError(
                f"a reshaped src for {lines} sums in dst must end in shape ({-(-lines // block)}, {block} * K), "
                f"not {tuple(src.shape)}"
            )
    if tuple(dst.shape) != (*batch_shape, lines):
        raise ValueError(f"dst must have shape {(*batch_shape, lines)}, not {tuple(dst.shape)}")
    return Reduction(
        math.prod(batch_shape),
        lines,
        depth if k is None else checked_integer("k", k, 0, depth),
        1 if scalar is None else checked_integer("scalar", scalar, *_INT32),
    )


def _batches_of_sums(name: str, sums: Shaped | None, offset_name: str, offset: int, length: int) -> int | None:
    if sums is None:
        if offset:
            raise ValueError(f"{name} may be None only when {offset_name} is 0")
        return None
    _check_array(name, sums, ("int32",), 1)
    if sums.shape[-1] != length:
        raise ValueError(f"{name} must end in an axis of length {length}, not shape {tuple(sums.shape)}")
    return math.prod(sums.shape[:-1])


def check_offset_contribution(
    mm_result: Shaped,
    vector_sum_col: Shaped | None,
    vector_sum_row: Shaped | None,
    k: object,
    a_offset: object,
    b_offset: object,
) -> OffsetContribution:
    _check_array("mm_result", mm_result, ("int32",), 2)
    *batch_shape, m, n = mm_result.shape
    batches, depth = math.prod(batch_shape), checked_integer("k", k, 0, _INT32[1])
    a, b = checked_integer("a_offset", a_offset, *_INT32), checked_integer("b_offset", b_offset, *_INT32)
    col_batches = _batches_of_sums("vector_sum_col", vector_sum_col, "a_offset", a, n)
    row_batches = _batches_of_sums("vector_sum_row", vector_sum_row, "b_offset", b, m)
    if col_batches not in (None, 1, batches):
        raise ValueError(f"vector_sum_col must have 1 batch or {batches}, like mm_result, not {col_batches}")
    if row_batches not in (None, batches):
        raise ValueError(f"vector_sum_row must have {batches} batches, like mm_result, not {row_batches}")
    return OffsetContribution(batches, m, n, 1 if col_batches is None else col_batches, depth, a, b)
