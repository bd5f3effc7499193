# index_loops.h, which says what these do.
from libc.stdint cimport uint8_t, uint16_t


cdef extern from "index_loops.h" nogil:
    enum:
        ACL_SCREENED
        ACL_MOST_FACTORS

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

    double acl_ordered_dot(const double* x, const void* y, Py_ssize_t count, bint is_double)
    double acl_ordered_distance(const double* x, const void* y, Py_ssize_t count, bint is_double)
    float acl_largest_magnitude(const double* x, Py_ssize_t count)
    void acl_round_leaving_residuals(double* x, Py_ssize_t count, double scale, int zero_point, uint8_t* bytes)
    Py_ssize_t acl_screen_line(const acl_screen* screen, uint16_t* found, float* estimates)
