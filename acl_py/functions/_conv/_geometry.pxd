cimport numpy as cnp

from acl_py._engine.conv._convolution cimport Convolution, Filters, Sliding


# With one axis of space, `down` is that of an image of height 1.
cdef struct Settings:
    int axes
    Sliding down, across

cdef int read_settings(Settings* settings, int axes, stride, padding, dilation) except -1
cdef tuple describe_input(
    Convolution* conv, cnp.ndarray x, const Filters* filters, const Settings* settings, str filters_name
)
cdef cnp.ndarray result_for(tuple shape, dtype, out)
cdef bint describe_result(Convolution* conv, cnp.ndarray result) noexcept
cdef bint is_worth_releasing_gil(const Convolution* conv) noexcept
