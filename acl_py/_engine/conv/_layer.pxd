from acl_py._engine._floats cimport FloatType
from acl_py._engine._layer cimport Layer
from acl_py._engine._run cimport Options
from acl_py._engine.conv._convolution cimport Convolution
from acl_py.runtime._status cimport Status


# Both take a convolution whose `x` holds floats of that type, and whose `terms` have only their OUT, which is float32.
# The layer gives the rest. NOT_FINITE means NaN or infinity in `x`, or in what was made of it.

# For a 1 x 1 kernel with one group and no padding, and an OUT whose rows go on evenly from image to image.
cdef Status run_rounding_pixels(
    const Layer* layer, const Convolution* conv, FloatType type, const Options* options
) noexcept nogil
cdef Status run_rounding_images(
    const Layer* layer, const Convolution* conv, FloatType type, const Options* options
) noexcept nogil
