"""What Dask's workers run on single blocks of a product. Every array has at least two axes."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from acl_py._bind._packed_matrix import PackedMatrix, pack
from acl_py._bind._stages import Dequantize, Requantize
from acl_py.functions._matmul import matmul

Block: TypeAlias = NDArray[Any]
Stage: TypeAlias = Requantize | Dequantize | None


def pack_block(b: Block, threads: int | None) -> PackedMatrix:
    return pack(b, threads=threads)


def _stage_of_block(stage: Stage, blocks: dict[str, Block]) -> Stage:
    """`stage`, with this block's share of its parameters."""
    if stage is None:
        return None
    if isinstance(stage, Dequantize):
        bias = blocks.get("col_bias")
        return Dequantize(blocks["row_scale"], blocks["col_scale"], bias=bias, activation=stage.activation)
    if stage.rounding == "onnx":
        return Requantize(blocks["col_scale"], stage.zero_point, stage.dtype, clamp=stage.clamp)
    return stage._with_fixed_point(blocks["multiplier"], blocks["shift"])


def without_parameters(stage: Stage) -> Stage:
    """A copy that is small enough to travel with every task."""
    return _stage_of_block(stage, dict.fromkeys(("row_scale", "col_scale", "multiplier", "shift"), np.ones(1, int)))


def multiply(a: Block, b: PackedMatrix, stage: Stage, dtype: Any, threads: int | None, **blocks: Block) -> Block:
    """One product, with a new first axis."""
    result: Block = matmul(
        a,
        b,
        a_zero_point=blocks["a_zero_point"],
        b_zero_point=blocks["b_zero_point"],
        bias=blocks.get("bias"),
        stage=_stage_of_block(stage, blocks),
        dtype=dtype,
        threads=threads,
    )
    return result[None]


def _plus_bias(sums: Block, bias: Block) -> Block:
    if bias.dtype == np.uint64 and bias.size and bias.max() >= 2**63:
        raise ValueError(f"bias must fit int64, but holds {bias.max()}")
    addend = bias.astype(np.int64)
    total: Block = sums + addend
    if ((total < sums) != (addend < 0)).any():
        raise OverflowError("a value of the product plus its bias does not fit int64")
    return total


def finish(sums: Block, stage: Stage, dtype: Any, threads: int | None, **blocks: Block) -> Block:
    """Apply the bias, the stage and the range check to complete sums.

    Each row becomes the bias of a product with K = 0, so that the arithmetic is `matmul`'s own.
    """
    if "bias" in blocks:
        sums = _plus_bias(sums, blocks.pop("bias"))
    result: Block = matmul(
        np.empty((*sums.shape[:-1], 1, 0), np.int8),
        np.empty((0, sums.shape[-1]), np.int8),
        bias=sums[..., None, :],
        stage=_stage_of_block(stage, {name: block[..., None, :] for name, block in blocks.items()}),
        dtype=dtype,
        threads=threads,
    )
    return result[..., 0, :]
