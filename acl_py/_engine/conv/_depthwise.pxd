from acl_py._engine._run cimport Options
from acl_py._engine.conv._convolution cimport Convolution
from acl_py.runtime._status cimport Status


cdef Status run_depthwise(const Convolution* conv, const Options* options) noexcept nogil
