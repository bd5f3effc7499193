from libc.math cimport fabsf
from libc.stdint cimport int64_t

from acl_py._engine._floats cimport Floats
from acl_py._engine._product cimport View
from acl_py._engine.search._bound cimport Corpus
from acl_py._engine.search._hits cimport Hit
from acl_py._engine.search._scores cimport L2, Metric, float_of_key
from acl_py.runtime._status cimport Status


cdef struct Hits:
    Hit* hits
    Py_ssize_t count

cdef struct FloatSearch:
    const Corpus* corpus  # It is not empty.
    Floats queries
    View mask             # a byte for each vector, a col_stride apart, or NULL
    # With a k, these get a row for each query.
    Py_ssize_t k
    float* scores
    int64_t* indices
    # With a k of 0, each query gets all its hits that are as good as the bound, in memory for the caller to free().
    float bound
    Hits* hits

# Both return NOT_FINITE for a row that is not finite, or too large to square.
cdef Status summarise_corpus(const Corpus* corpus, int threads) noexcept nogil
# It returns INVALID_ARGUMENT if there are fewer than k candidates.
cdef Status run_float_search(const FloatSearch* search, int threads) noexcept nogil


cdef inline void store_hits(Metric metric, Hits hits, float* scores, int64_t* indices) noexcept nogil:
    cdef Py_ssize_t i
    cdef float merit
    for i in range(hits.count):
        merit = float_of_key(hits.hits[i].key)
        scores[i] = fabsf(merit) if metric == L2 else merit
        indices[i] = hits.hits[i].index
