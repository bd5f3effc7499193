"""Layers with weights in blocks, in other libraries. Each function returns a call to time and a way to its result."""

import ctypes
import importlib.util
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from peers.layers import Array, Layer, onnx_layer, two_a_byte


class _ContextOptions(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("memory", c_void_p), ("no_alloc", c_bool))


class Ggml:
    """The libraries in `folder`; by default those that llama-cpp-python built for this CPU."""

    def __init__(self, folder: Path | None) -> None:
        if folder is None:
            package = importlib.util.find_spec("llama_cpp")
            if package is None or package.origin is None:
                raise SystemExit("needs ggml: pip install llama-cpp-python")
            folder = Path(package.origin).parent / "lib"
        self._library = ctypes.CDLL(str(next(folder.glob("libggml-cpu.*"))))
        self._silent = ctypes.CFUNCTYPE(None)(lambda: None)
        self._call("log_set", self._silent, None)
        self._backend = self._call("backend_cpu_init")
        self._device = self._call("backend_get_device", self._backend)

    def _call(self, name: str, *arguments: Any, returns: Any = c_void_p) -> Any:
        function = self._library[f"ggml_{name}"]
        function.restype = returns
        result = function(*arguments)
        return c_void_p(result) if returns is c_void_p else result

    def _buffer_types(self) -> list[c_void_p]:
        """In llama.cpp's order of choice: those that repack the weights, then plain memory."""
        registry = self._call("backend_cpu_reg")
        address = self._call("backend_reg_get_proc_address", registry, c_char_p(b"ggml_backend_dev_get_extra_bufts"))
        extras = ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), c_void_p)(address.value)(self._device)
        return [*map(c_void_p, iter(iter(extras).__next__, None)), self._call("backend_cpu_buffer_type")]

    def layer(self, x: Array, blocks: Array, type_number: int, threads: int) -> tuple[Layer, Callable[[], None]]:
        """Also returns a call that frees it."""
        (m, k), n = x.shape, len(blocks)
        for buffer_type in self._buffer_types():
            contexts = [self._call("init", _ContextOptions(1 << 18, None, True)) for _ in range(2)]
            weight = self._call("new_tensor_2d", contexts[0], type_number, c_int64(k), c_int64(n))
            rows = self._call("new_tensor_2d", contexts[1], 0, c_int64(k), c_int64(m))
            product = self._call("mul_mat", contexts[1], weight, rows)
            buffers = [self._call("backend_alloc_ctx_tensors_from_buft", contexts[0], buffer_type)]
            if self._call("backend_dev_supports_op", self._device, product, returns=c_bool):
                break
            self._call("backend_buffer_free", buffers[0])
        buffers.append(self._call("backend_alloc_ctx_tensors", contexts[1], self._backend))
        for tensor, array in (weight, blocks), (rows, x):
            self._call("backend_tensor_set", tensor, c_void_p(array.ctypes.data), c_size_t(0), c_size_t(array.nbytes))
        graph = self._call("new_graph", contexts[1])
        self._call("build_forward_expand", graph, product)
        self._call("backend_cpu_set_n_threads", self._backend, c_int(threads))
        compute, out = self._library.ggml_backend_graph_compute, np.empty((m, n), np.float32)

        def result() -> Array:
            self._call("backend_tensor_get", product, c_void_p(out.ctypes.data), c_size_t(0), c_size_t(out.nbytes))
            return out

        def free() -> None:
            for buffer, context in zip(buffers, contexts, strict=True):
                self._call("backend_buffer_free", buffer)
                self._call("free", context)

        return Layer(lambda: compute(self._backend, graph), result), free


def onnx_runtime(x: Array, values: Array, scale: Array, bits: int, threads: int) -> Layer:
    """MatMulNBits with 8-bit activations, for signed `values` and a scale for each 32."""
    (n, k), stored = values.shape, two_a_byte(values + 8) if bits == 4 else values.view(np.uint8) ^ 128
    constants = {"b": stored.reshape(n, k // 32, -1), "scale": scale}
    return onnx_layer("MatMulNBits", x, n, constants, threads, K=k, N=n, bits=bits, block_size=32, accuracy_level=4)
