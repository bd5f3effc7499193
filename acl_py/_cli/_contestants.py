"""The ways to multiply that `acl-py bench` times."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import acl_py

# OpenBLAS's idle workers spin, and would steal cores from the next contestant.
_OPENBLAS_SPIN_SECONDS = 0.15


class Shape(NamedTuple):
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"


class Contestant(NamedTuple):
    name: str
    run: Callable[[], object]
    fetch: Callable[[], NDArray[Any]]  # what the last run left
    threads: int | None = None
    spin_seconds: float = 0.0


def on_cpu(name: str, a: NDArray[Any], b: NDArray[Any] | acl_py.PackedMatrix, threads: int) -> Contestant:
    out = np.zeros((a.shape[0], b.shape[1]), np.int32)
    run = partial(acl_py.matmul, a, b, out=out, threads=threads)
    return Contestant(name, run, out.view, threads)


def on_opencl(a: NDArray[Any], b: NDArray[Any]) -> Contestant:
    from acl_py.opencl._report import prepare_product

    device, run, fetch = prepare_product(a, b)
    return Contestant(f"OpenCL, {device}", run, fetch)


def in_numpy(a: NDArray[Any], b: NDArray[Any]) -> Contestant:
    out = np.zeros((a.shape[0], b.shape[1]), np.float32)
    run = partial(np.matmul, a.astype(np.float32), b.astype(np.float32), out=out)
    return Contestant("NumPy float32", run, out.view, spin_seconds=_OPENBLAS_SPIN_SECONDS)
