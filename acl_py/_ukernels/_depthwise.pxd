# depthwise.h, for Cython. The comments are there.
from libc.stdint cimport int16_t, int32_t

from acl_py._ukernels._contract cimport acl_loops


cdef extern from "depthwise.h" nogil:
    enum:
        ACL_DEPTHWISE_TAPS
        ACL_DEPTHWISE_STEP
        ACL_DEPTHWISE_PAIRS

    ctypedef struct acl_tap:
        const char* x
        Py_ssize_t pixel_stride

    ctypedef struct acl_depthwise:
        Py_ssize_t pixels, channels, tap_count
        acl_tap* taps  # an array
        bint is_signed, is_first, is_last
        const int16_t* weights
        Py_ssize_t weight_stride
        int32_t* sums
        Py_ssize_t sums_stride

    Py_ssize_t acl_depthwise_place(Py_ssize_t step, Py_ssize_t tap, Py_ssize_t channel)
    void acl_run_depthwise(const acl_loops* loops, const acl_depthwise* one_pass)
