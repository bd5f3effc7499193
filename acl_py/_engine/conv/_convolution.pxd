# A convolution, described in plain C so that it can run without the GIL.
#
# A "pixel" is one place in an image, with all its channels, and pixels are counted row by row. A "tap" is one place in
# the kernel. A pixel of the result has a "patch": what lies under its taps. One axis of space is an image of height 1.
from libc.stdint cimport int16_t, int64_t

from acl_py._engine._product cimport Element, Packed, Product
from acl_py._ukernels._contract cimport acl_loops, acl_source
from acl_py.runtime._integers cimport ceil_div


cdef enum:
    LARGEST_SETTING = 0x7FFFFFFF  # The limit on a kernel's length, a stride, a dilation and a padding.
    SAME = -1                     # In place of a padding: just enough to keep one output for each stride.

# How the kernel moves along one axis of space.
cdef struct Sliding:
    Py_ssize_t stride, dilation
    Py_ssize_t before, after  # Both may be SAME.

cdef struct Axis:
    Py_ssize_t length, x_stride  # of the input; the stride is in bytes
    Py_ssize_t kernel, stride, dilation, before
    Py_ssize_t outputs
    Py_ssize_t inner_end         # From this output on, the last tap lies past the input.

cdef struct TapWeights:
    const int16_t* values
    const int64_t* sums  # of each output's values

cdef struct Filters:
    Element element
    Py_ssize_t outputs, height, width
    Py_ssize_t inputs     # of each group
    Py_ssize_t groups
    const Packed* packed  # A matrix for each group, or NULL if the filters are for the depthwise loop.
    # Only for that loop.
    const acl_loops* loops
    const char* plain     # in C order
    TapWeights taps       # for a zero point of 0

cdef struct Convolution:
    const char* x
    Py_ssize_t images, image_stride, channel_stride
    Axis down, across
    const Filters* filters
    # All that follows the sums, as for a product with a row for each image and a column for each output channel. Its
    # A is not used, and the rows of its OUT are the first image's pixels. Running the convolution uses it up.
    Product* terms
    Py_ssize_t out_image_stride

# The taps along one axis that lie inside the input. The others lie in the padding, and add nothing.
cdef struct Taps:
    Py_ssize_t first, count

# Pixels in one row of the result that have the same taps inside the input.
cdef struct Run:
    Py_ssize_t pixels
    Taps down, across
    const char* x  # At the first of those taps of the first pixel, or at the image if there are none.


cdef inline Py_ssize_t span_of(Py_ssize_t kernel, Py_ssize_t dilation) noexcept nogil:
    """From the first tap to the last, both included."""
    return (kernel - 1) * dilation + 1


cdef inline bint fit_axis(
    Axis* axis, Py_ssize_t length, Py_ssize_t x_stride, Py_ssize_t kernel, Sliding sliding
) noexcept nogil:
    """Returns whether the kernel fits the padded input."""
    cdef Py_ssize_t span = span_of(kernel, sliding.dilation)
    cdef Py_ssize_t padding = sliding.before + sliding.after
    if sliding.before == SAME:
        padding = max(span - 1 - (length - 1) % sliding.stride, 0) if length else 0
        sliding.before = padding // 2
    if length + padding < span:
        return False
    axis[0] = Axis(length, x_stride, kernel, sliding.stride, sliding.dilation, sliding.before,
                   outputs=(length + padding - span) // sliding.stride + 1, inner_end=0)
    if length + sliding.before >= span:
        axis.inner_end = (length + sliding.before - span) // sliding.stride + 1
    return True


cdef inline bint reads_padding(const Axis* axis) noexcept nogil:
    return axis.before > 0 or axis.inner_end < axis.outputs


cdef inline Py_ssize_t pixel_step(const Axis* axis) noexcept nogil:
    """The bytes from one output's patch to the next one's."""
    return axis.stride * axis.x_stride if axis.stride < axis.length else 0


cdef inline Py_ssize_t tap_step(const Axis* axis) noexcept nogil:
    return axis.dilation * axis.x_stride if axis.dilation < axis.length else 0


cdef inline Py_ssize_t channels_in(const Convolution* conv) noexcept nogil:
    return conv.filters.groups * conv.filters.inputs


cdef inline Py_ssize_t pixels_in(const Convolution* conv) noexcept nogil:
    """Of each image."""
    return conv.down.length * conv.across.length


cdef inline Py_ssize_t pixels_out(const Convolution* conv) noexcept nogil:
    """Of each image."""
    return conv.down.outputs * conv.across.outputs


cdef inline Py_ssize_t patch_size(const Filters* filters) noexcept nogil:
    """The values that one output sums over, which is the K of its product."""
    return filters.height * filters.width * filters.inputs


cdef inline bint join_axes(
    Py_ssize_t outer, Py_ssize_t outer_stride, Py_ssize_t inner, Py_ssize_t* stride
) noexcept nogil:
    """Whether one stride leads through two axes of these lengths. `stride` is the inner one's, and becomes that."""
    if inner == 1:
        stride[0] = outer_stride
    return inner == 1 or outer == 1 or outer_stride == inner * stride[0]


cdef inline void use_contiguous_x(Convolution* conv, const char* x, Py_ssize_t channels) noexcept nogil:
    """Read bytes in C order from now on."""
    conv.x = x
    conv.channel_stride = 1
    conv.across.x_stride = channels
    conv.down.x_stride = channels * conv.across.length
    conv.image_stride = channels * pixels_in(conv)


cdef inline Taps taps_inside(const Axis* axis, Py_ssize_t output) noexcept nogil:
    cdef Py_ssize_t start = output * axis.stride - axis.before
    cdef Py_ssize_t first = ceil_div(-start, axis.dilation) if start < 0 else 0
    cdef Py_ssize_t end = axis.kernel
    if output >= axis.inner_end:
        end = ceil_div(max(axis.length - start, 0), axis.dilation)
    if first >= end:
        return Taps(0, 0)
    return Taps(first, end - first)


cdef inline Py_ssize_t offset_of(const Axis* axis, Py_ssize_t output, Py_ssize_t tap) noexcept nogil:
    return (output * axis.stride - axis.before + tap * axis.dilation) * axis.x_stride


cdef inline Run run_at(const Convolution* conv, const char* image, Py_ssize_t pixel, Py_ssize_t most) noexcept nogil:
    """The longest run, of up to `most` pixels, that starts at this pixel of the result."""
    cdef Py_ssize_t row = pixel // conv.across.outputs
    cdef Py_ssize_t col = pixel - row * conv.across.outputs
    cdef Run run = Run(1, taps_inside(&conv.down, row), taps_inside(&conv.across, col), image)
    if run.across.count == conv.across.kernel:
        run.pixels = min(conv.across.inner_end - col, most)
    if run.down.count and run.across.count:
        run.x += offset_of(&conv.down, row, run.down.first) + offset_of(&conv.across, col, run.across.first)
    else:
        run.down.count = run.across.count = 0
    return run


cdef inline acl_source input_pixels(
    const Convolution* conv, Py_ssize_t image, Py_ssize_t first, Py_ssize_t most
) noexcept nogil:
    """As lines: as many of an image's pixels, from `first` on and up to `most`, as are evenly spaced."""
    cdef Py_ssize_t row = first // conv.across.length
    cdef Py_ssize_t col = first - row * conv.across.length
    cdef const char* x = conv.x + image * conv.image_stride + row * conv.down.x_stride + col * conv.across.x_stride
    cdef Py_ssize_t stride = conv.across.x_stride
    if not join_axes(conv.down.length, conv.down.x_stride, conv.across.length, &stride):
        most = min(most, conv.across.length - col)
    return acl_source(x, most, channels_in(conv), stride, conv.channel_stride, 0)
