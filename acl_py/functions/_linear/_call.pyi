from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from acl_py._bind._packed_matrix import PackedMatrix
from acl_py._bind._values import Activation
from acl_py.functions._linear._inputs import InputTransform

@final
class LinearCall:
    def __init__(
        self,
        bias: NDArray[np.float32] | None,
        activation: Activation,
        transform: InputTransform,
        float_weight: NDArray[np.float32],
    ) -> None: ...
    @property
    def float_weight(self) -> NDArray[np.float32]: ...
    def bind_channels(
        self,
        matrix: PackedMatrix,
        scale: NDArray[np.float32],
        zero_point: NDArray[np.int32] | None,
        offset: NDArray[np.float32] | None,
    ) -> None: ...
    def run(self, x: object, out: object, threads: int | None) -> NDArray[np.float32]: ...

def refusal(name: str, x: NDArray[Any]) -> ValueError: ...
def rotate_rows(real: NDArray[np.float32], factors: NDArray[np.float32], run: int) -> None: ...
def unpack_columns(matrix: PackedMatrix, columns: NDArray[np.intp]) -> NDArray[Any]: ...
