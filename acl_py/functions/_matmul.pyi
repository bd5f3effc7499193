from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from acl_py._bind._stages import Dequantize, Requantize
from acl_py._bind._values import Activation

def matmul(
    a: object,
    b: object,
    *,
    a_zero_point: ArrayLike = 0,
    b_zero_point: ArrayLike = 0,
    bias: ArrayLike | None = None,
    stage: Requantize | Dequantize | None = None,
    dtype: DTypeLike | None = None,
    out: object = None,
    accumulate: bool | Literal["checked"] = False,
    threads: int | None = None,
) -> NDArray[Any]: ...
def gemm(
    a: object,
    b: object,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    bias: ArrayLike | None = None,
    activation: Activation = None,
    out: object = None,
    threads: int | None = None,
) -> NDArray[np.float32]: ...
