"""Plans one product: fills in the kernels' arguments (product.cl) and launches them."""

import math
from array import array
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._line_sums import plan_line_sums, rows_of
from ._methods import JOIN_SPLITS, Method, split_depth
from ._operands import Panels
from ._output_terms import OutputTerms, Parameters, Values
from ._plans import NO_BUFFER, Planner, Slot
from ._programs import C_TYPES
from ._views import Shape, View, dense_view, divide_up

_INT64 = np.dtype(np.int64)
# Hopper's kernel writes two of 128 bytes for each work group.
_TENSOR_MAP_BYTES = 256


class _Tables(NamedTuple):
    slot: Slot
    # Three for each parameter, as product.cl's Parameter describes.
    fields: list[int]


def plan_product(
    planner: Planner, method: Method, a: View, b: Panels, out: View, terms: OutputTerms, overflow_flag: Slot = NO_BUFFER
) -> None:
    """Multiply (..., M, K), in aligned rows, by (..., K, N) into `out`, which has the broadcast shape and elements."""
    *batch_shape, m, n = out.shape
    batches, k, compute_units = math.prod(batch_shape), a.shape[-1], planner.dispatcher.compute_units
    splits, split_blocks = split_depth(compute_units, batches * method.tiles(m, n), k, a.dtype, b.dtype)

    sums_rows = terms.needs_row_sums and method.can_sum_rows and splits == 1
    row_sums = _sum_rows(planner, a) if terms.needs_row_sums and not sums_rows else NO_BUFFER
    column_sums = b.column_sums if terms.needs_column_sums else NO_BUFFER
    tables = _make_tables(planner, a, b, out, terms.parameters)
    partial_sums = planner.scratch(batches * splits * m * divide_up(n, 4) * 16) if splits > 1 else NO_BUFFER
    sizes = (batches, math.prod(b.shape[:-2]), m, n, k)
    placements = (a.start, a.steps[-2] if m > 1 else 0, out.start, *out.steps[-2:])
    product = array(
        "q", (*sizes, *placements, splits, split_blocks, sums_rows, *terms.parameters.limits, *tables.fields)
    )
    operand_types = (("A_SIGNED", int(a.dtype.kind == "i")), ("B_SIGNED", int(b.dtype.kind == "i")))

    def launch(method: Method, layers: int, is_split: bool) -> None:
        options = (*operand_types, ("OUT", C_TYPES[out.dtype]), ("SPLIT", int(is_split)), *terms.options)
        kernel = planner.compile(method.source(options))
        groups = layers * method.with_items(kernel.items).tiles(m, n)
        slots = [a.slot, b.slot, row_sums, column_sums, tables.slot, partial_sums, out.slot, overflow_flag]
        if method.resident_groups:
            groups = min(groups, method.resident_groups * compute_units)
            slots.insert(0, planner.add(planner.dispatcher.scratch(groups * _TENSOR_MAP_BYTES)))
        planner.launch(kernel, groups, slots, (product.tobytes(),))

    launch(method, batches * splits, is_split=splits > 1)
    if splits > 1:
        launch(JOIN_SPLITS, batches, is_split=False)


def fold_batches(a: View, b: Panels, out: View, terms: OutputTerms) -> tuple[View, View, OutputTerms]:
    """Stack matrices that share B into one tall matrix, which fills tiles and needs no batch table."""
    if len(out.shape) == 2 or math.prod(b.shape[:-2]) > 1:
        return a, out, terms
    tall_a, tall_out, parameters = a.as_one_matrix(), out.as_one_matrix(), terms.parameters
    if tall_a is None or tall_out is None or any(map(_is_batched, parameters.by_column)):
        return a, out, terms
    by_row = [
        values if isinstance(values, int) else np.broadcast_to(values, out.shape[:-1]).ravel()
        for values in parameters.by_row
    ]
    return tall_a, tall_out, terms._replace(parameters=parameters._replace(by_row=by_row))


def _is_batched(values: Values) -> bool:
    return not isinstance(values, int) and values.size > values.shape[-1]


def _sum_rows(planner: Planner, a: View) -> Slot:
    sums = dense_view(planner.scratch(math.prod(a.shape[:-1]) * _INT64.itemsize), _INT64, a.shape[:-1])
    plan_line_sums(planner, a, rows_of(a), sums, a.shape[-1])
    return sums.slot


def _make_tables(planner: Planner, a: View, b: Panels, out: View, parameters: Parameters) -> _Tables:
    batch_shape = out.shape[:-2]
    parts = [_batch_table(a, b, out)] if math.prod(batch_shape) > 1 else []
    fields: list[int] = []
    for values in (*parameters.by_row, *parameters.by_column, parameters.curve):
        if isinstance(values, int):
            fields += (values, 0, 0)
            continue
        length, is_batched = values.shape[-1], _is_batched(values)
        fields += (sum(part.size for part in parts), length if is_batched else 0, int(length > 1))
        parts.append(np.broadcast_to(values, (*batch_shape, length)) if is_batched else values)
    if not parts:
        return _Tables(NO_BUFFER, fields)
    return _Tables(planner.table(np.concatenate(parts, axis=None, dtype=_INT64)), fields)


def _batch_table(a: View, b: Panels, out: View) -> NDArray[np.int64]:
    table = np.empty((*out.shape[:-2], 4), _INT64)
    table[..., 0] = a.batch_offsets(2)
    table[..., 1] = _number_matrices(a.shape)
    table[..., 2] = _number_matrices(b.shape)
    table[..., 3] = out.batch_offsets(2)
    return table


def _number_matrices(shape: Shape) -> NDArray[np.int64]:
    return np.arange(math.prod(shape[:-2]), dtype=_INT64).reshape(shape[:-2])
