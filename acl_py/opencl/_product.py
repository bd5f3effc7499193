"""Enqueues one product: prepares A, fills in the kernels' arguments (product.cl) and launches them."""

import math
from array import array
from typing import NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ._dispatcher import Dispatcher
from ._line_sums import enqueue_line_sums, rows_of
from ._methods import JOIN_SPLITS, Method, choose_method, split_depth
from ._operands import Panels, aligned_rows
from ._output_terms import OutputTerms, Parameters, Values
from ._programs import C_TYPES, KernelSource, Options
from ._views import Shape, View, divide_up, scratch_view

_INT64 = np.dtype(np.int64)


class _Tables(NamedTuple):
    buffer: cl.Buffer | None
    # Three for each parameter, as product.cl's Parameter describes.
    fields: list[int]


def enqueue_product(dispatcher: Dispatcher, a: View, b: Panels, out: View, terms: OutputTerms) -> cl.Event:
    """Multiply (..., M, K) by (..., K, N) into `out`, which has the broadcast shape and is not empty.

    Waits only if the terms ask for a range check.
    """
    a = aligned_rows(dispatcher, a, out)
    a, out, parameters = _fold_batches(a, b, out, terms.parameters)
    *batch_shape, m, n = out.shape
    batches, k = math.prod(batch_shape), a.shape[-1]
    method = choose_method(dispatcher, batches, m, n, k)
    splits, split_blocks = split_depth(dispatcher, batches * method.tiles(m, n), k, a.dtype, b.dtype)

    row_sums = _sum_rows(dispatcher, a) if terms.needs_row_sums else None
    tables = _upload_tables(dispatcher, a, b, out, parameters)
    partial_sums = dispatcher.scratch(batches * splits * m * divide_up(n, 4) * 16) if splits > 1 else None
    overflowed = np.zeros(1, _INT64)
    flag = dispatcher.upload_table(overflowed.copy()) if terms.checks_range else None
    fields = (batches, m, n, k, a.start, a.steps[-2], out.start, *out.steps[-2:], splits, split_blocks)
    product = array("q", (*fields, *parameters.limits, *tables.fields)).tobytes()
    inputs = (a.buffer, b.buffer, row_sums, b.column_sums, tables.buffer)
    arguments = (*inputs, partial_sums, out.buffer, flag, product)

    def launch(method: Method, layers: int, is_split: bool) -> cl.Event:
        options: Options = (
            ("A_SIGNED", int(a.dtype.kind == "i")),
            ("B_SIGNED", int(b.dtype.kind == "i")),
            ("OUT", C_TYPES[out.dtype]),
            ("SPLIT", int(is_split)),
            *terms.options,
            *method.options,
        )
        files = ("packed_layout", "product", "output", method.instructions, method.kernel)
        source = KernelSource(method.kernel, files, options)
        wait_for = (*a.events, *b.events, *out.events)
        return dispatcher.launch(source, layers * method.tiles(m, n), method.items, arguments, wait_for)

    event = launch(method, batches * splits, is_split=splits > 1)
    if splits > 1:
        event = launch(JOIN_SPLITS, batches, is_split=False)
    if flag is not None:
        dispatcher.download(overflowed, flag)
        if overflowed[0]:
            raise OverflowError(
                "a value of the product does not fit the result type; sums beyond int32 need dtype=np.int64"
            )
    return event


def _fold_batches(a: View, b: Panels, out: View, parameters: Parameters) -> tuple[View, View, Parameters]:
    """Stack matrices that share B into one tall matrix, which fills tiles and needs no batch table."""
    if len(out.shape) == 2 or math.prod(b.shape[:-2]) > 1:
        return a, out, parameters
    tall_a, tall_out = a.as_one_matrix(), out.as_one_matrix()
    if tall_a is None or tall_out is None or any(map(_is_batched, parameters.by_column)):
        return a, out, parameters
    by_row = [
        values if isinstance(values, int) else np.broadcast_to(values, out.shape[:-1]).ravel()
        for values in parameters.by_row
    ]
    return tall_a, tall_out, parameters._replace(by_row=by_row)


def _is_batched(values: Values) -> bool:
    return not isinstance(values, int) and values.size > values.shape[-1]


def _sum_rows(dispatcher: Dispatcher, a: View) -> cl.Buffer | cl.SVMPointer | None:
    sums = scratch_view(dispatcher, a.shape[:-1], _INT64)
    enqueue_line_sums(dispatcher, a, rows_of(a), sums, a.shape[-1])
    return sums.buffer


def _upload_tables(dispatcher: Dispatcher, a: View, b: Panels, out: View, parameters: Parameters) -> _Tables:
    batch_shape = out.shape[:-2]
    parts = [_batch_table(a, b, out)] if math.prod(batch_shape) > 1 else []
    fields: list[int] = []
    for values in (*parameters.by_row, *parameters.by_column):
        if isinstance(values, int):
            fields += (values, 0, 0)
            continue
        length, is_batched = values.shape[-1], _is_batched(values)
        fields += (sum(part.size for part in parts), length if is_batched else 0, int(length > 1))
        parts.append(np.broadcast_to(values, (*batch_shape, length)) if is_batched else values)
    if not parts:
        return _Tables(None, fields)
    return _Tables(dispatcher.upload_table(np.concatenate(parts, axis=None, dtype=_INT64)), fields)


def _batch_table(a: View, b: Panels, out: View) -> NDArray[np.int64]:
    table = np.empty((*out.shape[:-2], 4), _INT64)
    table[..., 0] = a.batch_offsets(2)
    table[..., 1] = _number_matrices(a.shape)
    table[..., 2] = _number_matrices(b.shape)
    table[..., 3] = out.batch_offsets(2)
    return table


def _number_matrices(shape: Shape) -> NDArray[np.int64]:
    return np.arange(math.prod(shape[:-2]), dtype=_INT64).reshape(shape[:-2])
