"""What a Linear does to its inputs, and so to its weights, before rounding: float columns and the rotation."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acl_py._bind import _slabs, _values
from acl_py._bind._arrays import read_array
from acl_py._bind._checks import checked_integer
from acl_py.functions._linear._call import refusal, rotate_rows

_VALUES_AT_ONCE = 1 << 17


def row_slabs(rows: int, length: int) -> list[slice]:
    """Whole rows, few enough to stay in cache and to let Ctrl-C through."""
    step = 1 + _VALUES_AT_ONCE // length
    return [slice(start, start + step) for start in range(0, rows, step)]


def _checked_run(rotate: object) -> int | None:
    run = None if rotate is None else checked_integer("rotate", rotate, 2, 256)
    if run is not None and run & (run - 1):
        raise ValueError(f"rotate must be a power of two, not {run}")
    return run


def _checked_columns(columns: object, inputs: int) -> NDArray[np.int32]:
    listed = () if columns is None else sorted(columns) if isinstance(columns, set | frozenset) else columns
    array = read_array("float_columns", listed)
    if array.ndim != 1 or len(array) > inputs:
        raise ValueError(f"float_columns must list up to {inputs} indices of inputs, but has shape {array.shape}")
    indices = _values.checked_integers("float_columns", array if len(array) else np.empty(0, int), 0, inputs - 1)
    distinct, counts = np.unique(indices, return_counts=True)
    if len(distinct) < len(indices):
        raise ValueError(f"float_columns lists {distinct[counts.argmax()]} more than once")
    return distinct


@functools.lru_cache(16)
def _normalising_factors(inputs: int, run: int) -> NDArray[np.float32]:
    """1 / sqrt(the length of its run) for each input. Those after the last whole run form ever shorter runs."""
    lengths = np.ones(inputs)
    for length in 2 ** np.arange(1, run.bit_length()):
        lengths[: inputs - inputs % length] = length
    return _values.frozen(lengths**-0.5, np.float32)


class InputTransform:
    """Sets the float columns to 0, then rotates. `factors` is None if there is nothing to do."""

    def __init__(self, shape: tuple[int, int], rotate: object, float_columns: object) -> None:
        outputs, inputs = shape
        self.rotate, self.float_columns = _checked_run(rotate), _checked_columns(float_columns, inputs)
        # Without outputs no input is ever read, and stored data of a few bytes may claim any number of them.
        self.run = self.rotate if self.rotate and outputs else 1
        self.factors: NDArray[np.float32] | None = None
        if outputs and (self.rotate or len(self.float_columns)):
            self.factors = _normalising_factors(inputs, self.run).copy()
            self.factors[self.float_columns] = 0

    def applied_to(self, weight: NDArray[Any]) -> NDArray[np.float32]:
        """For a few rows of weights."""
        if self.factors is None:
            return _slabs.contiguous(weight, np.float32)
        real = _slabs.copied(weight, np.float32)
        rotate_rows(real, self.factors, self.run)
        if not np.isfinite(real).all():
            raise refusal("weight", weight)
        return real

    def undo(self, real: NDArray[np.float32], float_weight: NDArray[np.float32]) -> None:
        """In place. The rotation is its own inverse."""
        if self.rotate:
            rotate_rows(real, _normalising_factors(real.shape[1], self.run), self.run)
        real[:, self.float_columns] = float_weight
