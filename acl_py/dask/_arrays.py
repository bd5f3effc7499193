"""What the Dask front ends share: arguments that may be lazy."""

from typing import Any

import dask.array as da
import numpy as np


def with_known_chunks(name: str, value: Any) -> Any:
    if isinstance(value, da.Array) and np.isnan(value.shape).any():
        raise ValueError(f"{name} has chunks of unknown size: call its compute_chunk_sizes() first")
    return value


def stand_in(name: str, value: Any) -> Any:
    """Lets a lazy array's shape and dtype be checked now. The tasks check its values."""
    if not isinstance(with_known_chunks(name, value), da.Array):
        return value
    return np.broadcast_to(np.zeros((), value.dtype), value.shape)


def as_lazy(array: Any, chunks: Any = -1) -> Any:
    return array if isinstance(array, da.Array) else da.from_array(array, chunks=chunks)
