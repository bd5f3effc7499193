from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from acl_py.functions._index._frame import Frame

class NotFiniteError(ValueError): ...

@final
class Summary:
    def __new__(cls, vectors: NDArray[Any], metric: str, frame: Frame) -> Summary: ...
    @property
    def nbytes(self) -> int: ...
    def search(
        self, queries: NDArray[Any], k: int, where: NDArray[np.bool_] | None, threads: int | None
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]: ...
    def within(
        self, queries: NDArray[Any], bound: float, where: NDArray[np.bool_] | None, threads: int | None
    ) -> tuple[NDArray[np.int64], NDArray[np.float32], NDArray[np.int64]]: ...

MOST_HEAVY_DIMENSIONS: int
