"""Checks a convolution's stride, padding and dilation, and the shapes of its input and its result."""

import numpy as np

from acl_py._bind._arrays cimport as_output
from acl_py._engine._product cimport OUT, View
from acl_py._engine.conv._convolution cimport (
    LARGEST_SETTING,
    SAME,
    Axis,
    fit_axis,
    join_axes,
    patch_size,
    pixels_in,
    pixels_out,
    span_of,
)
from acl_py.runtime._durations cimport RELEASES_GIL_MICROSECONDS
from acl_py.runtime._integers cimport checked_integer

cnp.import_array()

cdef enum:
    MULTIPLY_ADDS_PER_MICROSECOND = 10_000  # in a slow convolution, such as a small depthwise one


cdef bint _is_several(value) except -1:
    return isinstance(value, (tuple, list)) or (cnp.PyArray_Check(value) and value.ndim > 0)


cdef tuple _for_each_axis(str name, value, int axes):
    if not _is_several(value):
        return (value,) * axes
    if len(value) != axes:
        hint = "; write a (before, after) pair as [(before, after)]" if name == "padding" and axes == 1 else ""
        raise ValueError(f"{name} must have one entry for each of the kernel's {axes} axes, but has {len(value)}{hint}")
    return tuple(value)


cdef int _read_padding(Sliding* sliding, padding) except -1:
    if not _is_several(padding):
        padding = padding, padding
    elif len(padding) != 2:
        raise ValueError(f"an axis's padding must be an integer or a pair (before, after), not {padding!r}")
    sliding.before = checked_integer("padding", padding[0], 0, LARGEST_SETTING)
    sliding.after = checked_integer("padding", padding[1], 0, LARGEST_SETTING)
    return 0


cdef int read_settings(Settings* settings, int axes, stride, padding, dilation) except -1:
    cdef bint is_named = isinstance(padding, str)
    cdef Sliding* sliding
    cdef int axis
    if is_named and padding not in ("same", "valid"):
        raise ValueError(f"padding must be 'same', 'valid' or integers, not {padding!r}")
    strides = _for_each_axis("stride", stride, axes)
    dilations = _for_each_axis("dilation", dilation, axes)
    paddings = _for_each_axis("padding", padding, axes)
    settings.axes = axes
    settings.down = Sliding(stride=1, dilation=1, before=0, after=0)
    for axis in range(axes):
        sliding = &settings.across if axis == axes - 1 else &settings.down
        sliding.stride = checked_integer("stride", strides[axis], 1, LARGEST_SETTING)
        sliding.dilation = checked_integer("dilation", dilations[axis], 1, LARGEST_SETTING)
        if is_named:
            sliding.before = sliding.after = <Py_ssize_t>SAME if padding == "same" else 0
        else:
            _read_padding(sliding, paddings[axis])
    return 0


cdef int _fit(Axis* axis, cnp.ndarray x, int index, Py_ssize_t kernel, Sliding sliding, str filters_name) except -1:
    if fit_axis(axis, x.shape[index], x.strides[index], kernel, sliding):
        return 0
    dilated = f", or {span_of(kernel, sliding.dilation)} with its dilation" if sliding.dilation > 1 else ""
    padded = x.shape[index] + max(sliding.before + sliding.after, 0)
    raise ValueError(f"the kernel of {filters_name} is {kernel} long{dilated}, but axis {index} of x is only {padded} "
                     "long with its padding")


cdef tuple describe_input(
    Convolution* conv, cnp.ndarray x, const Filters* filters, const Settings* settings, str filters_name
):
    """Fill in all but the terms and the result. Returns the result's shape."""
    cdef int last = settings.axes + 1
    if x.ndim != last + 1:
        raise ValueError(f"x must have shape (batch, {'height, width' if settings.axes == 2 else 'length'}, channels) "
                         f"to go with {filters_name}, not {(<object>x).shape}")
    if x.shape[last] % filters.groups:
        raise ValueError(f"groups is {filters.groups}, which does not divide the {x.shape[last]} channels of x")
    if x.shape[last] != filters.groups * filters.inputs:
        raise ValueError(f"x of shape {(<object>x).shape} has {x.shape[last]} channels, but {filters_name} takes "
                         f"{filters.groups * filters.inputs} with groups={filters.groups}; channels come last in both")
    conv.x = x.data
    conv.images = x.shape[0]
    conv.image_stride = x.strides[0]
    conv.channel_stride = x.strides[last]
    conv.filters = filters
    if settings.axes == 2:
        _fit(&conv.down, x, 1, filters.height, settings.down, filters_name)
    else:
        fit_axis(&conv.down, 1, 0, 1, settings.down)
    _fit(&conv.across, x, last - 1, filters.width, settings.across, filters_name)
    if settings.axes == 2:
        return conv.images, conv.down.outputs, conv.across.outputs, filters.outputs
    return conv.images, conv.across.outputs, filters.outputs


cdef cnp.ndarray result_for(tuple shape, dtype, out):
    """Check the array that is given for the result, or make one."""
    if out is None:
        try:
            return np.empty(shape, dtype)
        except (ValueError, MemoryError):
            raise MemoryError(f"a result of shape {shape} is too large to hold; its size comes from the shape of x, "
                              "the padding and the stride") from None
    array = <object>as_output("out", out)
    if array.dtype != dtype:
        raise TypeError(f"out must have dtype {dtype}, not {array.dtype}")
    if array.shape != shape:
        raise ValueError(f"out must have shape {shape}, not {array.shape}")
    return array


cdef bint describe_result(Convolution* conv, cnp.ndarray result) noexcept:
    """Returns whether the engine can write there, which it can if an image's pixels are evenly spaced."""
    cdef View* out = &conv.terms.views.of[<int>OUT]
    out[0] = View(result.data, result.strides[result.ndim - 2], result.strides[result.ndim - 1])
    conv.out_image_stride = result.strides[0]
    return result.ndim == 3 or join_axes(result.shape[1], result.strides[1], result.shape[2], &out.row_stride)


cdef bint is_worth_releasing_gil(const Convolution* conv) noexcept:
    cdef double pixels = <double>conv.images * max(pixels_in(conv), pixels_out(conv))
    cdef double multiply_adds = pixels * conv.filters.outputs * (patch_size(conv.filters) + 1)
    return multiply_adds / <double>MULTIPLY_ADDS_PER_MICROSECOND > <double>RELEASES_GIL_MICROSECONDS
