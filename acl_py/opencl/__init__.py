"""`matmul`, `pack`, `topk` and the reduction and offset kernels on an OpenCL device, with the CPU's exact results."""

try:
    import pyopencl as _pyopencl  # noqa: F401
except ImportError as _error:
    raise ImportError(
        f"acl_py.opencl needs pyopencl ({_error}): run pip install pyopencl, and install your GPU "
        "vendor's OpenCL driver, or PoCL to run on the CPU",
        name="pyopencl",
    ) from None

from ._devices import default_queue
from ._matmul import matmul
from ._offset_contribution import OffsetContributionKernel
from ._packed_matrix import PackedMatrix, pack
from ._reductions import MatrixAReductionKernel, MatrixBReductionKernel
from ._search import topk

__all__ = [
    "MatrixAReductionKernel",
    "MatrixBReductionKernel",
    "OffsetContributionKernel",
    "PackedMatrix",
    "default_queue",
    "matmul",
    "pack",
    "topk",
]
