from acl_py._engine._run cimport Options
from acl_py._engine.conv._convolution cimport Convolution
from acl_py.runtime._status cimport Status


cdef Status multiply_patches(const Convolution* conv, const Options* options) noexcept nogil
