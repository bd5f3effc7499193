from acl_py._engine._product cimport Sink, SquaresWanted
from acl_py._engine.search._byte_search cimport Search
from acl_py._engine.search._heap cimport Heap, Hit, heap_offer


# A Sink that keeps the best k hits of each query, in a heap for each thread.
cdef struct Best:
    Sink sink
    SquaresWanted squares_wanted  # for the product
    const Search* search
    bint corpus_is_a  # If so, the rows of a tile are its vectors, and the columns are queries.
    int threads
    char* memory      # It starts with a byte for each thread, which says whether it has seen a tile.
    char* keepers
    Py_ssize_t keeper_size

cdef void best_init(Best* best, const Search* search, bint corpus_is_a) noexcept nogil
cdef void best_free(Best* best) noexcept nogil
# Returns NULL for a thread that saw no tile, but never for thread 0.
cdef Heap* best_heap(const Best* best, int thread_id, Py_ssize_t query) noexcept nogil


cdef inline bint keep_hit(const Search* search, Heap* heap, Hit hit) noexcept nogil:
    """Returns whether it entered a heap. If k is the whole corpus, no hit is ever turned away, so a list will do."""
    if search.k < search.corpus.count or search.k == 1:
        return heap_offer(heap, search.k, hit)
    heap.hits[heap.count] = hit
    heap.count += 1
    return False
