"""The way to the tiny route, without the checks that would take most of its time.

It accepts only what is plainly valid. Everything else, errors included, is left to the general path.
"""

cimport numpy as cnp

from acl_py._bind._arrays cimport overlap
from acl_py._bind._packed_matrix cimport PackedMatrix
from acl_py._engine._product cimport INT8, UINT8, Packed
from acl_py._engine._tiny cimport is_tiny, multiply_tiny
from acl_py._ukernels._contract cimport acl_source

cnp.import_array()


cdef inline bint _is_matrix(array) noexcept:
    return cnp.PyArray_CheckExact(array) and (<cnp.ndarray>array).ndim == 2


cdef object try_tiny_product(a, b, out):
    """Return a @ b, or None having done nothing."""
    if type(b) is not PackedMatrix or not _is_matrix(a) or not _is_matrix((<PackedMatrix>b).outline):
        return None
    cdef const Packed* packed = &(<PackedMatrix>b).packed
    cdef cnp.ndarray left = <cnp.ndarray>a
    cdef cnp.npy_intp[2] shape = [left.shape[0], packed.n]
    cdef int kind = cnp.PyArray_TYPE(left)
    if not is_tiny(shape[0], packed) or left.shape[1] != packed.k or (kind != cnp.NPY_INT8 and kind != cnp.NPY_UINT8):
        return None
    if out is None:
        out = cnp.PyArray_EMPTY(2, shape, cnp.NPY_INT32, False)
    elif not (_is_matrix(out) and cnp.PyArray_TYPE(<cnp.ndarray>out) == cnp.NPY_INT32
              and cnp.PyArray_ISCARRAY(<cnp.ndarray>out) and not overlap(left, <cnp.ndarray>out)
              and (<cnp.ndarray>out).shape[0] == shape[0] and (<cnp.ndarray>out).shape[1] == shape[1]):
        return None
    cdef acl_source source = acl_source(left.data, shape[0], packed.k, left.strides[0], left.strides[1], 0)
    multiply_tiny(&source, INT8 if kind == cnp.NPY_INT8 else UINT8, packed, (<cnp.ndarray>out).data)
    return out
