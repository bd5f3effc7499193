"""Functions: whole operations that choose their kernels and threads."""

from acl_py.functions._gemm_interleaved import GemmInterleaved

__all__ = ["GemmInterleaved"]
