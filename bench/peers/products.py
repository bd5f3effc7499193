"""The contestants of the comparison, each with its fastest way of being called."""

import importlib.util
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numkong
import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

import acl_py
from peers import layers, native

Array = NDArray[Any]
_POOL = ThreadPoolExecutor()


@dataclass
class Contestant:
    name: str
    run: Callable[[], object]
    is_right: Callable[[Array], bool]  # of the last run, given the true product
    idle: Callable[[], object] | None = None  # what Python adds to a run, which is not held against a peer


def _result(a: Array, b: Array | acl_py.PackedMatrix) -> Array:
    return native.aligned((len(a), b.shape[1]), np.float32 if a.dtype == np.float32 else np.int32)


def _holds(out: Array) -> Callable[[Array], bool]:
    if out.dtype == np.float32:
        return lambda true: bool(np.abs(out - true).max() <= 1e-4 * np.abs(true).max())
    return lambda true: np.array_equal(out, true)


def _rounds_to(result: Callable[[], Array], scale: float) -> Callable[[Array], bool]:
    """For a peer that gives only 8 bits, whose errors under a step of those go unseen."""
    return lambda true: bool(np.abs(result() - np.clip(true / scale, -128, 127)).max() < 0.501)


def _output_scale(depth: int) -> float:
    return float(200 * depth**0.5)


def signs(a: Array, b: Array) -> str:
    return "×".join("s8" if operand.dtype == np.int8 else "u8" for operand in (a, b))


def ours(name: str, a: Array, b: Array | acl_py.PackedMatrix, threads: int) -> Contestant:
    out = _result(a, b)
    product: Callable[..., object] = acl_py.gemm if a.dtype == np.float32 else acl_py.matmul
    return Contestant(name, lambda: product(a, b, out=out, threads=threads), _holds(out))


def numpy_float(a: Array, b: Array) -> Iterator[Contestant]:
    """Its threads are set by the caller, through threadpoolctl."""
    out = _result(a, b)
    by_columns = np.asfortranarray(b)
    yield Contestant("NumPy", lambda: np.matmul(a, b, out), _holds(out))
    yield Contestant("NumPy, B by columns", lambda: np.matmul(a, by_columns, out), _holds(out))


def onnx_runtime(a: Array, b: Array, threads: int, packed: bool) -> Iterator[Contestant]:
    """As an initializer, B is packed when the session starts. Bound buffers spare it all copies."""
    inputs = {"a": a} if packed else {"a": a, "b": b}
    out = _result(a, b)
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["a", "b"], ["c"])],
        "product",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in inputs.items()
        ],
        [helper.make_tensor_value_info("c", TensorProto.INT32, out.shape)],
        [numpy_helper.from_array(b, "b")] if packed else [],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:  # it lacks this sign pair
        return
    binding = session.io_binding()
    for name, value in inputs.items():
        binding.bind_cpu_input(name, value)
    binding.bind_output("c", "cpu", 0, np.int32, out.shape, out.ctypes.data)
    run = partial(session._sess.run_with_iobinding, binding._iobinding, None)  # beneath its wrapper in Python
    yield Contestant(f"ONNX Runtime {signs(a, b)}", run, _holds(out))


def one_dnn(a: Array, b: Array, threads: int, packed: bool) -> Iterator[Contestant]:
    if b.dtype == np.int8 and (library := native.find_onednn()):
        out = _result(a, b)
        run, idle = library.product(a, b, out, threads, packed)
        yield Contestant(f"oneDNN {signs(a, b)}", run, _holds(out), idle)


def aocl(a: Array, b: Array, threads: int, packed: bool) -> Iterator[Contestant]:
    has_vnni = acl_py.current_isa() in ("amx", "avx512vnni")
    if signs(a, b) == "u8×s8" and has_vnni and (library := native.find_aocl()):
        out = _result(a, b)
        run, idle = native.aocl_product(library, a, b, out, threads, packed)
        yield Contestant("AOCL u8×s8", run, _holds(out), idle)


def xnnpack(a: Array, b: Array, threads: int, packed: bool) -> Iterator[Contestant]:
    if signs(a, b) == "s8×s8" and packed:
        scale, ones = _output_scale(len(b)), np.ones(b.shape[1], np.float32)
        run, result = layers.xnnpack(a, np.ascontiguousarray(b.T), ones, None, threads, out_scale=scale)
        yield Contestant("XNNPACK s8×s8", run, _rounds_to(result, scale))


def num_kong(a: Array, b: Array, threads: int, packed: bool) -> Iterator[Contestant]:
    """It has no threads of its own, but releases the GIL over a range of rows."""
    if a.dtype != b.dtype:
        return
    columns = np.ascontiguousarray(b.T)
    weights, rows, dots = numkong.dots_pack(columns), numkong.Tensor(a), numkong.dots_packed
    out = dots(rows, weights)
    edges = [len(a) * share // threads for share in range(threads + 1)]

    def split() -> None:
        shared = weights if packed else numkong.dots_pack(columns)
        others = [
            _POOL.submit(dots, rows, shared, out=out, start_row=edges[share], end_row=edges[share + 1])
            for share in range(1, threads)
        ]
        dots(rows, shared, out=out, start_row=0, end_row=edges[1])
        for other in others:
            other.result()

    def is_right(true: Array) -> bool:
        return np.array_equal(np.asarray(out), true)

    name = f"NumKong {signs(a, b)}"
    if packed:
        yield Contestant(name, lambda: dots(rows, weights, out=out), is_right)
    else:
        yield Contestant(name, lambda: dots(rows, numkong.dots_pack(columns), out=out), is_right)
    if 1 < threads <= len(a):
        yield Contestant(f"{name}, rows split", split, is_right)


def pytorch(a: Array, b: Array, threads: int, packed: bool) -> Iterator[Contestant]:
    if b.dtype != np.int8 or importlib.util.find_spec("torch") is None:
        return
    torch: Any = importlib.import_module("torch")
    torch.set_num_threads(threads)
    rows, columns = torch.from_numpy(a), torch.from_numpy(np.ascontiguousarray(b.T))
    if a.dtype == np.int8:
        out = torch.empty((len(a), b.shape[1]), dtype=torch.int32)
        yield Contestant("PyTorch _int_mm", lambda: torch._int_mm(rows, columns.T, out=out), _holds(out.numpy()))
    elif packed and "fbgemm" in torch.backends.quantized.supported_engines:
        torch.backends.quantized.engine = "fbgemm"
        warnings.filterwarnings("ignore", module=__name__)  # quantized tensors are deprecated
        weights = torch.ops.quantized.linear_prepack(torch._make_per_tensor_quantized_tensor(columns, 1.0, 0), None)
        x, linear = torch._make_per_tensor_quantized_tensor(rows, 1.0, 0), torch.ops.quantized.linear.default
        scale = _output_scale(len(b))
        run = partial(linear, x, weights, scale, 128)
        yield Contestant("PyTorch FBGEMM", run, _rounds_to(lambda: run().int_repr().numpy() - 128.0, scale))


def integer_peers(a: Array, b: Array, threads: int, packed: bool) -> Iterator[Contestant]:
    for peer in one_dnn, aocl, xnnpack, onnx_runtime, num_kong, pytorch:
        yield from peer(a, b, threads, packed)
