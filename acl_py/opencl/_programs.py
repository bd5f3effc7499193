"""Compiles kernels from the files in _sources, and keeps the most recently used."""

import functools
import re
import threading
import warnings
from collections.abc import Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from ._devices import Instructions

CACHED_PROGRAMS = 128
FEWEST_ITEMS = 32
# Clang prints a count of declined unrolling hints to stderr, even with -w.
_PREAMBLE = """\
#pragma clang diagnostic ignored "-Wpass-failed"
#define KERNEL __kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void
#define INLINE static inline __attribute__((always_inline))
"""

C_TYPES: dict[np.dtype[Any], str] = {
    np.dtype(np.bool_): "uchar",
    np.dtype(np.int8): "char",
    np.dtype(np.uint8): "uchar",
    np.dtype(np.int16): "short",
    np.dtype(np.float32): "float",
    # Sums are written unsigned, where wrapping is defined.
    np.dtype(np.int32): "uint",
    np.dtype(np.int64): "ulong",
}

Options = tuple[tuple[str, int | str], ...]

_build_lock = threading.Lock()


class UnfitInstructions(Exception):
    """The driver cannot build a kernel with these instructions, or gets wrong results with them."""

    def __init__(self, instructions: Instructions, cause: str) -> None:
        super().__init__(cause)
        self.instructions = instructions


class KernelSource(NamedTuple):
    """The sources know the work-group size as ITEMS. It is `items`, halved until the device can run the kernel."""

    name: str
    files: tuple[str, ...]
    options: Options
    items: int = 256
    instructions: Instructions = Instructions.PORTABLE


def element_options(dtype: np.dtype[Any]) -> Options:
    return ("ELEMENT", C_TYPES[dtype]), ("BOOLEAN", int(dtype.kind == "b"))


class CompiledKernel:
    def __init__(self, kernel: cl.Kernel, items: int) -> None:
        self.items = items
        self._kernel = kernel
        # A kernel object holds its arguments until it is enqueued.
        self._lock = threading.Lock()
        self._group_shape = (items,)
        self._is_declared = False
        self._arguments_token: object = None

    def enqueue(
        self,
        queue: cl.CommandQueue,
        size: int,
        arguments: Sequence[Any],
        token: object,
        wait_for: list[cl.Event] | None,
    ) -> cl.Event:
        """`token` stands for the arguments, without keeping them alive. If it came last time, they are set already."""
        with self._lock:
            if token is not self._arguments_token:
                self._arguments_token = None
                if not self._is_declared:
                    # Left to guess the arguments' types, pyopencl spends over 10 microseconds on each scalar.
                    self._kernel.set_scalar_arg_dtypes([*map(_scalar_type, arguments)])
                    self._is_declared = True
                self._kernel.set_args(*arguments)
                self._arguments_token = token
            return cl.enqueue_nd_range_kernel(queue, self._kernel, (size,), self._group_shape, None, wait_for)


def _scalar_type(argument: object) -> np.dtype[Any] | None:
    """A kernel's arguments are buffers (or None), 64-bit integers, and structs given as bytes."""
    if isinstance(argument, bytes):
        return np.dtype((np.void, len(argument)))
    return np.dtype(np.int64) if isinstance(argument, int | np.integer) else None


@functools.lru_cache(maxsize=CACHED_PROGRAMS)
def compile_kernel(context: cl.Context, device: cl.Device, source: KernelSource) -> CompiledKernel:
    # These kernels are written for one size, and NVIDIA's driver reports a limit of 256 whatever they need.
    if source.instructions in (Instructions.PTX, Instructions.HOPPER):
        return CompiledKernel(_build(context, device, source, source.items), source.items)
    items, limit = source.items, min(device.max_work_group_size, device.max_work_item_sizes[0])
    while items >= FEWEST_ITEMS:
        if items <= limit:
            kernel = _build(context, device, source, items)
            limit = _most_items(kernel, device)
            if items <= limit:
                return CompiledKernel(kernel, items)
        items //= 2
    raise RuntimeError(f"OpenCL device {device.name!r} cannot run {source.name} in work groups of {FEWEST_ITEMS} items")


def _most_items(kernel: cl.Kernel, device: cl.Device) -> int:
    """A kernel that needs many registers has a lower limit than its device."""
    return int(kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device))


def text_and_flags(source: KernelSource, items: int) -> tuple[str, list[str]]:
    folder = resources.files(__package__) / "_sources"
    text = _PREAMBLE + "\n".join((folder / f"{file}.cl").read_text(encoding="ascii") for file in source.files)
    defines = (*source.options, ("ITEMS", items), ("DOT", int(source.instructions is Instructions.DOT)))
    # Compilers declare the integer dot products only for OpenCL C 3.0.
    standard = "CL3.0" if source.instructions is Instructions.DOT else "CL1.2"
    return text, [f"-cl-std={standard}", "-w", *(f"-D{name}={value}" for name, value in defines)]


def _build(context: cl.Context, device: cl.Device, source: KernelSource, items: int) -> cl.Kernel:
    text, flags = text_and_flags(source, items)
    # Some drivers log remarks on every successful build, and pyopencl turns any log into a warning.
    with _build_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        try:
            program = cl.Program(context, text).build(flags, devices=[device])
            if source.instructions is Instructions.HOPPER:
                ptx = bytes(program.binaries[program.devices.index(device)])
                program = cl.Program(context, [device], [retarget_for_hopper(ptx)]).build(devices=[device])
            return cl.Kernel(program, source.name)
        except cl.Error as error:
            if source.instructions.fallback is None:
                raise
            raise UnfitInstructions(source.instructions, f"{source.name} does not build: {error}") from None


def retarget_for_hopper(ptx: bytes) -> bytes:
    """Uncover the instructions that hopper.cl writes as comments."""
    ptx = re.sub(rb"(?m)^(\.reqntid .*)$", rb"\1\n.minnctapersm 1", ptx)
    return re.sub(rb"\.target sm_\w+", b".target sm_90a", ptx.rstrip(b"\0")).replace(b"//HOPPER ", b"")
