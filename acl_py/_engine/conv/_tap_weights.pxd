# A depthwise convolution's weights, in the order that its loop reads them.
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t
from libc.string cimport memset

from acl_py._engine._product cimport INT8
from acl_py._engine.conv._convolution cimport Filters, TapWeights, patch_size
from acl_py._ukernels._depthwise cimport acl_depthwise_place
from acl_py.runtime._integers cimport ceil_div, round_up


cdef inline Py_ssize_t step_channels(const Filters* filters) noexcept nogil:
    return 2 * filters.loops.lanes


cdef inline Py_ssize_t weights_per_step(const Filters* filters) noexcept nogil:
    """An odd tap is paired with one whose weights are 0."""
    return round_up(patch_size(filters), 2) * step_channels(filters)


cdef inline Py_ssize_t tap_weights_size(const Filters* filters) noexcept nogil:
    cdef Py_ssize_t steps = ceil_div(filters.outputs, step_channels(filters))
    return 2 * steps * weights_per_step(filters) + 8 * filters.outputs


cdef inline TapWeights make_tap_weights(
    const Filters* filters, const char* zero_points, Py_ssize_t zero_point_stride, char* memory
) noexcept nogil:
    """They are the plain filters less their int32 zero points."""
    cdef Py_ssize_t step = step_channels(filters)
    cdef Py_ssize_t taps = patch_size(filters)
    cdef Py_ssize_t outputs = filters.outputs
    cdef Py_ssize_t index, first, channel, tap
    cdef int16_t* weights = <int16_t*>memory
    cdef int64_t* sums = <int64_t*>(memory + tap_weights_size(filters)) - outputs
    cdef const char* plain
    cdef int zero_point, value
    cdef int64_t total
    memset(memory, 0, tap_weights_size(filters))
    for index in range(ceil_div(outputs, step)):
        first = max(min(index * step, outputs - step), 0)
        for channel in range(first, min(first + step, outputs)):
            plain = filters.plain + channel * taps
            zero_point = (<const int32_t*>(zero_points + channel * zero_point_stride))[0]
            total = 0
            for tap in range(taps):
                value = <int>(<int8_t>plain[tap]) if filters.element == INT8 else <int>(<uint8_t>plain[tap])
                weights[acl_depthwise_place(step, tap, channel - first)] = <int16_t>(value - zero_point)
                total += value - zero_point
            sums[channel] = total
        weights += weights_per_step(filters)
    return TapWeights(<int16_t*>memory, sums)
