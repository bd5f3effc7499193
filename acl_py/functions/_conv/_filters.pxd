from acl_py._engine.conv._convolution cimport Filters


cdef class PackedFilters:
    cdef Filters filters
    cdef tuple plain_shape
    cdef object values  # A PackedMatrix, or the depthwise loop's array. It is None until they are packed.

cdef PackedFilters describe_filters(str name, w, groups)
cdef int fill_filters(PackedFilters packed, w, threads) except -1
cdef PackedFilters checked_packed(PackedFilters packed, groups)
