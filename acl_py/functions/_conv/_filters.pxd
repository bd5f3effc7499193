from acl_py._engine.conv._convolution cimport Filters


cdef class PackedFilters:
    cdef Filters filters
    cdef tuple plain_shape
    cdef object values       # A PackedMatrix, or a plain array if depthwise. It is None until they are packed.
    cdef object tap_weights  # the memory of `filters.taps`, or None

cdef PackedFilters describe_filters(str name, w, groups)
cdef int fill_filters(PackedFilters packed, w, threads) except -1
cdef PackedFilters checked_packed(PackedFilters packed, groups)
