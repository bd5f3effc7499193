from libc.stdint cimport int64_t

from acl_py._engine._product cimport Sink, SquaresWanted
from acl_py._engine.search._byte_search cimport Search
from acl_py._engine.search._shortlist cimport Bar, Shortlist


# A Sink that keeps the best k hits of each query.
cdef struct Best:
    Sink sink
    SquaresWanted squares_wanted  # for the product
    const Search* search
    bint corpus_is_a        # If so, the rows of a tile are its vectors, and the columns are queries.
    Py_ssize_t room         # of each shortlist
    int threads
    # This is NULL until the product begins. It starts with a byte for each thread: whether its Sifter is set up.
    char* memory
    Py_ssize_t memory_size
    char* sifters
    # For each query.
    Shortlist* shortlists
    int64_t* query_squares  # Each is UNKNOWN until some thread needs it.
    Bar* bars

# What it keeps for each query, in bytes.
cdef double best_query_size(const Search* search) noexcept nogil
cdef void best_init(Best* best, const Search* search, bint corpus_is_a, int threads) noexcept nogil
cdef void best_free(Best* best) noexcept nogil
