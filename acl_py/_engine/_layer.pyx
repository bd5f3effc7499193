"""A Linear as one product, whose source of rows widens, rotates and rounds `x` when the nest needs it."""

from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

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
    element_at,
    parameter_view,
    product_init,
    view_at,
    view_from_row,
)
from acl_py._engine._run cimport run_product, run_releasing_gil
from acl_py._engine._scratch cimport CACHE_LINE, spaced
from acl_py._ukernels._contract cimport a_bytes, acl_method, acl_rotation, acl_rows
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._integers cimport round_up
from acl_py.runtime._status cimport NOT_FINITE, OK


cdef enum:
    STAGED_VALUES = 2048  # About this many floats are widened or rotated at a time, in whole rows.
    SHORT_ROW = 32        # Rows of up to this many bytes share cache lines.

cdef struct LayerRows:
    Rows rows
    const Layer* layer
    const Floats* x
    Py_ssize_t stride       # of the rounded rows
    Py_ssize_t staged_rows  # It is 0 if they are rounded from where they lie.


cdef inline Py_ssize_t _staged_width(const Layer* layer) noexcept nogil:
    return round_up(layer.packed.k, CACHE_LINE // 4)


cdef void _stage_row(const LayerRows* source, Py_ssize_t row, float* to, float* factors) noexcept nogil:
    """Widen and rotate a row. Its float columns become its factors, before the rotation mixes them in."""
    cdef const Layer* layer = source.layer
    cdef acl_rotation rotation = acl_rotation(<const char*>to, to, layer.input_factors, layer.packed.k,
                                              layer.rotation_size)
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


cdef bint _stage_and_round(
    const LayerRows* source, acl_rows some, Py_ssize_t first, float* factors, float* staged
) noexcept nogil:
    """A few rows at a time, so that the staged floats stay in L1."""
    cdef Py_ssize_t end = first + some.rows
    cdef Py_ssize_t width = _staged_width(source.layer)
    cdef Py_ssize_t row
    some.real = <const char*>staged
    some.real_stride = 4 * width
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
    """Add up the values that each rounded row stands for, since that is what an offset multiplies."""
    cdef const uint8_t* values
    cdef Py_ssize_t row, i
    cdef int64_t total
    for row in range(rows.rows):
        values = <const uint8_t*>rows.quantized + row * rows.quantized_stride
        total = -rows.depth * rows.zero_point[row]
        for i in range(rows.depth):
            total += values[i]
        sums[row * step] = <float>total * rows.scale[row]
        if not isfinite(sums[row * step]):
            return False
    return True


cdef void _place(const Rows* rows, Views* made, Py_ssize_t first, Py_ssize_t count, char* memory) noexcept nogil:
    """The rounded rows come first, and then their scales, their zero points and their factors."""
    cdef const LayerRows* source = <const LayerRows*>rows
    cdef char* scales = memory + count * source.stride
    made.of[<int>A] = view_from_row(memory, first, source.stride, 1)
    made.row_factors = view_from_row(scales + 8 * count, first, 4 * source.layer.stage.terms, 4)
    # A method that rounds its own rows keeps their scales inside them.
    if not source.layer.packed.method.round_rows:
        made.of[<int>ROW_SCALE] = view_from_row(scales, first, 4, 0)
        made.of[<int>A_ZERO] = view_from_row(scales + 4 * count, first, 4, 0)


cdef Status _make(
    const Rows* rows, const Views* given, const Views* made, Py_ssize_t first, Py_ssize_t count, char* spare
) noexcept nogil:
    cdef const LayerRows* source = <const LayerRows*>rows
    cdef const Layer* layer = source.layer
    cdef float* factors = <float*>view_at(&made.row_factors, first, 0)
    cdef bint has_offset = layer.stage.terms > layer.float_count
    cdef bint is_finite
    cdef acl_rows some = acl_rows(
        real=start_of_row(source.x, first), real_stride=source.x.row_stride, rows=count, depth=layer.packed.k,
        quantized=element_at(made, A, first, 0), quantized_stride=source.stride,
        scale=<float*>element_at(made, ROW_SCALE, first, 0), zero_point=<int32_t*>element_at(made, A_ZERO, first, 0),
        method=layer.packed.method,
    )
    if source.staged_rows:
        is_finite = _stage_and_round(source, some, first, factors, <float*>spare)
    else:
        is_finite = _round(&some, layer.packed)
    if is_finite and has_offset:
        is_finite = _sum_rows(&some, factors + layer.float_count, layer.stage.terms)
    return OK if is_finite else NOT_FINITE


cdef void _describe_source(LayerRows* source, const Layer* layer, const Floats* x) noexcept nogil:
    cdef const acl_method* method = layer.packed.method
    cdef Py_ssize_t size = a_bytes(method, layer.packed.k) if method.round_rows else layer.packed.k
    cdef bint is_staged = layer.input_factors != NULL or not are_plain(x)
    source.layer = layer
    source.x = x
    source.stride = spaced(size) if size > SHORT_ROW else round_up(size, 16)
    source.staged_rows = 1 + STAGED_VALUES // _staged_width(layer) if is_staged else 0
    source.rows.row_bytes = source.stride + 8 + 4 * layer.stage.terms
    source.rows.spare_bytes = 4 * _staged_width(layer) * source.staged_rows
    # Staging a row takes about as long as rounding it.
    source.rows.row_nanoseconds = layer.packed.k * machine().rates.round_float * (2 if is_staged else 1)
    source.rows.place = _place
    source.rows.make = _make


cdef inline void _bind_columns(Product* product, int operand, const void* values) noexcept nogil:
    if values:
        product.views.of[operand] = parameter_view(operand, values, 4)


cdef void _describe(Product* product, LayerRows* source, const Layer* layer, const Floats* x, View out) noexcept nogil:
    cdef const Packed* packed = layer.packed
    cdef const acl_method* method = packed.method
    _describe_source(source, layer, x)
    product_init(product, INT8 if method.round_rows and method.a_is_signed else UINT8, packed.element)
    product.m, product.n, product.k = x.rows, packed.n, packed.k
    product.packed = packed
    product.rows = &source.rows
    product.stage = layer.stage
    product.wide = layer.wide
    product.views.of[<int>A] = View(<char*>x.data, source.stride, 1)
    product.views.of[<int>B] = View(packed.data, 0, 0)
    product.views.of[<int>OUT] = out
    product.views.col_factors = View(<char*>layer.col_factors, layer.col_factor_stride, 4)
    if not method.round_rows:
        # The strides tell the plan that these will vary by row.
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
