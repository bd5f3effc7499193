# depthwise.h, for Cython. The comments are there.
from libc.stdint cimport int16_t, int32_t

from acl_py._ukernels._contract cimport acl_loops


cdef extern from "depthwise.h" nogil:
    enum:
        ACL_DEPTHWISE_TAPS
        ACL_DEPTHWISE_STEP

    ctypedef struct acl_depthwise:
        Py_ssize_t pixels, channels, tap_rows, tap_cols
        const char* x
        Py_ssize_t pixel_stride, x_row_stride, x_col_stride
        bint is_signed
        int16_t x_zero
        const int16_t* weights
        Py_ssize_t weight_row_stride, weight_col_stride
        const int16_t* weight_zeros
        int32_t* sums
        Py_ssize_t sums_stride

    void acl_run_depthwise(const acl_loops* loops, const acl_depthwise* run)
