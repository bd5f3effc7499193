from acl_py._engine._product cimport View
from acl_py._engine.search._scores cimport Metric
from acl_py._engine.search._vectors cimport Vectors
from acl_py.runtime._status cimport Status


cdef struct Search:
    Vectors queries, corpus  # They have the same depth. Only the corpus may be packed.
    Metric metric
    Py_ssize_t k             # at least 1
    # A value for each vector of the corpus, a col_stride apart.
    View scales              # for SCALED_DOT: floats of `scale_size` bytes
    View mask                # bytes, or NULL
    int scale_size
    View scores, indices

# It returns INVALID_ARGUMENT if there are fewer than k candidates, and NOT_FINITE if a scale is not finite.
cdef Status run_search(const Search* search, int threads, bint polls_signals) noexcept nogil
