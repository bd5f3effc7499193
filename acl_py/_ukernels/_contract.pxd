# ukernel.h, for Cython. The comments are there.
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t


cdef extern from "ukernel.h" nogil:
    int trailing_zeros "__builtin_ctz"(unsigned)
    void prefetch "__builtin_prefetch"(const void*)

    enum:
        ACL_SLACK
        ACL_MAX_MR
        ACL_MAX_NR
        ACL_MERGE_OVERREAD
        ACL_SMALL_DEPTH
        ACL_OUTLIER_MAX_DEPTH

    ctypedef struct acl_source:
        const char* data
        Py_ssize_t lines, depth, line_stride, depth_stride
        uint8_t flip

    ctypedef struct acl_target:
        char* data
        Py_ssize_t lines, depth, line_stride, depth_stride
        uint8_t flip

    ctypedef struct acl_unit_state:
        pass

    ctypedef struct acl_method
    ctypedef struct acl_merge
    ctypedef struct acl_loops

    ctypedef struct acl_strip:
        const acl_method* method
        const char* a
        const char* b
        Py_ssize_t a_stride, b_stride, rows, panels, depth
        void* acc
        Py_ssize_t acc_stride
        bint accumulate
        const void* start
        const int32_t* row_start
        const char* ahead
        Py_ssize_t ahead_size
        const char* out
        Py_ssize_t out_stride

    ctypedef struct acl_outlier:
        int16_t value
        uint16_t quad
        uint8_t lane, column

    ctypedef struct acl_rows:
        const char* real
        Py_ssize_t real_stride, rows, depth
        char* quantized
        Py_ssize_t quantized_stride
        float* scale
        int32_t* zero_point
        const acl_method* method

    ctypedef struct acl_method:
        const char* name
        int mr, nr, a_group, b_group, a_group_bytes, b_group_bytes
        int depth_align, tile_panels, streamed_panels, multiply_adds_per_ns
        bint a_is_signed, reads_rows, is_direct
        void (*pack_a)(const acl_source*, char*, Py_ssize_t, int32_t*) noexcept nogil
        void (*pack_b)(const acl_source*, char*, Py_ssize_t, int32_t*) noexcept nogil
        void (*unpack_b)(const char*, Py_ssize_t, const acl_target*) noexcept nogil
        void (*square_b)(const char*, Py_ssize_t, int32_t*) noexcept nogil
        void (*multiply)(const acl_strip*) noexcept nogil
        void (*multiply_fused)(const acl_strip*, const acl_merge*, const acl_loops*) noexcept nogil
        void (*enter)(acl_unit_state*) noexcept nogil
        void (*leave)(const acl_unit_state*) noexcept nogil
        bint (*round_rows)(const acl_rows*) noexcept nogil
        const acl_method* thin
        Py_ssize_t (*split)(char*, Py_ssize_t, acl_outlier*) noexcept nogil
        void (*multiply_with_outliers)(const acl_strip*, const acl_outlier*, const int64_t*, Py_ssize_t) noexcept nogil
        double max_outlier_share

    ctypedef enum acl_stage_kind:
        ACL_STAGE_INTEGER
        ACL_STAGE_ONNX
        ACL_STAGE_GEMMLOWP
        ACL_STAGE_RUY
        ACL_STAGE_TWICE_UP
        ACL_STAGE_DEQUANTIZE
        ACL_STAGE_FLOAT

    ctypedef struct acl_curve

    ctypedef struct acl_stage:
        acl_stage_kind kind
        int out_size
        int32_t alpha, beta
        bint is_checked
        int32_t zero_point, low, high
        float float_beta, float_low, float_high
        int terms
        const acl_curve* curve

    ctypedef struct acl_merge:
        acl_stage stage
        Py_ssize_t rows, cols
        const void* acc
        Py_ssize_t acc_stride
        char* out
        Py_ssize_t out_stride
        const int32_t* col_term
        const int32_t* col_sum
        const int32_t* col_zero
        const int32_t* row_zero
        const int32_t* row_term
        const int32_t* multiplier
        const int32_t* right_shift
        const int32_t* left_shift
        const float* row_scale
        const float* col_scale
        const float* col_bias
        const float* row_factors
        const char* col_factors
        Py_ssize_t col_factor_stride

    ctypedef struct acl_stretch:
        char* real
        char* quantized
        Py_ssize_t count, step
        const float* scale
        const int32_t* zero_point
        int size
        bint is_signed

    ctypedef enum acl_test:
        ACL_TEST_TIMES
        ACL_TEST_PLUS
        ACL_TEST_SQUARED

    ctypedef struct acl_sieve:
        acl_test test
        bint terms_by_row
        const char* sums
        Py_ssize_t stride, row, rows, cols
        const float* terms
        const float* bars

    ctypedef struct acl_small:
        acl_source a, b
        int32_t a_zero, b_zero
        Py_ssize_t count, a_step, b_step, out_step
        const int32_t* start
        char* out
        Py_ssize_t out_stride
        char* scratch

    ctypedef struct acl_rotation:
        const char* source
        float* to
        const float* factors
        Py_ssize_t count
        int size

    ctypedef struct acl_loops:
        int lanes
        void (*multiply_small)(const acl_small*) noexcept nogil
        bint (*merge)(const acl_merge*) noexcept nogil
        void (*copy)(const acl_source*, char*, Py_ssize_t, Py_ssize_t, int) noexcept nogil
        void (*integer_gemv)(const acl_source*, const int16_t*, int32_t*) noexcept nogil
        void (*float_gemv)(const acl_source*, const float*, float*) noexcept nogil
        bint (*find_range)(const acl_stretch*, float*, float*) noexcept nogil
        bint (*quantize)(const acl_stretch*) noexcept nogil
        bint (*quantize_rows)(const acl_rows*) noexcept nogil
        void (*rotate)(const acl_rotation*) noexcept nogil
        void (*dequantize)(const acl_stretch*) noexcept nogil
        void (*sum_squares)(const acl_source*, int32_t*, const int16_t*, int32_t*) noexcept nogil
        Py_ssize_t (*sift)(acl_sieve*, uint16_t*) noexcept nogil

    ctypedef struct acl_isa:
        const char* name
        unsigned features
        const acl_method* integer
        const acl_method* const* guarded
        const acl_method* floating
        const acl_method* blocks
        const acl_loops* loops


cdef inline Py_ssize_t a_bytes(const acl_method* method, Py_ssize_t depth) noexcept nogil:
    """What one line of packed A takes for that depth."""
    return (depth + method.a_group - 1 >> trailing_zeros(method.a_group)) * method.a_group_bytes


cdef inline Py_ssize_t b_bytes(const acl_method* method, Py_ssize_t depth) noexcept nogil:
    return (depth + method.b_group - 1 >> trailing_zeros(method.b_group)) * method.b_group_bytes


cdef inline Py_ssize_t depth_unit(const acl_method* method) noexcept nogil:
    """Blocks of K start at multiples of this."""
    return max(method.depth_align, method.a_group, method.b_group)


cdef inline Py_ssize_t strip_depth(const acl_method* method, Py_ssize_t depth) noexcept nogil:
    return depth if method.reads_rows else (depth + method.b_group - 1) & -method.b_group


cdef inline bint adds_row_terms(const acl_method* method) noexcept nogil:
    return method.is_direct and method.reads_rows


cdef inline Py_ssize_t a_lines(const acl_method* method) noexcept nogil:
    """The rows of A in each step of a strip's a_stride."""
    return 1 if method.reads_rows else method.mr


cdef inline void enter_method(const acl_method* method, acl_unit_state* saved) noexcept nogil:
    """A thread must do this before it multiplies, and call leave_method before it runs anyone else's code."""
    if method.enter:
        method.enter(saved)


cdef inline void leave_method(const acl_method* method, const acl_unit_state* saved) noexcept nogil:
    if method.leave:
        method.leave(saved)


cdef inline void call_kernel(
    const acl_strip* strip, const acl_outlier* outliers, const int64_t* outlier_starts, Py_ssize_t first_depth
) noexcept nogil:
    """`outlier_starts` is NULL unless the strip's method is a guarded one."""
    if outlier_starts:
        strip.method.multiply_with_outliers(strip, outliers, outlier_starts, first_depth)
    else:
        strip.method.multiply(strip)


cdef inline const acl_method* method_for_rows(const acl_method* method, Py_ssize_t rows) noexcept nogil:
    return method.thin if method.thin and rows <= method.thin.mr else method
