"""A Linear as one product, whose source of rows widens, rotates and rounds `x` when the nest needs it."""

from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from acl_py._engine._blocks cimport CACHE_LINE, spaced
from acl_py._engine._floats cimport are_plain, start_of_row, widen_row
from acl_py._engine._product cimport (
    A,
    A_ZERO,
    B,
    B_ZERO,
    COL_BIAS,
    COL_SCALE,
    INT8,
    OUT,
    ROW_SCALE,
    UINT8,
    Product,
    Rows,
    Views,
    parameter_view,
    product_init,
    view_from_row,
)
from acl_py._engine._run cimport run_product, run_releasing_gil
from acl_py._ukernels._contract cimport a_bytes, acl_method, acl_rotation, acl_rows
from acl_py.runtime._integers cimport round_up
from acl_py.runtime._status cimport NOT_FINITE, OK


cdef enum:
    STAGED_VALUES = 2048  # floats that are widened or rotated before they are rounded, in whole rows
    SHORT_ROW = 32        # bytes; rows up to here share cache lines

cdef struct LayerRows:
    Rows rows
    const Layer* layer
    const Floats* x
    Py_ssize_t stride       # of the rounded rows
    Py_ssize_t staged_rows  # 0 if they are rounded from where they lie


cdef void _stage_row(const LayerRows* source, Py_ssize_t row, float* to, float* factors) noexcept nogil:
    cdef const Layer* layer = source.layer
    cdef acl_rotation rotation = acl_rotation(<const char*>to, to, layer.input_factors, layer.packed.k, layer.rotation_size)
    cdef Py_ssize_t i
    if are_plain(source.x):
        rotation.source = start_of_row(source.x, row)
    else:
        widen_row(source.x, row, layer.packed.k, to)
    for i in range(layer.float_count):
        memcpy(factors + i, rotation.source + 4 * <Py_ssize_t>layer.float_columns[i], 4)
    if layer.input_factors:
        layer.packed.isa.loops.rotate(&rotation)


cdef inline bint _round(const acl_rows* rows, const Packed* packed) noexcept nogil:
    return packed.method.round_rows(rows) if packed.method.round_rows else packed.isa.loops.quantize_rows(rows)


cdef bint _round_block(
    const LayerRows* source, acl_rows some, Py_ssize_t first, float* factors, float* staged
) noexcept nogil:
    if not source.staged_rows:
        return _round(&some, source.layer.packed)
    cdef Py_ssize_t end = first + some.rows, width = round_up(some.depth, CACHE_LINE // 4), row
    some.real, some.real_stride = <const char*>staged, 4 * width
    while first < end:
        some.rows = min(source.staged_rows, end - first)
        for row in range(some.rows):
            _stage_row(source, first + row, staged + row * width, factors)
            factors += source.layer.stage.terms
        if not _round(&some, source.layer.packed):
            return False
        first += some.rows
        some.quantized += some.rows * some.quantized_stride
        some.scale += some.rows
        some.zero_point += some.rows
    return True


cdef bint _sum_rows(const acl_rows* rows, float* sums, Py_ssize_t step) noexcept nogil:
    """Of the values that the rounded rows stand for, which is what an offset multiplies."""
    cdef const uint8_t* values
    cdef Py_ssize_t row, i
    cdef int64_t total
    for row in range(rows.rows):
        values, total = <const uint8_t*>rows.quantized + row * rows.quantized_stride, -rows.depth * rows.zero_point[row]
        for i in range(rows.depth):
            total += values[i]
        sums[row * step] = <float>total * rows.scale[row]
        if not isfinite(sums[row * step]):
            return False
    return True


cdef Status _make(const Rows* rows, Views* views, Py_ssize_t first, Py_ssize_t count, char* scratch) noexcept nogil:
    cdef const LayerRows* source = <const LayerRows*>rows
    cdef const Layer* layer = source.layer
    cdef Py_ssize_t terms = layer.stage.terms
    cdef float* scale = <float*>(scratch + count * source.stride)
    cdef float* factors = scale + 2 * count
    cdef acl_rows block = acl_rows(start_of_row(source.x, first), source.x.row_stride, count, layer.packed.k, scratch,
                                   source.stride, scale, <int32_t*>scale + count, layer.packed.method)
    cdef float* staged = <float*>(scratch + round_up(count * rows.row_bytes, CACHE_LINE))
    if not _round_block(source, block, first, factors, staged):
        return NOT_FINITE
    if terms > layer.float_count and not _sum_rows(&block, factors + layer.float_count, terms):
        return NOT_FINITE
    views.of[<int>A] = view_from_row(scratch, first, source.stride, 1)
    views.row_factors = view_from_row(factors, first, 4 * terms, 4)
    if not layer.packed.method.round_rows:
        views.of[<int>ROW_SCALE] = view_from_row(scale, first, 4, 0)
        views.of[<int>A_ZERO] = view_from_row(block.zero_point, first, 4, 0)
    return OK


cdef inline void _bind_columns(Product* product, int operand, const void* values) noexcept nogil:
    if values:
        product.views.of[operand] = parameter_view(operand, values, 4)


cdef void _describe(Product* product, LayerRows* source, const Layer* layer, const Floats* x, View out) noexcept nogil:
    cdef const Packed* packed = layer.packed
    cdef const acl_method* method = packed.method
    cdef Py_ssize_t size = a_bytes(method, packed.k) if method.round_rows else packed.k
    cdef Py_ssize_t width = round_up(packed.k, CACHE_LINE // 4)
    source.layer, source.x, source.stride = layer, x, spaced(size) if size > SHORT_ROW else round_up(size, 16)
    source.staged_rows = 1 + STAGED_VALUES // width if layer.input_factors or not are_plain(x) else 0
    source.rows = Rows(source.stride + 8 + 4 * layer.stage.terms, 4 * width * source.staged_rows + CACHE_LINE, _make)

    product_init(product, INT8 if method.round_rows and method.a_is_signed else UINT8, packed.element)
    product.m, product.n, product.k, product.packed, product.rows = x.rows, packed.n, packed.k, packed, &source.rows
    product.stage, product.wide = layer.stage, layer.wide
    product.views.of[<int>A], product.views.of[<int>OUT] = View(<char*>x.data, source.stride, 1), out
    product.views.of[<int>B] = View(packed.data, 0, 0)
    product.views.col_factors = View(<char*>layer.col_factors, layer.col_factor_stride, 4)
    if not method.round_rows:
        product.views.of[<int>A_ZERO].row_stride = product.views.of[<int>ROW_SCALE].row_stride = 4
    _bind_columns(product, B_ZERO, layer.zero_point)
    _bind_columns(product, COL_SCALE, layer.scale)
    _bind_columns(product, COL_BIAS, layer.bias)


cdef Status run_layer(const Layer* layer, const Floats* x, View out, const Options* options) noexcept nogil:
    cdef Product product
    cdef LayerRows source
    _describe(&product, &source, layer, x, out)
    return run_product(&product, options)


cdef Status run_layer_releasing_gil(const Layer* layer, const Floats* x, View out, const Options* options) noexcept:
    cdef Product product
    cdef LayerRows source
    _describe(&product, &source, layer, x, out)
    return run_releasing_gil(&product, options)
