# Runs an 8-bit convolution by the route that its filters were packed for.
from acl_py._engine._run cimport Options
from acl_py._engine.conv._convolution cimport Convolution
from acl_py._engine.conv._depthwise cimport run_depthwise
from acl_py._engine.conv._patches cimport multiply_patches
from acl_py.runtime._status cimport OK, Status


cdef inline bint has_empty_result(const Convolution* conv) noexcept nogil:
    return conv.images == 0 or conv.filters.outputs == 0


cdef inline Status run_convolution(const Convolution* conv, const Options* options) noexcept nogil:
    if has_empty_result(conv):
        return OK
    return multiply_patches(conv, options) if conv.filters.packed else run_depthwise(conv, options)
