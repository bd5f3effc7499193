from acl_py._engine._layer cimport Layer
from acl_py._engine._product cimport Packed


cdef class LinearCall:
    cdef Layer layer
    cdef list _owners  # of what the layer points to
    cdef readonly object float_weight

    cdef const void* _keep(self, array) except? NULL
    cdef int _set_terms(self, factors) except -1
    cdef int bind_packed(self, const Packed* packed, object owner) except -1
