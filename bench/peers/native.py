"""The 8-bit products of oneDNN and AOCL, called through their C interfaces."""

import ctypes
import ctypes.util
import functools
import importlib.util
import math
import os
from collections.abc import Callable
from ctypes import byref, c_char, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


class Call(NamedTuple):
    run: Callable[[], object]
    idle: Callable[[], object]  # the same arguments to a function that does nothing: the cost of ctypes


def _call_of(function: Any, *arguments: object, keeps: object) -> Call:
    """`keeps` holds the memory that the arguments point to."""
    run = functools.partial(function, *arguments)
    vars(run)["keeps"] = keeps
    return Call(run, functools.partial(ctypes.CDLL(None).labs, *arguments))


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.uint8) -> Array:
    """At the start of a cache line, as some peers' own buffers are, so that luck favours nobody."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def _address(array: Array) -> c_void_p:
    return c_void_p(array.ctypes.data)


class _Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


class OneDnn:
    # From dnnl_types.h.
    CPU, IN_ORDER, ANY_LAYOUT, ROW_MAJOR, QUERY_WEIGHTS, SOURCE, RESULT, WEIGHTS = 1, 1, 1, 3, 131, 1, 17, 33
    TYPES = (None, None, None, None, "int32", "int8", "uint8")

    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path)
        self._library.dnnl_primitive_desc_query_md.restype = c_void_p
        self._library.dnnl_memory_desc_get_size.restype = c_size_t
        self._engine = self._create("engine_create", self.CPU, c_size_t(0))
        self._stream = self._create("stream_create", self._engine, self.IN_ORDER)

    def _create(self, name: str, *arguments: object) -> c_void_p:
        made = c_void_p()
        if status := self._library[f"dnnl_{name}"](byref(made), *arguments):
            raise RuntimeError(f"dnnl_{name} gave status {status}")
        return made

    def _layout(self, array: Array, tag: int) -> c_void_p:
        shape = (c_int64 * 2)(*array.shape)
        return self._create("memory_desc_create_with_tag", 2, shape, self.TYPES.index(array.dtype.name), tag)

    def _call(self, description: c_void_p, operands: dict[int, tuple[c_void_p, Array]]) -> Call:
        arguments = (_Argument * len(operands))()
        for argument, (role, (layout, array)) in zip(arguments, operands.items(), strict=True):
            argument.role, argument.memory = role, self._create("memory_create", layout, self._engine, _address(array))
        primitive, execute = self._create("primitive_create", description), self._library.dnnl_primitive_execute
        return _call_of(execute, primitive, self._stream, len(operands), arguments, keeps=operands)

    def product(self, a: Array, b: Array, out: Array, threads: int, packed: bool) -> Call:
        self._library.omp_set_num_threads(threads)
        rows, plain, result = (self._layout(array, self.ROW_MAJOR) for array in (a, b, out))
        wanted = self._layout(b, self.ANY_LAYOUT) if packed else plain
        product = self._create("matmul_primitive_desc_create", self._engine, rows, wanted, None, result, None)
        weights = plain, b
        if packed:
            chosen = c_void_p(self._library.dnnl_primitive_desc_query_md(product, self.QUERY_WEIGHTS, 0))
            weights = chosen, aligned((self._library.dnnl_memory_desc_get_size(chosen),))
            reorder = self._create("reorder_primitive_desc_create", plain, self._engine, chosen, self._engine, None)
            self._call(reorder, {self.SOURCE: (plain, b), self.RESULT: weights}).run()
        return self._call(product, {self.SOURCE: (rows, a), self.WEIGHTS: weights, self.RESULT: (result, out)})


@functools.cache
def find_onednn() -> OneDnn | None:
    """A build with OpenMP, such as conda-forge's or Debian's. ONEDNN_LIBRARY names one outside the loader's path."""
    path = os.environ.get("ONEDNN_LIBRARY") or ctypes.util.find_library("dnnl")
    return OneDnn(path) if path else None


@functools.cache
def find_aocl() -> ctypes.CDLL | None:
    """The BLIS inside the aoclda wheel."""
    package = importlib.util.find_spec("aoclda")
    if package is None or package.origin is None:
        return None
    folder = Path(package.origin).parents[1] / "aoclda.libs"
    return [ctypes.CDLL(str(next(folder.glob(f"lib{name}*")))) for name in ("omp", "blis")][-1]


def aocl_product(blis: ctypes.CDLL, a: Array, b: Array, out: Array, threads: int, packed: bool) -> Call:
    """For uint8 times int8. Without AVX-512 VNNI it prints a complaint and does nothing."""
    (m, k), n = map(c_int64, a.shape), c_int64(b.shape[1])
    by_rows = reordered = c_char(b"r")
    as_given, of_b = c_char(b"n"), c_char(b"B")
    blis.bli_thread_set_num_threads(c_int64(threads))
    if packed:
        blis.aocl_get_reorder_buf_size_u8s8s32os32.restype = c_size_t
        plain, b = b, aligned((blis.aocl_get_reorder_buf_size_u8s8s32os32(by_rows, as_given, of_b, k, n),))
        blis.aocl_reorder_u8s8s32os32(by_rows, as_given, of_b, _address(plain), _address(b), k, n, n)
    left, right = (_address(a), k, as_given), (_address(b), n, reordered if packed else as_given)
    arguments = by_rows, as_given, as_given, m, n, k, 1, *left, *right, 0, _address(out), n, None
    return _call_of(blis.aocl_gemm_u8s8s32os32, *arguments, keeps=(a, b, out))
