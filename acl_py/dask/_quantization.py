"""`quantize` and `dequantize` for Dask arrays. The tasks call the functions of those names on single blocks."""

from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike, NDArray

from acl_py._bind import _slabs, _values
from acl_py._bind._arrays import read_array
from acl_py.dask._arrays import as_lazy, stand_in
from acl_py.dask._blockwise import Chunks, Operand, common_chunks, map_blocks, rechunked
from acl_py.functions import _quantization as in_memory
from acl_py.functions._quantization import Axis
from acl_py.runtime._floats import in_standard_floats
from acl_py.runtime._threads import read_threads

Block = NDArray[Any]

# The places in the result of `quantize`.
_VALUES, _SCALE, _ZERO_POINT = range(3)


@in_standard_floats
def _extreme(x: Block, over: tuple[int, ...], is_highest: bool) -> Block:
    """A range always includes 0, so an empty block has one too."""
    real = _slabs.contiguous(x, np.float32)
    return np.asarray((np.max if is_highest else np.min)(real, over, keepdims=True, initial=0))


def _parameter_of_range(low: Block, high: Block, which: int, **options: Any) -> Block:
    """The parameters depend only on the extremes, so quantizing those gives the same as quantizing all the values."""
    found = in_memory.quantize(np.stack([low, high]), axis=tuple(range(1, low.ndim + 1)), **options)
    return np.asarray(found[which]).reshape(low.shape)


def _given_parameter(scale: Block, zero_point: Block, which: int, **options: Any) -> Block:
    zeros = np.zeros(np.broadcast_shapes(scale.shape, zero_point.shape), np.float32)
    return _quantize(zeros, scale, zero_point, which, **options)


def _quantize(x: Block, scale: Block, zero_point: Block, which: int, **options: Any) -> Block:
    found = in_memory.quantize(x, axis=tuple(range(x.ndim)), scale=scale, zero_point=zero_point, **options)
    return np.asarray(found[which])


def _dequantize(values: Block, scale: Block, zero_point: Block, threads: int | None) -> Block:
    return in_memory.dequantize(values, scale, zero_point, axis=tuple(range(values.ndim)), threads=threads)


def _operand(array: Any) -> Operand:
    return Operand(as_lazy(array), tuple(f"axis{index}" for index in range(array.ndim)))


def _cut_alike(shape: tuple[int, ...], **arrays: Any) -> tuple[dict[str, Operand], Chunks]:
    operands = {name: _operand(array) for name, array in arrays.items()}
    axes = next(iter(operands.values())).axes
    chunks = common_chunks(operands.values(), dict(zip(axes, shape, strict=True)))
    return {name: rechunked(operand, chunks) for name, operand in operands.items()}, chunks


def _with_shape(array: Any, shape: tuple[int, ...]) -> Any:
    """Only axes of length 1 come and go. This indexes, because the expression back end has no `reshape`."""
    squeezed = array[tuple(0 if length == 1 else slice(None) for length in array.shape)]
    return squeezed[tuple(None if length == 1 else slice(None) for length in shape)]


def _aligned(name: str, value: Any, axis: Axis, shape: tuple[int, ...]) -> Any:
    """A scale or zero point, with as many axes as the values have."""
    read = _values.real_array if name == "scale" else read_array
    aligned = in_memory.aligned_to(name, read(name, stand_in(name, value)), axis, shape)
    return _with_shape(value, aligned.shape) if isinstance(value, da.Array) else aligned


def _for_checking(parameter: Any, harmless: int) -> Any:
    """What to check in place of a parameter now. The tasks check the values of a lazy one."""
    return np.full((), harmless).astype(parameter.dtype) if isinstance(parameter, da.Array) else parameter


def _parameters_from_data(x: Any, axis: Axis, options: dict[str, Any]) -> tuple[Any, Any]:
    shape = in_memory.parameter_shape(axis, x.shape)
    over = tuple(index for index, length in enumerate(shape) if length == 1)
    blocks, chunks = _cut_alike(x.shape, x=x)
    for index in over:
        chunks[f"axis{index}"] = (1,) * len(chunks[f"axis{index}"])
    low = map_blocks(_extreme, blocks, chunks, np.float32, over=over, is_highest=False)
    high = map_blocks(_extreme, blocks, chunks, np.float32, over=over, is_highest=True)
    for index in over:
        if low.numblocks[index] > 1:
            low, high = low.min(index, keepdims=True), high.max(index, keepdims=True)
    return _both_parameters(_parameter_of_range, shape, options, low=low, high=high)


def _both_parameters(task: Any, shape: tuple[int, ...], options: dict[str, Any], **arrays: Any) -> tuple[Any, Any]:
    blocks, chunks = _cut_alike(shape, **arrays)
    scale = map_blocks(task, blocks, chunks, np.float32, which=_SCALE, **options)
    zero_point = map_blocks(task, blocks, chunks, options["dtype"], which=_ZERO_POINT, **options)
    return scale, zero_point


def quantize(
    x: Any,
    dtype: DTypeLike = np.int8,
    *,
    axis: Axis = None,
    symmetric: bool | None = None,
    scale: Any = None,
    zero_point: Any = None,
    threads: int | None = 1,
) -> tuple[da.Array, da.Array, da.Array]:
    """Return lazy Dask arrays `(values, scale, zero_point)`, equal to `acl_py.quantize` of the same arguments.

    `x`, `scale` and `zero_point` may be Dask arrays. Compute the three together, with `dask.compute`. `threads` is for
    each task.
    """
    known = _values.float_array("x", stand_in("x", x))
    x = x if isinstance(x, da.Array) else known
    dtype = _values.checked_dtype("dtype", dtype, ("int8", "uint8"))
    options = {"dtype": dtype, "symmetric": symmetric, "threads": read_threads(threads)}
    in_memory.check_choices(symmetric, scale, zero_point)
    if scale is None:
        scale, zero_point = _parameters_from_data(x, axis, options)
    else:
        usual_zero = in_memory.usual_zero_point(dtype, symmetric)
        zero_point = usual_zero if zero_point is None else zero_point
        checkable = _for_checking(scale, 1), _for_checking(zero_point, usual_zero)
        in_memory.given_parameters(*checkable, dtype, symmetric, axis, x.shape)
        scale, zero_point = _aligned("scale", scale, axis, x.shape), _aligned("zero_point", zero_point, axis, x.shape)
        shape = np.broadcast_shapes(scale.shape, zero_point.shape)
        scale, zero_point = _both_parameters(_given_parameter, shape, options, scale=scale, zero_point=zero_point)

    blocks, chunks = _cut_alike(x.shape, x=x, scale=scale, zero_point=zero_point)
    values = map_blocks(_quantize, blocks, chunks, dtype, which=_VALUES, **options)
    returned = in_memory.returned_shape(scale.shape, axis)
    return values, _with_shape(scale, returned), _with_shape(zero_point, returned)


def dequantize(values: Any, scale: Any, zero_point: Any = 0, *, axis: Axis = None, threads: int | None = 1) -> da.Array:
    """Return a lazy Dask array equal to `acl_py.dequantize` of the same arguments, any of which may be Dask arrays."""
    known = read_array("values", stand_in("values", values))
    values = values if isinstance(values, da.Array) else known
    zero_point = 0 if zero_point is None else zero_point
    checkable = _for_checking(scale, 1), _for_checking(zero_point, 0)
    in_memory.checked_parameters(*checkable, in_memory.quantized_dtype(known), axis, known.shape)
    scale = _aligned("scale", scale, axis, known.shape)
    zero_point = _aligned("zero_point", zero_point, axis, known.shape)
    blocks, chunks = _cut_alike(known.shape, values=values, scale=scale, zero_point=zero_point)
    result: da.Array = map_blocks(_dequantize, blocks, chunks, np.float32, threads=read_threads(threads))
    return result
