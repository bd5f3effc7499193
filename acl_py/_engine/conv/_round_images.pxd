from acl_py._engine._floats cimport FloatType
from acl_py._engine._layer cimport Layer
from acl_py._engine._run cimport Options
from acl_py._engine.conv._convolution cimport Convolution
from acl_py.runtime._status cimport Status


# `x` holds floats of that type, and `terms` have only their OUT, which is float32. The layer gives the rest.
# NOT_FINITE means NaN or infinity in `x`, or in what was made of it.
cdef Status run_rounding_images(
    const Layer* layer, const Convolution* conv, FloatType type, const Options* options
) noexcept nogil
