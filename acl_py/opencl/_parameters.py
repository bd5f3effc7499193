"""Gives a planned product its zero points, bias and scales: product.cl's Product, and its tables."""

from array import array
from typing import NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ._dispatcher import Dispatcher
from ._output_terms import Parameters, is_batched
from ._views import Shape


class Geometry(NamedTuple):
    """What a product's layouts settle."""

    # The first of Product's fields.
    fields: Shape
    batch_shape: Shape
    # Empty for one batch.
    batch_table: NDArray[np.int64]
    # The axes that were folded into the rows of one tall matrix, if any were.
    folded_shape: Shape = ()


def product_arguments(
    dispatcher: Dispatcher, geometry: Geometry, parameters: Parameters
) -> tuple[cl.Buffer | None, bytes]:
    """Return the kernels' `tables` and `product`."""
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
    tables = dispatcher.upload_table(np.concatenate(parts, axis=None, dtype=np.int64)) if size else None
    return tables, array("q", fields).tobytes()
