import numpy as np
from numpy.typing import NDArray

from acl_py import PackedMatrix

def join(
    a: NDArray[np.int8],
    b: PackedMatrix,
    row_terms: NDArray[np.int64],
    col_terms: NDArray[np.int64],
    limit: int,
    threads: int,
) -> bytes: ...
