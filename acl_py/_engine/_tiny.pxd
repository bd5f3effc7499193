from libc.stdint cimport int32_t

from acl_py._engine._product cimport FLOAT32, Element, Packed
from acl_py._ukernels._contract cimport acl_source


# The route's scratch is on the stack, and has room for any method that the contract allows.
cdef extern from "ukernel.h":
    """
    enum { ACL_TINY_MOST = 64 };
    typedef struct {
        _Alignas(64) char packed_a[ACL_MAX_MR * ACL_TINY_MOST * sizeof(int16_t) + ACL_SLACK];
        _Alignas(64) int32_t sums[ACL_MAX_MR * (ACL_TINY_MOST + ACL_MAX_NR) + ACL_MERGE_OVERREAD];
        int32_t col_terms[ACL_TINY_MOST + ACL_MERGE_OVERREAD], col_zeros[ACL_TINY_MOST + ACL_MERGE_OVERREAD];
        int32_t row_terms[ACL_MAX_MR];
    } acl_tiny_scratch;
    """
    enum:
        TINY_MOST "ACL_TINY_MOST"  # of M, N and K

    ctypedef struct TinyScratch "acl_tiny_scratch":
        char* packed_a
        int32_t* sums
        int32_t* col_terms
        int32_t* col_zeros
        int32_t* row_terms

cdef void multiply_tiny(const acl_source* a, Element element, const Packed* b, char* out) noexcept nogil


cdef inline bint is_tiny(Py_ssize_t m, const Packed* b) noexcept nogil:
    return 0 < m <= TINY_MOST and 0 < b.n <= TINY_MOST and 0 < b.k <= TINY_MOST and b.element != FLOAT32
