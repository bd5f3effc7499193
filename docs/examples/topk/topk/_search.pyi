import numpy as np
from numpy.typing import NDArray

from acl_py import PackedMatrix

BLOCK_COLS: int

def search_blocks(
    queries: NDArray[np.int8], blocks: list[PackedMatrix], size: int, k: int, threads: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...
