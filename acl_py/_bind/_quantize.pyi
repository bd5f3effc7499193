from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]

def choose_scales(
    name: str, x: _Array, values: _Array, scale: _Array, zero: _Array, symmetric: bool, threads: int | None
) -> None: ...
def convert(
    name: str, real: _Array, values: _Array, scale: _Array, zero: _Array, to_values: bool, threads: int | None
) -> None: ...
def copy_matrix(target: _Array, source: _Array) -> None: ...
