"""`matmul`, `topk`, `quantize` and `dequantize` for Dask arrays. Needs the extra `acl_py[dask]`."""

try:
    import dask.array as _dask_array  # noqa: F401
except ImportError as _error:
    raise ImportError("acl_py.dask needs Dask: pip install 'dask[array]'") from _error

from acl_py.dask._matmul import matmul
from acl_py.dask._quantization import dequantize, quantize
from acl_py.dask._search import topk

__all__ = ["dequantize", "matmul", "quantize", "topk"]
