from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike, DTypeLike, NDArray

from acl_py._bind._stages import Dequantize, Requantize

def conv(
    x: object,
    w: object,
    *,
    stride: int | Sequence[int] = 1,
    padding: int | str | Sequence[int | Sequence[int]] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    x_zero_point: ArrayLike = 0,
    w_zero_point: ArrayLike = 0,
    bias: ArrayLike | None = None,
    stage: Requantize | Dequantize | None = None,
    dtype: DTypeLike | None = None,
    out: object = None,
    threads: int | None = None,
) -> NDArray[Any]: ...
