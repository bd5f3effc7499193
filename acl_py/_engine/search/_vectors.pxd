from libc.stdint cimport int64_t

from acl_py._engine._product cimport Element, Packed, View


cdef enum:
    LONGEST_NARROW_VECTOR = 33025  # Up to here, every dot product and squared norm fits int32.

# 8-bit vectors: the rows of a view, or the columns of a packed matrix.
cdef struct Vectors:
    View rows
    const Packed* packed
    Element element
    Py_ssize_t count, depth

cdef void find_squares(const Vectors* vectors, Py_ssize_t first, Py_ssize_t count, int64_t* squares) noexcept nogil


cdef inline Vectors packed_vectors(const Packed* packed) noexcept nogil:
    return Vectors(View(packed.data, 0, 0), packed, packed.element, packed.n, packed.k)


cdef inline bint are_wide(const Vectors* vectors) noexcept nogil:
    return vectors.depth > LONGEST_NARROW_VECTOR
