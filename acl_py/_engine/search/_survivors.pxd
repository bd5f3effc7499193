from libc.stdint cimport int64_t

from acl_py._engine._product cimport Sink, View
from acl_py._engine.search._bound cimport Corpus, Query
from acl_py._engine.search._hits cimport Hit
from acl_py._engine.search._shortlist cimport Bar, Shortlist
from acl_py.runtime._crew cimport Crew


# What is known of one query. The shortlist's lock and cut serve the waiting candidates too.
cdef struct Candidates:
    Shortlist scored       # Without a k, it keeps every hit, in memory from realloc.
    Hit* waiting           # Each key is a pair of a lowest and a highest key.
    Py_ssize_t waiting_count
    int64_t waiting_limit  # At this count they are pruned. It is 0 once no more may wait, which needs no lock to see.

# A Sink that keeps the candidates that the bound has not ruled out.
cdef struct Survivors:
    Sink sink
    const Corpus* corpus
    Py_ssize_t queries
    const Query* summaries
    const float* factors     # the queries', laid out like those of the corpus
    Py_ssize_t factor_stride
    View mask                # bytes, or NULL
    Py_ssize_t k             # It is 0 if every hit that reaches `least_key` is wanted.
    int64_t least_key
    bint has_float_sums
    bint may_give_up         # If so, it stops with ABORTED once a pass in floats would end sooner.

    int threads
    Py_ssize_t scored_room, waiting_room
    char* memory             # It is NULL until the product begins, and starts with a Screener for each thread.
    Py_ssize_t screener_size
    # For each query.
    Candidates* candidates
    Bar* bars

# What it keeps for each query, in bytes.
cdef Py_ssize_t survivors_query_size(Py_ssize_t k, Py_ssize_t vectors) noexcept nogil
# The fields above `threads` must be filled in, but for the sink.
cdef void survivors_init(Survivors* survivors, int threads) noexcept nogil
cdef void survivors_free(Survivors* survivors) noexcept nogil
# Scores what is left of a query's candidates, and returns its hits in no order, or NULL if the crew has stopped.
# Without a k, whoever takes their memory must leave NULL in its place.
cdef Shortlist* survivors_settle(const Survivors* survivors, Py_ssize_t query, char* spare, Crew* crew,
                                 int thread_id) noexcept nogil
