from acl_py._engine._heap cimport Heap
from acl_py._engine._product cimport Sink
from acl_py._engine._search cimport Search


# A Sink that keeps the best k hits of each query, in a heap for each thread.
cdef struct Best:
    Sink sink
    const Search* search
    bint corpus_is_a  # so that the rows of a tile are its vectors, and the columns are queries
    int threads
    char* memory      # for deallocate()
    Py_ssize_t keeper_size

cdef void best_init(Best* best, const Search* search, bint corpus_is_a) noexcept nogil
cdef Heap* best_heap(const Best* best, int thread_id, Py_ssize_t query) noexcept nogil
