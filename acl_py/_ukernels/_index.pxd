# index.h, for Cython. The comments are there.
from libc.stdint cimport uint8_t, uint16_t

from acl_py._ukernels._contract cimport acl_isa


cdef extern from "index.h" nogil:
    ctypedef struct acl_factors:
        const float* data
        Py_ssize_t stride

    ctypedef struct acl_screen:
        const char* sums
        bint has_float_sums
        Py_ssize_t count
        int factors
        acl_factors one, many
        const float* bars
        bint has_one_bar

    ctypedef struct acl_index_loops:
        double (*dot)(const double* x, const void* y, Py_ssize_t count, bint y_is_double) noexcept nogil
        double (*distance)(const double* x, const void* y, Py_ssize_t count, bint y_is_double) noexcept nogil
        void (*widen)(const void* floats, Py_ssize_t count, double* to) noexcept nogil
        void (*subtract)(double* x, Py_ssize_t count, double stretch, double amount, const double* y) noexcept nogil
        float (*largest_magnitude)(const double* x, Py_ssize_t count) noexcept nogil
        void (*round_leaving_residuals)(double* x, Py_ssize_t count, double scale, int zero_point,
                                        uint8_t* bytes) noexcept nogil
        Py_ssize_t (*screen)(const acl_screen* screen, uint16_t* found, float* estimates) noexcept nogil

    const acl_index_loops* acl_index_loops_of(const acl_isa* isa)
