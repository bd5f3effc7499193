cimport numpy as cnp

from acl_py._engine._product cimport Packed, Product


cdef class PackedMatrix:
    cdef Packed packed
    # Has the shape and dtype of the plain matrix, and batch strides that step through the panels.
    cdef cnp.ndarray outline

cdef int describe_source(Product* source, cnp.ndarray b) except -1
cdef cnp.ndarray outline_of(const Packed* packed, tuple shape)
