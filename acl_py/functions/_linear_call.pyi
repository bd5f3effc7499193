import numpy as np
from numpy.typing import NDArray

from acl_py._bind._packed_matrix import PackedMatrix

def apply_linear(
    x: object,
    weights: PackedMatrix,
    scale: NDArray[np.float32],
    bias: NDArray[np.float32] | None,
    low: float,
    high: float,
    threads: int | None,
) -> NDArray[np.float32]: ...
