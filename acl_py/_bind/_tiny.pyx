"""A shortcut for plain products of a few microseconds, where checking and planning would take most of the time.

It accepts only what is plainly valid. Everything else, errors included, is left to the general path.
"""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

from acl_py._ukernels._contract cimport ACL_STAGE_INT32, acl_merge, acl_method, acl_source, acl_strip
from acl_py._bind._packed_matrix cimport PackedMatrix
from acl_py._engine._product cimport FLOAT32, UINT8, Packed

cnp.import_array()

cdef enum:
    MOST = 64     # of M, N and K
    PADDED = 96   # room for any tile's padding, and for the merge to read past the end
    WORDS = 1600  # 8-byte ones, for PADDED rows of 16-bit elements and a margin
    SUMS = 7744   # PADDED rows of 80, and a margin


cdef inline bint _is_matrix(array) noexcept:
    return cnp.PyArray_CheckExact(array) and (<cnp.ndarray>array).ndim == 2


cdef inline char* _aligned(void* memory) noexcept nogil:
    return <char*>memory + (-<size_t>memory & 63)


cdef void _multiply(acl_source* a, bint a_is_signed, const Packed* b, char* out) noexcept nogil:
    """All of A is packed before anything is written, so `out` may overlap it."""
    cdef int64_t[WORDS] packed_a
    cdef int32_t[SUMS] acc
    cdef int32_t[PADDED] row_terms, col_terms, col_zeros
    cdef const acl_method* method = b.method.thin if b.method.thin and a.lines <= b.method.thin.mr else b.method
    cdef int a_shift = 128 * (<int>a_is_signed - <int>(method.a_is_signed != 0))
    cdef Py_ssize_t a_stride = ((b.k + 15) & -16) * method.mr * method.a_size, row = 0, i
    cdef acl_strip strip = acl_strip(_aligned(packed_a), b.data, b.panel_stride, 0, b.panels,
                                     (b.k + method.b_group - 1) & -method.b_group, _aligned(acc),
                                     b.panels * method.nr, False, 0)
    cdef acl_merge merge
    merge.stage, merge.alpha, merge.beta, merge.float_beta = ACL_STAGE_INT32, 1, 0, 0
    merge.rows, merge.cols = a.lines, b.n
    merge.acc, merge.acc_stride, merge.out, merge.out_stride = strip.acc, strip.acc_stride, out, 4 * b.n
    merge.col_term, merge.col_sum, merge.col_zero, merge.row_term = col_terms, NULL, NULL, row_terms

    a.flip = a_shift & 0x80
    method.pack_a(a, <char*>strip.a, a_stride, &row_terms[0] if b.element == UINT8 else NULL)
    while row < a.lines:
        strip.rows = min(<Py_ssize_t>method.mr, a.lines - row)
        method.multiply(&strip)
        if b.outlier_starts and b.outlier_starts[b.panels]:
            method.remedy(&strip, b.outliers, b.outlier_starts, 0)
        row += method.mr
        strip.a += a_stride
        strip.acc = <int32_t*>strip.acc + method.mr * strip.acc_stride

    # The formula of _output.pyx, for the zero points that come from flipping the signs alone.
    cdef int32_t constant = -128 * a_shift * b.k if b.element == UINT8 else 0
    for i in range(b.n):
        col_terms[i], col_zeros[i] = constant - a_shift * <int32_t>b.sums[i], -128
    if b.element == UINT8:
        merge.col_zero = col_zeros
    b.isa.loops.merge(&merge)


cdef object try_tiny_product(a, b, out):
    """Return a @ b, or None having done nothing."""
    if type(b) is not PackedMatrix or not _is_matrix(a) or not _is_matrix((<PackedMatrix>b).outline):
        return None
    cdef const Packed* packed = &(<PackedMatrix>b).packed
    cdef cnp.ndarray left = <cnp.ndarray>a
    cdef cnp.npy_intp[2] shape = [left.shape[0], packed.n]
    cdef int kind = cnp.PyArray_TYPE(left)
    if not (0 < shape[0] <= MOST and 0 < shape[1] <= MOST and 0 < packed.k <= MOST and left.shape[1] == packed.k):
        return None
    if packed.element == FLOAT32 or (kind != cnp.NPY_INT8 and kind != cnp.NPY_UINT8):
        return None
    if out is None:
        out = cnp.PyArray_EMPTY(2, shape, cnp.NPY_INT32, False)
    elif not (_is_matrix(out) and cnp.PyArray_TYPE(<cnp.ndarray>out) == cnp.NPY_INT32
              and cnp.PyArray_ISCARRAY(<cnp.ndarray>out)
              and (<cnp.ndarray>out).shape[0] == shape[0] and (<cnp.ndarray>out).shape[1] == shape[1]):
        return None
    cdef acl_source source = acl_source(left.data, shape[0], packed.k, left.strides[0], left.strides[1], 0)
    _multiply(&source, kind == cnp.NPY_INT8, packed, (<cnp.ndarray>out).data)
    return out
