from collections.abc import Iterable
from typing import SupportsIndex

import numpy as np
from numpy.typing import NDArray

from acl_py.functions._transformer._cache import KVCache

def attention(
    q: object,
    k: object,
    v: object,
    *,
    mask: object = None,
    causal: bool = False,
    scale: float | None = None,
    cache: KVCache | None = None,
    out: object = None,
    threads: int | None = None,
) -> NDArray[np.float32]: ...
def attend_packed(
    q: object,
    k: object,
    v: object,
    lengths: Iterable[SupportsIndex],
    *,
    mask: object = None,
    causal: bool = False,
    scale: float | None = None,
    caches: Iterable[KVCache] | None = None,
    out: object = None,
    threads: int | None = None,
) -> NDArray[np.float32]: ...
