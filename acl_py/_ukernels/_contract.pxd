# ukernel.h, for Cython. The comments are there.
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t


cdef extern from "ukernel.h" nogil:
    enum:
        ACL_SLACK
        ACL_DEPTH_ALIGN
        ACL_MERGE_OVERREAD
        ACL_OUTLIER_MAX_DEPTH

    ctypedef struct acl_source:
        const char* data
        Py_ssize_t lines, depth, line_stride, depth_stride
        uint8_t flip

    ctypedef struct acl_strip:
        const char* a
        const char* b
        Py_ssize_t b_stride, rows, panels, depth
        void* acc
        Py_ssize_t acc_stride
        bint accumulate
        Py_ssize_t ahead

    ctypedef struct acl_outlier:
        int16_t value
        uint16_t quad
        uint8_t lane, column

    ctypedef struct acl_method:
        const char* name
        int mr, nr, a_group, b_group, a_size, b_size
        bint a_is_signed
        void (*pack_a)(const acl_source*, char*, Py_ssize_t, int32_t*) noexcept nogil
        void (*pack_b)(const acl_source*, char*, Py_ssize_t, int32_t*) noexcept nogil
        void (*multiply)(const acl_strip*) noexcept nogil
        const acl_method* thin
        Py_ssize_t (*split)(char*, Py_ssize_t, acl_outlier*) noexcept nogil
        void (*remedy)(const acl_strip*, const acl_outlier*, const int64_t*, Py_ssize_t) noexcept nogil
        double max_outlier_share

    ctypedef enum acl_stage:
        ACL_STAGE_INT32
        ACL_STAGE_ONNX
        ACL_STAGE_GEMMLOWP
        ACL_STAGE_RUY
        ACL_STAGE_DEQUANTIZE
        ACL_STAGE_FLOAT

    ctypedef struct acl_merge:
        acl_stage stage
        Py_ssize_t rows, cols
        const void* acc
        Py_ssize_t acc_stride
        char* out
        Py_ssize_t out_stride
        int out_size
        const int32_t* col_term
        const int32_t* col_sum
        const int32_t* col_zero
        const int32_t* row_zero
        const int32_t* row_term
        int32_t alpha, beta
        const int32_t* multiplier
        const int32_t* right_shift
        const int32_t* left_shift
        int32_t zero_point, low, high
        const float* row_scale
        const float* col_scale
        const float* col_bias
        float float_beta, float_low, float_high

    ctypedef struct acl_run:
        char* real
        char* quantized
        Py_ssize_t count, step
        const float* scale
        const int32_t* zero_point
        int size
        bint is_signed

    ctypedef struct acl_loops:
        void (*merge)(const acl_merge*) noexcept nogil
        void (*integer_gemv)(const acl_source*, const int16_t*, int32_t*) noexcept nogil
        void (*float_gemv)(const acl_source*, const float*, float*) noexcept nogil
        bint (*find_range)(const acl_run*, float*, float*) noexcept nogil
        bint (*quantize)(const acl_run*) noexcept nogil
        void (*dequantize)(const acl_run*) noexcept nogil

    ctypedef struct acl_isa:
        const char* name
        unsigned features
        bint ran_on_hardware
        const acl_method* integer
        const acl_method* const* guarded
        const acl_method* floating
        const acl_loops* loops
