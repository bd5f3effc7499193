"""Kernels: configure one, then run it on any part of its window, or hand it to a Scheduler."""

from acl_py.kernels._gemm_lowp import GemmLowpKernel
from acl_py.kernels._gemv import GemvPretransposedKernel
from acl_py.kernels._layouts import interleave4x4, transpose1xw
from acl_py.kernels._offset_contribution import OffsetContributionKernel
from acl_py.kernels._reductions import MatrixAReductionKernel, MatrixBReductionKernel

__all__ = [
    "GemmLowpKernel",
    "GemvPretransposedKernel",
    "MatrixAReductionKernel",
    "MatrixBReductionKernel",
    "OffsetContributionKernel",
    "interleave4x4",
    "transpose1xw",
]
