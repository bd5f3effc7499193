# What a search of floats knows of each vector and each query before it scores them. docs/search.md has the proof,
# in the same words.
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t

from acl_py._engine._floats cimport Floats
from acl_py._engine.search._scores cimport L2, Metric, float_of_key, key_of_float


# A vector's or a query's factors start with these. The heavy dimensions follow, and then the frame's last factor.
cdef enum:
    SCALE, ERROR, FIRST_HEAVY

cdef enum:
    MOST_HEAVY = 3
    CODE_ZERO_POINT = 128  # The corpus is kept unsigned, which is how the kernels want A.

# What is taken out of the vectors before they are rounded. Any frame gives the same answers, but a good one is quicker.
cdef struct Frame:
    Metric metric            # DOT, COSINE or L2
    Py_ssize_t depth
    const double* centre
    double centre_norm
    const double* direction  # NULL, or the unit vector along the centre's light dimensions. L2 has none.
    int heavy_count
    Py_ssize_t[MOST_HEAVY] heavy
    double[MOST_HEAVY] reach  # The largest magnitude of each heavy factor in the corpus.

cdef struct Corpus:
    Frame frame
    Floats vectors
    uint8_t* codes           # a row for each vector
    float* factors           # a line for each factor, with ACL_MERGE_OVERREAD to spare
    Py_ssize_t factor_stride
    double* norms            # only for COSINE

cdef struct Query:
    double offset, slack     # The part of its scores that is the same for every vector, and how far off that may be.
    double norm
    double* values

# Each of these needs `spare_size` bytes. The first two return whether the values are finite, and small enough.
cdef bint summarise_vector(const Corpus* corpus, Py_ssize_t index, char* spare) noexcept nogil
# The query must point at room for its values. Its row of the first pass is of int8 or of float32.
cdef bint summarise_query(const Frame* frame, const Floats* queries, Py_ssize_t index, bint in_floats, Query* query,
                          float* factors, Py_ssize_t factor_stride, char* row, char* spare) noexcept nogil
cdef void make_float_row(const Corpus* corpus, Py_ssize_t index, float* row, char* spare) noexcept nogil
cdef int32_t exact_key(const Corpus* corpus, Py_ssize_t index, const Query* query, char* spare) noexcept nogil
cdef void prefetch_vector(const Corpus* corpus, Py_ssize_t index) noexcept nogil


cdef inline Py_ssize_t spare_size(const Frame* frame) noexcept nogil:
    """Two rows of doubles, in whole pairs of cache lines."""
    return (frame.depth // 8 + 1) * 128


cdef inline int factor_count(const Frame* frame) noexcept nogil:
    return FIRST_HEAVY + frame.heavy_count + (frame.metric == L2 or frame.direction != NULL)


cdef inline double eta() noexcept nogil:
    """It exceeds the relative error that float32 gives to any summand of an estimate."""
    return 2.0 ** -20


cdef inline float float_pass_share(const Frame* frame) noexcept nogil:
    """The doubt that a pass in floats leaves about a score, roughly, as a share of what 8 bits leave."""
    return (frame.depth + 16) * <float>(2.0 ** -17)


cdef inline int32_t highest_key(const Query* query, float estimate) noexcept nogil:
    return <int32_t>key_of_float(<float>(estimate + query.offset + query.slack))


cdef inline int32_t lowest_key(const Corpus* corpus, Py_ssize_t index, const Query* query, float query_error,
                               float estimate) noexcept nogil:
    cdef const float* factors = corpus.factors + index
    cdef double lowest = estimate - 2.0 * query_error * factors[ERROR * corpus.factor_stride]
    if corpus.frame.metric == L2:
        lowest += 5 * eta() * factors[(FIRST_HEAVY + corpus.frame.heavy_count) * corpus.factor_stride]
    lowest += query.offset - query.slack
    return <int32_t>key_of_float(<float>lowest if lowest > -INFINITY else -INFINITY)  # A wild vector gives NaN.


cdef inline float bar_for(const Query* query, int64_t key) noexcept nogil:
    """What the estimate of every score as good as `key` reaches."""
    cdef double bar = float_of_key(key - 1) - query.offset - query.slack
    return <float>bar if bar > -INFINITY else -INFINITY  # Below the key of -inf lies that of a NaN.
