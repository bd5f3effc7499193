"""How NumPy sees a packed matrix of any back end."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from acl_py._bind import _slabs

_AXES_OF_IMATMUL = ([(-2, -1)] * 3, [(-1,), (-2, -1), (-1,)])  # `a @= b` spells out the defaults


def plain_array(packed: Any, dtype: DTypeLike | None, copy: bool | None) -> NDArray[Any]:
    """For `__array__`."""
    if copy is False:
        raise ValueError("a PackedMatrix cannot become an array without a copy")
    plain: NDArray[Any] = packed.unpack()
    return plain if dtype is None else _slabs.contiguous(plain, dtype)


def apply_ufunc(
    kind: type[Any], multiply: Callable[..., Any], ufunc: Any, method: str, inputs: Any, options: dict[str, Any]
) -> Any:
    """For `__array_ufunc__`, where `array @ packed` arrives. NumPy's own product would wrap at 8 bits."""
    if any(isinstance(target, kind) for target in (inputs[:1] if method == "at" else options.get("out", ()))):
        raise TypeError("a PackedMatrix is immutable")
    if ufunc is np.matmul and method == "__call__":
        if options.get("axes") in _AXES_OF_IMATMUL:
            del options["axes"]
        if "out" in options:
            (options["out"],) = options["out"]
        return multiply(*inputs, **options)
    plain = [value.unpack() if isinstance(value, kind) else value for value in inputs]
    return getattr(ufunc, method)(*plain, **options)
