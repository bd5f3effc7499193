from libc.stdint cimport int64_t

from acl_py._engine._floats cimport Floats
from acl_py._engine._product cimport Sink, View
from acl_py._engine.search._bound cimport Corpus, Query
from acl_py._engine.search._heap cimport Heap
from acl_py.runtime._crew cimport Crew


# A Sink that keeps, for each query and thread, the candidates that the bound has not ruled out.
cdef struct Survivors:
    Sink sink
    const Corpus* corpus
    Floats queries
    const Query* summaries
    const float* factors     # the queries', laid out like those of the corpus
    Py_ssize_t factor_stride
    View mask                # bytes, or NULL
    Py_ssize_t k             # It is 0 if every hit that reaches `least_key` is wanted.
    int64_t least_key
    bint has_float_sums
    bint may_give_up         # If so, it stops with ABORTED once a pass in floats would end sooner.

    int threads
    char* memory             # It starts with a byte for each thread, which says whether it has seen a tile.
    char* keepers
    Py_ssize_t keeper_size

# What a thread keeps for a query, in bytes.
cdef Py_ssize_t survivors_query_size(Py_ssize_t k, Py_ssize_t vectors) noexcept nogil
# The fields above `threads` must be filled in, but for the sink.
cdef void survivors_init(Survivors* survivors) noexcept nogil
cdef void survivors_free(Survivors* survivors) noexcept nogil
# Scores what is left of a query's candidates, and returns its hits in no order, or NULL if the crew has stopped.
# Without a k they come from malloc, and whoever takes them must leave NULL in their place.
cdef Heap* survivors_settle(const Survivors* survivors, Py_ssize_t query, char* spare, Crew* crew,
                            int thread_id) noexcept nogil
