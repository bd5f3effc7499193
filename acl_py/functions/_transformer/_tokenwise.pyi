import numpy as np
from numpy.typing import NDArray

def layer_norm(
    x: object,
    weight: object = None,
    bias: object = None,
    *,
    eps: float = 1e-5,
    residual: object = None,
    out: object = None,
    threads: int | None = None,
) -> NDArray[np.float32]: ...
def rms_norm(
    x: object,
    weight: object = None,
    *,
    eps: float = 1e-6,
    residual: object = None,
    out: object = None,
    threads: int | None = None,
) -> NDArray[np.float32]: ...
def gate(x: object, up: object, *, out: object = None, threads: int | None = None) -> NDArray[np.float32]: ...
def rotate_positions(x: object, table: object, *, interleaved: bool = False, threads: int | None = None) -> None: ...
