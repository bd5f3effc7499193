# matrix_unit.h, for Cython. The comments are there.
from acl_py._ukernels._contract cimport acl_isa, acl_method


cdef extern from "matrix_unit.h" nogil:
    ctypedef struct acl_matrix_isa:
        acl_isa isa
        const acl_method* for_uint8
        const acl_method* for_int8
        const char* (*acquire)() noexcept nogil
        int fewest_rows, least_depth, fewest_multiply_adds
        bint is_shared, is_opt_in

    const acl_matrix_isa* matrix_isa_of "acl_matrix_isa_of"(const acl_isa* isa)
