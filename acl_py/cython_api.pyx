"""Checks what Cython callers pass, and hands it to the code that Python callers use.

The public types are copies of private ones, so that those are free to change. Cython exports a function only
from the module that declares it, so the parts are included files.
"""

from libc.float cimport FLT_MAX
from libc.math cimport ceil, fabs, floor, isfinite, isnan
from libc.stdint cimport INT32_MAX, INT32_MIN, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from acl_py._bind._packed_matrix cimport PackedMatrix
from acl_py._engine cimport _floats, _pack, _product, _rules
from acl_py._engine._layer cimport Layer, run_layer
from acl_py._engine._product cimport Element, Product, View, lowest_of
from acl_py._engine._quantize cimport quantize_each_row
from acl_py._engine._rules cimport Addresses, Extremes
from acl_py._engine._run cimport Options, plain_options, run_product
from acl_py._engine.attention cimport _call, _pages
from acl_py._engine.attention._run cimport run_attention
from acl_py._engine.conv cimport _convolution as _conv
from acl_py._engine.conv._exact cimport has_empty_result, run_convolution
from acl_py._engine.search cimport _scores
from acl_py._engine.search._byte_search cimport Search, run_search
from acl_py._engine.search._vectors cimport Vectors, packed_vectors
from acl_py._ukernels cimport _contract
from acl_py._ukernels._float_mode cimport acl_get_float_mode, narrowed, swap_float_mode
from acl_py.functions._conv._filters cimport PackedFilters
from acl_py.functions._linear._call cimport LinearCall
from acl_py.runtime cimport _atomics, _ring, _scheduler, _status, _window
from acl_py.runtime._crew cimport (
    Crew,
    crew_dismiss,
    crew_enter_foreign_code,
    crew_fail,
    crew_hire,
    crew_leave_foreign_code,
)
from acl_py.runtime._gate cimport FOREVER
from acl_py.runtime._threads cimport MAX_THREADS, default_threads

from acl_py.functions._linear import Linear as PythonLinear

include "_cython_api/statuses.pxi"
include "_cython_api/arguments.pxi"
include "_cython_api/products.pxi"
include "_cython_api/tiles.pxi"
include "_cython_api/packing.pxi"
include "_cython_api/layers.pxi"
include "_cython_api/search.pxi"
include "_cython_api/attention.pxi"
include "_cython_api/convolution.pxi"
include "_cython_api/scheduler.pxi"
include "_cython_api/buffers.pxi"


cdef int abi_version() noexcept nogil:
    return ABI_VERSION


cdef int get_num_threads() noexcept nogil:
    return default_threads()
