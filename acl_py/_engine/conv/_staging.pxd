# What a Conv's two ways of rounding share: how its pixels become adjacent, rotated float32 values, and its terms.
from acl_py._engine._floats cimport SINGLE, Floats, FloatType, widen_row
from acl_py._engine._layer cimport Layer
from acl_py._engine._product cimport COL_BIAS, COL_SCALE, Product, parameter_view
from acl_py._ukernels._contract cimport acl_loops, acl_rotation, acl_source


cdef struct Staging:
    const Layer* layer
    const acl_loops* loops
    FloatType type
    Py_ssize_t group_channels  # Each group of each pixel is rotated by itself.


cdef inline bint are_adjacent_singles(const Staging* staging, const acl_source* pixels) noexcept nogil:
    cdef bint has_adjacent_channels = pixels.depth_stride == 4 or pixels.depth == 1
    return staging.type == SINGLE and has_adjacent_channels and pixels.line_stride == 4 * pixels.depth


cdef inline void _widen_pixels(const Staging* staging, const acl_source* pixels, float* to) noexcept nogil:
    cdef Floats rows = Floats(pixels.data, staging.type, pixels.lines, pixels.line_stride, pixels.depth_stride, 0, NULL,
                              NULL)
    cdef Py_ssize_t row
    if staging.type == SINGLE:
        staging.loops.copy(pixels, <char*>to, 4 * pixels.depth, 4, 4)  # This is quick for channels-first arrays too.
    else:
        for row in range(pixels.lines):
            widen_row(&rows, row, pixels.depth, to + row * pixels.depth)


cdef inline void stage_pixels(const Staging* staging, const acl_source* pixels, float* to) noexcept nogil:
    cdef const Layer* layer = staging.layer
    cdef acl_rotation rotation = acl_rotation(pixels.data, to, layer.input_factors, staging.group_channels,
                                              layer.rotation_size)
    if not (layer.input_factors and are_adjacent_singles(staging, pixels)):
        _widen_pixels(staging, pixels, to)
        rotation.source = <const char*>to
    if not layer.input_factors:
        return
    while rotation.to < to + pixels.lines * pixels.depth:
        staging.loops.rotate(&rotation)
        rotation.source += 4 * rotation.count
        rotation.to += rotation.count


cdef inline void take_terms_of(Product* terms, const Layer* layer) noexcept nogil:
    terms.stage = layer.stage
    terms.wide = layer.wide
    terms.views.of[<int>COL_SCALE] = parameter_view(COL_SCALE, layer.scale, 4)
    if layer.bias:
        terms.views.of[<int>COL_BIAS] = parameter_view(COL_BIAS, layer.bias, 4)
