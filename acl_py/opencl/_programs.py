"""Compiles kernels from the files in _sources, and keeps the most recently used."""

import functools
import threading
import warnings
from collections.abc import Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

CACHED_PROGRAMS = 128
# Clang prints a count of declined unrolling hints to stderr, even with -w.
_PREAMBLE = '#pragma clang diagnostic ignored "-Wpass-failed"\n'

C_TYPES: dict[np.dtype[Any], str] = {
    np.dtype(np.int8): "char",
    np.dtype(np.uint8): "uchar",
    np.dtype(np.int16): "short",
    np.dtype(np.float32): "float",
    # Sums are written unsigned, where wrapping is defined.
    np.dtype(np.int32): "uint",
    np.dtype(np.int64): "ulong",
}

Options = tuple[tuple[str, int | str], ...]
# A kernel's arguments are buffers (or None), 64-bit integers, and structs given as bytes.
Argument = cl.Buffer | cl.SVMPointer | int | bytes | None

_build_lock = threading.Lock()


class KernelSource(NamedTuple):
    name: str
    files: tuple[str, ...]
    options: Options


class CompiledKernel:
    def __init__(self, kernel: cl.Kernel) -> None:
        self._kernel = kernel
        self._knows_argument_types = False
        # A kernel object holds its arguments until it is enqueued.
        self._lock = threading.Lock()

    def enqueue(
        self,
        queue: cl.CommandQueue,
        groups: int,
        items: int,
        arguments: Sequence[Argument],
        wait_for: Sequence[cl.Event],
    ) -> cl.Event:
        with self._lock:
            if not self._knows_argument_types:
                # Left to guess, pyopencl spends over 10 microseconds on each scalar.
                self._kernel.set_scalar_arg_dtypes([_scalar_type(argument) for argument in arguments])
                self._knows_argument_types = True
            return self._kernel(queue, (groups * items,), (items,), *arguments, wait_for=wait_for)


def _scalar_type(argument: Argument) -> np.dtype[Any] | None:
    if isinstance(argument, bytes):
        return np.dtype((np.void, len(argument)))
    return np.dtype(np.int64) if isinstance(argument, int) else None


@functools.lru_cache(maxsize=CACHED_PROGRAMS)
def compile_kernel(context: cl.Context, device: cl.Device, source: KernelSource) -> CompiledKernel:
    folder = resources.files(__package__) / "_sources"
    text = _PREAMBLE + "\n".join((folder / f"{file}.cl").read_text(encoding="ascii") for file in source.files)
    options = ["-cl-std=CL1.2", "-w", *(f"-D{name}={value}" for name, value in source.options)]
    # Some drivers log remarks on every successful build, and pyopencl turns any log into a warning.
    with _build_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        program = cl.Program(context, text).build(options, devices=[device])
    return CompiledKernel(cl.Kernel(program, source.name))
