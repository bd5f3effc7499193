from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

def topk(
    queries: object,
    corpus: object,
    k: int | np.integer[Any],
    *,
    metric: Literal["dot", "cosine", "l2"] = "dot",
    corpus_scale: object = None,
    where: object = None,
    threads: int | None = None,
) -> tuple[NDArray[Any], NDArray[np.int64]]: ...
