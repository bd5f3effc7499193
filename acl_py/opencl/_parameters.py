"""Gives a planned product its zero points, bias and scales: product.cl's Product, and its tables."""

from array import array
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ._dispatcher import Dispatcher
from ._output_terms import Parameters, is_batched
from ._views import Shape

NO_VALUES = np.empty(0, np.int64)
# Product ends with the bias and four more Parameters, of three fields each.
_BIAS_FIELD = -5 * 3


class Geometry(NamedTuple):
    """What a product's layouts settle."""

    # The first of Product's fields.
    fields: Shape
    batch_shape: Shape
    # Empty for one batch.
    batch_table: NDArray[np.int64]
    # The axes that were folded into the rows of one tall matrix, if any were.
    folded_shape: Shape = ()


class Arguments(NamedTuple):
    """The kernels' `tables` and `product`, with the values that the tables were copied from."""

    tables: cl.Buffer | None
    product: bytes
    table_values: NDArray[np.int64]

    def with_bias(self, dispatcher: Dispatcher, bias: int | NDArray[Any]) -> "Arguments":
        """Replace a scalar bias by another, or a vector by one as long."""
        fields = array("q", self.product)
        if isinstance(bias, int):
            fields[_BIAS_FIELD] = bias
            return Arguments(self.tables, fields.tobytes(), self.table_values)
        values, start = self.table_values.copy(), fields[_BIAS_FIELD]
        values[start : start + len(bias)] = bias
        return Arguments(dispatcher.upload_table(values), self.product, values)


def product_arguments(dispatcher: Dispatcher, geometry: Geometry, parameters: Parameters) -> Arguments:
    by_row = parameters.by_row
    if geometry.folded_shape:
        by_row = [
            values if isinstance(values, int) else np.broadcast_to(values, geometry.folded_shape).ravel()
            for values in by_row
        ]
    fields, parts = [*geometry.fields, *parameters.limits], [geometry.batch_table]
    size = geometry.batch_table.size
    for values in (*by_row, *parameters.by_column, parameters.curve):
        if isinstance(values, int):
            fields += (values, 0, 0)
            continue
        length, has_batches = values.shape[-1], is_batched(values)
        fields += (size, length if has_batches else 0, int(length > 1))
        parts.append(np.broadcast_to(values, (*geometry.batch_shape, length)) if has_batches else values)
        size += parts[-1].size
    table = np.concatenate(parts, axis=None, dtype=np.int64) if size else NO_VALUES
    return Arguments(dispatcher.upload_table(table) if size else None, array("q", fields).tobytes(), table)
