from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from acl_py._bind._values import Activation
from acl_py.functions._conv._filters import PackedFilters
from acl_py.functions._linear._inputs import InputTransform

@final
class ConvCall:
    def __init__(
        self,
        packed: PackedFilters,
        scale: NDArray[np.float32],
        bias: NDArray[np.float32] | None,
        activation: Activation,
        transform: InputTransform,
        stride: object,
        padding: object,
        dilation: object,
    ) -> None: ...
    def settings(self) -> dict[str, Any]: ...
    def run(self, x: object, out: object, threads: int | None) -> NDArray[np.float32]: ...
