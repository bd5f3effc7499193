"""A Conv that rounds each patch with a scale of its own, as a Linear does each row.

With a 1 x 1 kernel a patch is a pixel, and the layer is just a Linear. Along one axis, a source of rows rounds the
overlapping patches. That repeats some work, but sound needs it: with one scale, its quiet parts would round to nothing.
"""

from libc.stdint cimport int32_t
from libc.string cimport memset

from acl_py._engine._floats cimport Floats
from acl_py._engine._layer cimport run_layer
from acl_py._engine._product cimport A, A_ZERO, B, OUT, ROW_SCALE, Product, Rows, View, Views, element_at, view_from_row
from acl_py._engine._run cimport run_product
from acl_py._engine._scratch cimport spaced
from acl_py._engine.conv._convolution cimport (
    Axis,
    Taps,
    join_axes,
    offset_of,
    patch_size,
    pixel_step,
    pixels_out,
    reads_padding,
    tap_step,
    taps_inside,
)
from acl_py._engine.conv._exact cimport has_empty_result
from acl_py._engine.conv._staging cimport Staging, stage_pixels, take_terms_of
from acl_py._ukernels._contract cimport acl_rows, acl_source
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._status cimport NOT_FINITE, OK


cdef enum:
    STAGED_VALUES = 8192  # Neighbouring patches are staged together until they have this many more values than one.

cdef struct RoundedPatches:
    Rows rows
    const Convolution* conv
    Staging staging
    Py_ssize_t stride       # of the rounded rows
    Py_ssize_t staged_rows


cdef Status _run_as_linear(
    const Layer* layer, const Convolution* conv, FloatType type, const Options* options
) noexcept nogil:
    cdef Py_ssize_t[3] shape = [conv.images, conv.down.outputs, conv.across.outputs]
    cdef Py_ssize_t[3] strides = [conv.image_stride, pixel_step(&conv.down), pixel_step(&conv.across)]
    cdef Floats x = Floats(conv.x, type, conv.images * pixels_out(conv), strides[2], conv.channel_stride, 3,
                           &shape[0], &strides[0])
    if join_axes(shape[1], strides[1], shape[2], &x.row_stride):
        if join_axes(shape[0], strides[0], pixels_out(conv), &x.row_stride):
            x.axes = 0
    return run_layer(layer, &x, conv.terms.views.of[<int>OUT], options)


cdef inline Py_ssize_t _staged_pixels(const Axis* axis, Py_ssize_t rows) noexcept nogil:
    return axis.kernel + (rows - 1) * axis.stride


cdef void _stage_patches(
    const RoundedPatches* source, const char* image, Py_ssize_t first, Py_ssize_t rows, float* to
) noexcept nogil:
    """Several rows share their pixels, so they are staged as one patch of a longer kernel."""
    cdef const Convolution* conv = source.conv
    cdef Py_ssize_t channels = conv.filters.inputs
    cdef Axis axis = conv.across
    axis.kernel = _staged_pixels(&conv.across, rows)
    axis.inner_end -= rows - 1
    cdef Taps inside = taps_inside(&axis, first)
    if inside.count < axis.kernel:
        memset(to, 0, 4 * axis.kernel * channels)
    if not inside.count:
        return
    cdef acl_source pixels = acl_source(image + offset_of(&axis, first, inside.first), inside.count, channels,
                                        tap_step(&axis), conv.channel_stride, 0)
    stage_pixels(&source.staging, &pixels, to + inside.first * channels)


cdef void _place(const Rows* rows, Views* made, Py_ssize_t first, Py_ssize_t count, char* memory) noexcept nogil:
    """The rounded rows come first, and then their scales and their zero points."""
    cdef const RoundedPatches* source = <const RoundedPatches*>rows
    cdef char* scales = memory + count * source.stride
    made.of[<int>A] = view_from_row(memory, first, source.stride, 1)
    made.of[<int>ROW_SCALE] = view_from_row(scales, first, 4, 0)
    made.of[<int>A_ZERO] = view_from_row(scales + 4 * count, first, 4, 0)


cdef Status _make(
    const Rows* rows, const Views* given, const Views* made, Py_ssize_t first, Py_ssize_t count, char* spare
) noexcept nogil:
    cdef const RoundedPatches* source = <const RoundedPatches*>rows
    cdef const Convolution* conv = source.conv
    cdef Py_ssize_t end = first + count
    cdef Py_ssize_t image, pixel
    cdef acl_rows some
    while first < end:
        image = first // conv.across.outputs
        pixel = first - image * conv.across.outputs
        some = acl_rows(
            real=spare, real_stride=4 * conv.across.stride * conv.filters.inputs,
            rows=min(source.staged_rows, end - first, conv.across.outputs - pixel), depth=patch_size(conv.filters),
            quantized=element_at(made, A, first, 0), quantized_stride=source.stride,
            scale=<float*>element_at(made, ROW_SCALE, first, 0),
            zero_point=<int32_t*>element_at(made, A_ZERO, first, 0), method=NULL,
        )
        _stage_patches(source, conv.x + image * conv.image_stride, pixel, some.rows, <float*>spare)
        if not source.staging.loops.quantize_rows(&some):
            return NOT_FINITE
        first += some.rows
    return OK


cdef void _describe_source(
    RoundedPatches* source, const Layer* layer, const Convolution* conv, FloatType type
) noexcept nogil:
    cdef const Axis* axis = &conv.across
    cdef Py_ssize_t channels = conv.filters.inputs
    cdef Py_ssize_t depth = patch_size(conv.filters)
    cdef bint has_gaps = axis.dilation > 1 or axis.stride > axis.kernel
    source.conv = conv
    source.staging = Staging(layer, layer.packed.isa.loops, type, channels)
    source.stride = spaced(depth)
    source.staged_rows = 1 if has_gaps else 1 + STAGED_VALUES // (axis.stride * channels)
    source.rows = Rows(
        row_bytes=source.stride + 8, spare_bytes=4 * channels * _staged_pixels(axis, source.staged_rows),
        row_nanoseconds=2 * depth * machine().rates.round_float, place=_place, make=_make,
    )


cdef Status run_rounding_patches(
    const Layer* layer, const Convolution* conv, FloatType type, const Options* options
) noexcept nogil:
    cdef Product* product = conv.terms
    cdef RoundedPatches source
    if has_empty_result(conv):
        return OK
    if conv.across.kernel == 1 and not reads_padding(&conv.across):
        return _run_as_linear(layer, conv, type, options)
    _describe_source(&source, layer, conv, type)
    take_terms_of(product, layer)
    product.packed = layer.packed
    product.rows = &source.rows
    product.m = conv.images * conv.across.outputs
    product.n = layer.packed.n
    product.k = layer.packed.k
    product.views.of[<int>A] = View(<char*>conv.x, source.stride, 1)
    product.views.of[<int>B] = View(layer.packed.data, 0, 0)
    # The strides tell the plan that these will vary by row.
    product.views.of[<int>A_ZERO].row_stride = product.views.of[<int>ROW_SCALE].row_stride = 4
    return run_product(product, options)
