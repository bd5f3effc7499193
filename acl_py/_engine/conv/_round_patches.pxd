from acl_py._engine._floats cimport FloatType
from acl_py._engine._layer cimport Layer
from acl_py._engine._run cimport Options
from acl_py._engine.conv._convolution cimport Convolution
from acl_py.runtime._status cimport Status


# As run_rounding_images, for filters of one group and an OUT whose rows go on evenly from image to image.
# Either the kernel is 1 x 1 with no padding, or there is one axis of space.
cdef Status run_rounding_patches(
    const Layer* layer, const Convolution* conv, FloatType type, const Options* options
) noexcept nogil
