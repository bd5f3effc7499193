"""Plans the launches of one product."""

import math

import numpy as np
from numpy.typing import NDArray

from ._line_sums import plan_line_sums, rows_of
from ._methods import JOIN_SPLITS, Method, sign_options, split_depth
from ._operands import Panels
from ._output_terms import RAW_SUMS, OutputForm
from ._parameters import Geometry
from ._plans import NO_BUFFER, Planner, Slot
from ._programs import C_TYPES, Options
from ._views import Shape, View, dense_view, divide_up

_INT64 = np.dtype(np.int64)


def plan_product(planner: Planner, method: Method, a: View, b: Panels, out: View, form: OutputForm) -> Geometry:
    """Multiply (..., M, K), in aligned rows, by (..., K, N) into `out`, which has the broadcast shape and elements.

    The last three things that the plan is given must be the overflow flag, and the kernels' `tables` and `product`.
    """
    overflow_flag, tables, product = planner.given[-3:]
    *batch_shape, m, n = out.shape
    batches, k, compute_units = math.prod(batch_shape), a.shape[-1], planner.dispatcher.compute_units
    splits, split_blocks = split_depth(compute_units, batches * method.tiles(m, n), k, a.dtype, b.dtype)

    sums_rows = form.needs_row_sums and method.can_sum_rows and splits == 1
    row_sums = _sum_rows(planner, a) if form.needs_row_sums and not sums_rows else NO_BUFFER
    column_sums = b.column_sums if form.needs_column_sums else NO_BUFFER
    partial_sums = planner.scratch(partial_sum_bytes(batches * splits, m, n)) if splits > 1 else NO_BUFFER

    def launch(method: Method, layers: int, options: Options) -> None:
        slots = [a.slot, b.slot, tables, partial_sums, row_sums, column_sums, out.slot, overflow_flag, product]
        method.plan_launch(planner, method.source(("output",), options), (layers, m, n), slots)

    signs = sign_options(a.dtype, b.dtype)
    finishing: Options = (("OUT", C_TYPES[out.dtype]), ("SPLIT", 0), *form.options)
    if splits == 1:
        launch(method, batches, (*signs, *finishing))
    else:
        # Neither kernel is told what only the other needs, which saves compilations.
        launch(method, batches * splits, (*signs, ("OUT", "uint"), ("SPLIT", 1), *RAW_SUMS.options))
        launch(JOIN_SPLITS, batches, (("A_SIGNED", 0), ("B_SIGNED", 0), *finishing))

    sizes = (batches, math.prod(b.shape[:-2]), m, n, k)
    fields = (*sizes, *row_placement(a), splits, split_blocks, sums_rows, out.start, *out.steps[-2:])
    batch_table = _batch_table(a, b, out) if batches > 1 else np.empty(0, _INT64)
    return Geometry(fields, out.shape[:-2], batch_table)


def row_placement(rows: View) -> tuple[int, int]:
    """Return the start and the step of aligned rows. A single row's own step need not be aligned."""
    return rows.start, rows.steps[-2] if rows.shape[-2] > 1 else 0


def partial_sum_bytes(layers: int, m: int, n: int) -> int:
    return layers * m * divide_up(n, 4) * 16


def fold_batches(a: View, b: Panels, out: View, form: OutputForm) -> tuple[View, View, Shape]:
    """Stack matrices that share B into one tall matrix, which fills tiles. Also return the axes that were folded."""
    if len(out.shape) == 2 or math.prod(b.shape[:-2]) > 1 or form.has_batched_columns:
        return a, out, ()
    tall_a, tall_out = a.as_one_matrix(), out.as_one_matrix()
    return (a, out, ()) if tall_a is None or tall_out is None else (tall_a, tall_out, out.shape[:-1])


def _sum_rows(planner: Planner, a: View) -> Slot:
    sums = dense_view(planner.scratch(math.prod(a.shape[:-1]) * _INT64.itemsize), _INT64, a.shape[:-1])
    plan_line_sums(planner, a, rows_of(a), sums, a.shape[-1])
    return sums.slot


def _batch_table(a: View, b: Panels, out: View) -> NDArray[np.int64]:
    table = np.empty((*out.shape[:-2], 4), _INT64)
    table[..., 0] = a.batch_offsets(2)
    table[..., 1] = _number_matrices(a.shape)
    table[..., 2] = _number_matrices(b.shape)
    table[..., 3] = out.batch_offsets(2)
    return table


def _number_matrices(shape: Shape) -> NDArray[np.int64]:
    return np.arange(math.prod(shape[:-2]), dtype=_INT64).reshape(shape[:-2])
