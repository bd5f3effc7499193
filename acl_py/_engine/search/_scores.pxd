# What each metric makes of a dot product. A score is ranked by its key, an int64 that is larger for a better one.
from libc.math cimport fabs, sqrt
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memcpy

from acl_py._ukernels._contract cimport ACL_TEST_PLUS, ACL_TEST_SQUARED, ACL_TEST_TIMES, acl_test


cdef enum Metric:
    DOT, SCALED_DOT, COSINE, L2


cdef inline bint has_float_scores(Metric metric) noexcept nogil:
    return metric == SCALED_DOT or metric == COSINE


cdef inline bint needs_norms(Metric metric) noexcept nogil:
    return metric == COSINE or metric == L2


cdef inline int32_t bits_in_order(int32_t bits) noexcept nogil:
    """From a float's bits to an integer in the same order, and back."""
    return bits ^ (bits >> 31 & INT32_MAX)


cdef inline int64_t key_of_float(float score) noexcept nogil:
    cdef int32_t bits
    score += <float>0  # This turns -0.0 into 0.0, with which it ties.
    memcpy(&bits, &score, 4)
    return bits_in_order(bits)


cdef inline float float_of_key(int64_t key) noexcept nogil:
    cdef int32_t bits = bits_in_order(<int32_t>key)
    cdef float score
    memcpy(&score, &bits, 4)
    return score


cdef inline int64_t key_of_norms(Metric metric, int64_t dot, int64_t query_square, int64_t square) noexcept nogil:
    if metric == L2:
        return 2 * dot - query_square - square
    return key_of_float(<float>(dot / sqrt(<double>query_square * square))) if dot else 0


# A candidate is scored only if it passes a test in float32, with a term for its vector v and a bar for the query q.
#
#     DOT         dot * 1 >= bar        COSINE  dot * |dot| >= bar * |v|²
#     SCALED_DOT  dot * scale >= bar    L2      dot - |v|² / 2 >= bar

cdef inline acl_test test_of(Metric metric) noexcept nogil:
    return ACL_TEST_SQUARED if metric == COSINE else ACL_TEST_PLUS if metric == L2 else ACL_TEST_TIMES


cdef inline float term_of_square(Metric metric, int32_t square) noexcept nogil:
    return <float>-0.5 * <float>square if metric == L2 else <float>(square + (square == 0))


cdef inline float bar_of(Metric metric, int64_t key, int64_t query_square) noexcept nogil:
    """What every score as good as `key` passes. Dot products round as their scores do. The others get a margin of four
    times their worst error or more, which for L2 follows from |v|² <= 2 * (|q|² + distance)."""
    cdef double margin = 1.0 / (1 << 19)
    cdef double cosine
    if metric == L2:
        return 0.5 * (key + query_square) - margin * (query_square - key)
    if metric == COSINE:
        cosine = float_of_key(key)
        return query_square * cosine * (fabs(cosine) - margin * cosine)
    return float_of_key(key) if metric == SCALED_DOT else <float>key


cdef inline void store_score(Metric metric, int64_t key, char* to) noexcept nogil:
    cdef float real = float_of_key(key)
    cdef int64_t whole = -key if metric == L2 else key
    if has_float_scores(metric):
        memcpy(to, &real, 4)
    else:
        memcpy(to, &whole, 8)
