"""Exact, fast 8-bit matrix multiplication for NumPy.

`matmul` multiplies int8, uint8 or boolean arrays into int32, with `numpy.matmul`'s shapes and nothing lost:

>>> import numpy as np, acl_py
>>> a, b = np.full((2, 300), 255, np.uint8), np.full((300, 3), -128, np.int8)
>>> acl_py.matmul(a, b)[0].tolist()
[-9792000, -9792000, -9792000]

`pack` a right-hand side that you use more than once:

>>> packed = acl_py.pack(b)
>>> (a @ packed).shape
(2, 3)

`quantize` rounds floats to 8 bits, and a stage scales the sums: `Dequantize` to float32, `Requantize` to integers.

>>> values, scale, zero = acl_py.quantize(np.full((2, 300), 0.5), np.uint8)
>>> acl_py.matmul(values, packed, a_zero_point=zero, stage=acl_py.Dequantize(scale))[0].round().tolist()
[-19200.0, -19200.0, -19200.0]

`Linear` does all of that for a layer with float weights of shape (out, in):

>>> acl_py.Linear(np.ones((3, 300)), activation="relu")(np.ones(300)).round().tolist()
[300.0, 300.0, 300.0]

`conv`, `pack_filters` and `Conv` do the same for convolutions, with channels last.

`attention`, its `KVCache`, `layer_norm` and `rms_norm` are the rest of a transformer.

`Index` finds the nearest float vectors and `topk` the nearest 8-bit ones. `gemm` multiplies float32, `set_num_threads`
limits the threads, and `show_config` says what runs on this CPU.

Import these for more: `acl_py.text`, `acl_py.torch` and `acl_py.gguf` for models, `acl_py.dask` and `acl_py.opencl`
for clusters and GPUs, `acl_py.sklearn` for graphs of neighbours, `acl_py.kernels`, `acl_py.functions` and
`acl_py.runtime` for the parts of a product, and `acl_py.cython_api` for extensions.
"""

from acl_py import _startup  # noqa: F401  (first, so that it can explain why the rest would not load)
from acl_py._bind import _packed_matrix
from acl_py._bind._packed_matrix import PackedMatrix, pack
from acl_py._bind._stages import Dequantize, Requantize
from acl_py._config import show_config
from acl_py._ukernels._isa import available_isas, current_isa
from acl_py._version import __version__
from acl_py.functions._conv import Conv, PackedFilters, conv, pack_filters
from acl_py.functions._index import Index
from acl_py.functions._linear import Linear
from acl_py.functions._matmul import gemm, matmul
from acl_py.functions._quantization import dequantize, quantize
from acl_py.functions._topk import topk
from acl_py.functions._transformer import KVCache, attention, layer_norm, rms_norm
from acl_py.runtime._threads import get_num_threads, set_num_threads

_packed_matrix.multiply_with(matmul, gemm)

__all__ = [
    "Conv",
    "Dequantize",
    "Index",
    "KVCache",
    "Linear",
    "PackedFilters",
    "PackedMatrix",
    "Requantize",
    "__version__",
    "attention",
    "available_isas",
    "conv",
    "current_isa",
    "dequantize",
    "gemm",
    "get_num_threads",
    "layer_norm",
    "matmul",
    "pack",
    "pack_filters",
    "quantize",
    "rms_norm",
    "set_num_threads",
    "show_config",
    "topk",
]
