"""NumPy's BLAS: which it is, and its thread count."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

# The functions that get and set the thread count and name the kernel. NumPy's wheels rename OpenBLAS's.
_FUNCTIONS = [
    (
        "OpenBLAS",
        *(f"{prefix}openblas_{name}{suffix}" for name in ("get_num_threads", "set_num_threads", "get_corename")),
    )
    for prefix, suffix in product(["scipy_", ""], ["64_", ""])
] + [("MKL", "MKL_Get_Max_Threads", "MKL_Set_Num_Threads", "")]


def _libraries() -> list[ctypes.CDLL]:
    """A module finds the symbols of what it is linked to, except on Windows."""
    module = sys.modules.get("numpy._core._multiarray_umath") or sys.modules["numpy.core._multiarray_umath"]
    paths = [module.__file__, *Path(np.__file__).parents[1].glob("numpy*libs/*openblas*.dll")]
    return [ctypes.CDLL(str(path)) for path in paths]


class Blas:
    def __init__(self) -> None:
        self.name = "a BLAS that cannot be asked"
        self._get: Any = None
        for library, (name, get, set_, kernel) in product(_libraries(), _FUNCTIONS):
            if hasattr(library, get):
                self.name, self._get, self._set = name, library[get], library[set_]
                if kernel:
                    self.name += f" ({ctypes.CFUNCTYPE(ctypes.c_char_p)((kernel, library))().decode()} kernels)"
                break

    @contextmanager
    def held_to(self, threads: int) -> Iterator[int | None]:
        """Gives the count that it then has, or None if that can be neither set nor read."""
        if self._get is None:
            yield None
            return
        before = self._get()
        self._set(threads)
        try:
            yield self._get()
        finally:
            self._set(before)
