"""Exact, fast 8-bit matrix multiplication for NumPy."""

from acl_py import _startup  # noqa: F401  (first, so that it can explain why the rest would not load)
from acl_py._bind._packed_matrix import PackedMatrix, pack
from acl_py._bind._stages import Dequantize, Requantize
from acl_py._config import show_config
from acl_py._ukernels._isa import available_isas, current_isa
from acl_py._version import __version__
from acl_py.functions._linear import Linear
from acl_py.functions._matmul import gemm, matmul
from acl_py.functions._quantization import dequantize, quantize
from acl_py.runtime._threads import get_num_threads, set_num_threads

__all__ = [
    "Dequantize",
    "Linear",
    "PackedMatrix",
    "Requantize",
    "__version__",
    "available_isas",
    "current_isa",
    "dequantize",
    "gemm",
    "get_num_threads",
    "matmul",
    "pack",
    "quantize",
    "set_num_threads",
    "show_config",
]
