"""The arithmetic of a search of floats: the factors that bound a score, and the score itself."""

from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memset

from acl_py._engine._floats cimport DOUBLE, are_plain, start_of_row, widen_row
from acl_py._engine.search._scores cimport COSINE
from acl_py._ukernels._contract cimport prefetch
from acl_py._ukernels._index cimport acl_index_loops, acl_index_loops_of
from acl_py._ukernels._isa cimport machine


cdef enum:
    PREFETCHED_BYTES = 2048  # of a vector. The processor follows on from there.

cdef double RHO = 2.0 ** -7               # A typical residual, over the norm of its vector.
cdef double LEAST_FACTOR = 2.0 ** -63     # The product of two such factors does not underflow.
cdef double LEAST_SLACK = 2.0 ** -120     # It covers whatever else underflows.
cdef double LARGEST_SQUARE = 2.0 ** 1000  # Beyond this, a score might overflow even in float64.
# Outside these limits a vector or a query is wild: nothing is known of its scores until they are computed.
cdef double LARGEST_TAME_SQUARE = 2.0 ** 112
cdef double LEAST_TAME_SQUARE = 2.0 ** -900  # only for COSINE
cdef Py_ssize_t LONGEST_TAME = 1 << 20
# Guarded methods are fastest if B's values are small. This root mean square of a query's bytes suits the first of them.
cdef double GUARDED_SPREAD = 24


cdef inline const acl_index_loops* _loops() noexcept nogil:
    return acl_index_loops_of(machine().isa)


cdef inline double _square(const double* x, Py_ssize_t depth) noexcept nogil:
    return _loops().dot(x, x, depth, True)


cdef inline const char* _adjacent_row(const Floats* x, Py_ssize_t index, Py_ssize_t depth, char* spare) noexcept nogil:
    """The row as adjacent doubles if it is of doubles, and otherwise as adjacent floats."""
    cdef const char* values = start_of_row(x, index)
    cdef Py_ssize_t i
    if are_plain(x) or (x.type == DOUBLE and x.col_stride == 8):
        return values
    if x.type == DOUBLE:
        for i in range(depth):
            memcpy(spare + 8 * i, values + i * x.col_stride, 8)
    else:
        widen_row(x, index, depth, <float*>spare)
    return spare


cdef double* _load(const Floats* x, Py_ssize_t index, Py_ssize_t depth, char* spare) noexcept nogil:
    """Leave the row at the start of `spare`, as doubles."""
    cdef const char* values = _adjacent_row(x, index, depth, spare + 8 * depth)
    cdef double* row = <double*>spare
    if x.type == DOUBLE:
        memcpy(row, values, 8 * depth)
    else:
        _loops().widen(values, depth, row)
    return row


cdef inline double _stretch(const Frame* frame, double norm) noexcept nogil:
    """Cosines are the dot products of unit vectors."""
    if frame.metric != COSINE:
        return 1
    return 1 / norm if norm else 0


cdef inline void _centre(const Frame* frame, double* x, double stretch) noexcept nogil:
    _loops().subtract(x, frame.depth, stretch, 1, frame.centre)


cdef inline void _multiply(double* x, Py_ssize_t depth, double factor) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(depth):
        x[i] *= factor


cdef inline void _narrow(const double* x, Py_ssize_t depth, float* to) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(depth):
        to[i] = <float>x[i]


cdef inline bint _is_wild(const Frame* frame, double square, double square_in_frame) noexcept nogil:
    if frame.metric == COSINE and 0 < square < LEAST_TAME_SQUARE:
        return True
    return square_in_frame > LARGEST_TAME_SQUARE or frame.depth > LONGEST_TAME


cdef inline void _take_out_heavy(const Frame* frame, double* x, float* factors, Py_ssize_t stride) noexcept nogil:
    cdef int i
    for i in range(frame.heavy_count):
        factors[(FIRST_HEAVY + i) * stride] = <float>x[frame.heavy[i]]
        x[frame.heavy[i]] = 0


cdef inline float _scale_for(const double* x, Py_ssize_t depth, double least) noexcept nogil:
    return <float>max(_loops().largest_magnitude(x, depth) / 127.0, least, LEAST_FACTOR)


cdef bint summarise_vector(const Corpus* corpus, Py_ssize_t index, char* spare) noexcept nogil:
    cdef const Frame* frame = &corpus.frame
    cdef Py_ssize_t depth = frame.depth
    cdef Py_ssize_t stride = corpus.factor_stride
    cdef float* factors = corpus.factors + index
    cdef float* last_factor = factors + (factor_count(frame) - 1) * stride
    cdef uint8_t* codes = corpus.codes + index * depth
    cdef double* x = _load(&corpus.vectors, index, depth, spare)
    cdef double square = _square(x, depth)
    cdef int i
    if not square < LARGEST_SQUARE:
        return False
    if frame.metric == COSINE:
        corpus.norms[index] = sqrt(square)
    _centre(frame, x, _stretch(frame, sqrt(square)))
    cdef double centred_square = _square(x, depth)
    if _is_wild(frame, square, centred_square):
        memset(codes, CODE_ZERO_POINT, depth)
        for i in range(factor_count(frame)):
            factors[i * stride] = INFINITY if i == ERROR else 0
        return True

    _take_out_heavy(frame, x, factors, stride)
    if frame.metric == L2:
        last_factor[0] = <float>(-centred_square * (1 - 2 * eta()))
    elif frame.direction:
        last_factor[0] = <float>_loops().dot(frame.direction, x, depth, True)
    cdef double light_square = _square(x, depth) if frame.heavy_count else centred_square
    factors[SCALE * stride] = _scale_for(x, depth, 0)
    _loops().round_leaving_residuals(x, depth, factors[SCALE * stride], CODE_ZERO_POINT, codes)
    factors[ERROR * stride] = <float>(sqrt(_square(x, depth) + RHO * RHO * light_square) + LEAST_FACTOR)
    return True


cdef void make_float_row(const Corpus* corpus, Py_ssize_t index, float* row, char* spare) noexcept nogil:
    cdef const Frame* frame = &corpus.frame
    cdef int i
    if corpus.factors[ERROR * corpus.factor_stride + index] == INFINITY:
        memset(row, 0, 4 * frame.depth)
        return
    cdef double* x = _load(&corpus.vectors, index, frame.depth, spare)
    _centre(frame, x, _stretch(frame, corpus.norms[index] if corpus.norms else 1))
    _narrow(x, frame.depth, row)
    for i in range(frame.heavy_count):
        row[frame.heavy[i]] = 0


cdef void _split_for_distances(const Frame* frame, double* y, double square, Query* query, float* factors,
                               Py_ssize_t stride) noexcept nogil:
    """-|q - v|² is 2 q·v - |q|² - |v|². `y` is centred, and has that square."""
    query.offset = -square
    query.slack = 2 * eta() * square + LEAST_SLACK
    _multiply(y, frame.depth, 2)
    _take_out_heavy(frame, y, factors, stride)
    factors[(factor_count(frame) - 1) * stride] = 1


cdef double _split_for_dots(const Frame* frame, double* y, double square, Query* query, float* factors,
                            Py_ssize_t stride) noexcept nogil:
    """q·v is q·c + q·(v - c). Returns an error that is in proportion to the light part of v - c."""
    cdef double gamma = (frame.depth + 16) * 2.0 ** -50
    cdef double along = 0
    cdef Py_ssize_t i
    query.offset = _loops().dot(frame.centre, y, frame.depth, True) if frame.centre_norm else 0
    query.slack = gamma * (sqrt(square) + LEAST_FACTOR) * frame.centre_norm + LEAST_SLACK
    if frame.metric == COSINE:
        query.slack += gamma
    for i in range(frame.heavy_count):
        query.slack += eta() * (fabs(y[frame.heavy[i]]) + LEAST_FACTOR) * (frame.reach[i] + LEAST_FACTOR)
    _take_out_heavy(frame, y, factors, stride)
    if frame.direction:
        along = _loops().dot(frame.direction, y, frame.depth, True)
        factors[(factor_count(frame) - 1) * stride] = <float>along
        _loops().subtract(y, frame.depth, 1, along, frame.direction)
    return eta() * fabs(along) + gamma * sqrt(square)


cdef double _round_query(double* y, Py_ssize_t depth, bint in_floats, float* scale, char* row) noexcept nogil:
    """Returns the error factor of the first pass."""
    cdef double norm = sqrt(_square(y, depth))
    if in_floats:
        _narrow(y, depth, <float*>row)
        return (1.1 * (depth + 2) * 2.0 ** -24 + eta()) * norm / RHO
    scale[0] = _scale_for(y, depth, norm / sqrt(depth + 1.0) / GUARDED_SPREAD if machine().isa.guarded else 0)
    _loops().round_leaving_residuals(y, depth, scale[0], 0, <uint8_t*>row)
    cdef double residual = sqrt(_square(y, depth))
    return sqrt((norm + residual) * (norm + residual) + residual * residual / (RHO * RHO))


cdef bint summarise_query(const Frame* frame, const Floats* queries, Py_ssize_t index, bint in_floats, Query* query,
                          float* factors, Py_ssize_t factor_stride, char* row, char* spare) noexcept nogil:
    cdef double* y = _load(queries, index, frame.depth, spare)
    cdef double square = _square(y, frame.depth)
    cdef double square_in_frame = square
    cdef double error = 0
    cdef int i
    if not square < LARGEST_SQUARE:
        return False
    memcpy(query.values, y, 8 * frame.depth)
    query.norm = sqrt(square)
    if frame.metric == L2:
        _centre(frame, y, 1)
        square_in_frame = _square(y, frame.depth)
    elif frame.metric == COSINE:
        _multiply(y, frame.depth, _stretch(frame, query.norm))
        square_in_frame = 1
    if _is_wild(frame, square, square_in_frame):
        memset(row, 0, frame.depth * (4 if in_floats else 1))
        for i in range(factor_count(frame)):
            factors[i * factor_stride] = i == ERROR
        query.offset = 0
        query.slack = INFINITY
        return True

    if frame.metric == L2:
        _split_for_distances(frame, y, square_in_frame, query, factors, factor_stride)
    else:
        error = _split_for_dots(frame, y, square_in_frame, query, factors, factor_stride) / RHO
    error += _round_query(y, frame.depth, in_floats, factors + SCALE * factor_stride, row)
    factors[ERROR * factor_stride] = <float>(error * (1 + 2.0 ** -10) + LEAST_FACTOR)
    return True


cdef void prefetch_vector(const Corpus* corpus, Py_ssize_t index) noexcept nogil:
    cdef const char* values = start_of_row(&corpus.vectors, index)
    cdef Py_ssize_t size = min(corpus.frame.depth * corpus.vectors.col_stride, <Py_ssize_t>PREFETCHED_BYTES)
    cdef Py_ssize_t offset
    for offset in range(0, size, 64):
        prefetch(values + offset)


cdef int32_t exact_key(const Corpus* corpus, Py_ssize_t index, const Query* query, char* spare) noexcept nogil:
    cdef Py_ssize_t depth = corpus.frame.depth
    cdef const char* values = _adjacent_row(&corpus.vectors, index, depth, spare)
    cdef bint is_double = corpus.vectors.type == DOUBLE
    cdef double merit, norms
    if corpus.frame.metric == L2:
        merit = -_loops().distance(query.values, values, depth, is_double)
    else:
        merit = _loops().dot(query.values, values, depth, is_double)
    if corpus.frame.metric == COSINE:
        norms = query.norm * corpus.norms[index]
        merit = merit / norms if norms else 0
    return <int32_t>key_of_float(<float>merit)
