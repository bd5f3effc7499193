"""Exact top-k search: products whose Sink keeps the best hits of each query, and then a sort of what it kept."""

from libc.string cimport memcpy

from acl_py._engine._best cimport Best, best_heap, best_init
from acl_py._engine._costs cimport MOST_VECTORS
from acl_py._engine._heap cimport Heap, Hit, heap_offer, heap_take_worst
from acl_py._engine._pack cimport packed_create, packed_free
from acl_py._engine._product cimport A, B, Packed, Product, product_init
from acl_py._engine._run cimport Options, plain_options, run_product
from acl_py._engine._scores cimport store_score
from acl_py._engine._vectors cimport are_wide
from acl_py.runtime._crew cimport Crew, crew_dismiss, crew_fail, crew_hire, crew_stopped, threads_worth
from acl_py.runtime._integers cimport ceil_div, share_start
from acl_py.runtime._memory cimport deallocate
from acl_py.runtime._scheduler cimport DYNAMIC, schedule_window
from acl_py.runtime._status cimport INVALID_ARGUMENT, OK
from acl_py.runtime._threads cimport default_threads
from acl_py.runtime._window cimport Extent, Span


cdef enum:
    PASS_BYTES = 12 << 20      # of heaps and packed queries; more queries than fit take another pass over the corpus
    FEWEST_QUERIES = 16        # in a pass, however large k is
    HITS_PER_MICROSECOND = 25  # that are merged or sorted
    HITS_PER_POLL = 1 << 14
    MASK_PER_POLL = 1 << 22

cdef struct Sorting:
    const Best* best
    Crew crew


cdef bint _has_k_candidates(const Search* search, Crew* crew) noexcept nogil:
    cdef Py_ssize_t count = 0, index = 0
    if not search.mask.data:
        return search.k <= search.corpus.count
    while count < search.k and index < search.corpus.count and (index % MASK_PER_POLL or not crew_stopped(crew, 0)):
        count += search.mask.data[index * search.mask.col_stride] != 0
        index += 1
    return count == search.k


cdef inline bint _stopped(Sorting* sorting, Py_ssize_t step, int thread_id) noexcept nogil:
    return (step + 1) % HITS_PER_POLL == 0 and crew_stopped(&sorting.crew, thread_id)


cdef bint _sort_query(Sorting* sorting, Py_ssize_t query, int thread_id) noexcept nogil:
    """Merge the threads' heaps into the first, and empty that into the results. Returns whether the sort goes on."""
    cdef const Search* search = sorting.best.search
    cdef Heap* heap = best_heap(sorting.best, 0, query)
    cdef const Heap* other
    cdef char* scores = search.scores.data + query * search.scores.row_stride
    cdef char* indices = search.indices.data + query * search.indices.row_stride
    cdef Py_ssize_t i
    cdef int thread
    cdef Hit hit
    for thread in range(1, sorting.best.threads):
        other = best_heap(sorting.best, thread, query)
        for i in range(other.count):
            if _stopped(sorting, i, thread_id):
                return False
            heap_offer(heap, search.k, other.hits[i])
    if heap.count < search.k:  # another thread has changed the mask
        crew_fail(&sorting.crew, INVALID_ARGUMENT)
    while heap.count and not _stopped(sorting, heap.count, thread_id):
        hit = heap_take_worst(heap)
        store_score(search.metric, hit.key, scores + heap.count * search.scores.col_stride)
        memcpy(indices + heap.count * search.indices.col_stride, &hit.index, 8)
    return not crew_stopped(&sorting.crew, thread_id)


cdef void _sort_window(void* sorting, const Extent* window, int thread_id, int team_size) noexcept nogil:
    cdef Py_ssize_t query = window.spans[0].start
    while query < window.spans[0].end and _sort_query(<Sorting*>sorting, query, thread_id):
        query += 1


cdef Status _sort(const Best* best, const Options* options) noexcept nogil:
    cdef double hits = <double>best.search.queries.count * best.search.k * best.threads
    cdef Sorting sorting
    cdef Extent window
    sorting.best, window.ndim, window.spans[0] = best, 1, Span(0, best.search.queries.count, 1)
    crew_hire(&sorting.crew, threads_worth(hits / HITS_PER_MICROSECOND, options.threads),
              options.polls_signals and hits > HITS_PER_POLL)
    schedule_window(&sorting.crew, &window, 0, DYNAMIC, _sort_window, &sorting)
    return crew_dismiss(&sorting.crew)


cdef Status _multiply(Best* best, const Vectors* a, const Vectors* b, const Options* options) noexcept nogil:
    """Hand `a @ b.T` to the sink."""
    cdef Product product
    cdef Packed packed
    cdef Status status
    product_init(&product, a.element, b.element)
    product.m, product.n, product.k, product.packed = a.count, b.count, a.depth, b.packed
    product.views.of[<int>A], product.views.of[<int>B] = a.rows, View(b.rows.data, b.rows.col_stride, b.rows.row_stride)
    product.sink, product.wide, product.stage.out_size = &best.sink, are_wide(a), 8 if are_wide(a) else 4
    if not best.corpus_is_a or b.count <= MOST_VECTORS or <double>b.count * b.depth > PASS_BYTES:
        return run_product(&product, options)
    status = packed_create(&packed, &product, options.threads, options.polls_signals)
    if status == OK:
        product.packed, product.views.of[<int>B] = &packed, View(packed.data, 0, 0)
        status = run_product(&product, options)
        packed_free(&packed)
    return status


cdef Status _search_pass(const Search* search, const Options* options) noexcept nogil:
    """A large plain corpus is A, which streams past the queries once and is cheaper to read than B."""
    cdef Best best
    cdef Status status
    best_init(&best, search, not search.corpus.packed and search.corpus.count > search.queries.count)
    if best.corpus_is_a:
        status = _multiply(&best, &search.corpus, &search.queries, options)
    else:
        status = _multiply(&best, &search.queries, &search.corpus, options)
    if status == OK:
        status = _sort(&best, options)
    deallocate(best.memory)
    return status


cdef Py_ssize_t _count_passes(const Search* search, int threads) noexcept nogil:
    if search.queries.count <= FEWEST_QUERIES:
        return search.queries.count > 0
    cdef double per_query = <double>(search.k + 2) * sizeof(Hit) * (threads or default_threads()) + search.queries.depth
    return ceil_div(search.queries.count, max(<Py_ssize_t>(PASS_BYTES / per_query), <Py_ssize_t>FEWEST_QUERIES))


cdef Search _share_of(const Search* whole, Py_ssize_t index, Py_ssize_t total) noexcept nogil:
    cdef Search share = whole[0]
    cdef Py_ssize_t first = share_start(whole.queries.count, index, total)
    share.queries.count = share_start(whole.queries.count, index + 1, total) - first
    share.queries.rows.data += first * whole.queries.rows.row_stride
    share.scores.data += first * whole.scores.row_stride
    share.indices.data += first * whole.indices.row_stride
    return share


cdef Status run_search(const Search* search, int threads, bint polls_signals) noexcept nogil:
    cdef Options options = plain_options(threads, polls_signals)
    cdef Py_ssize_t passes = _count_passes(search, threads), index = 0
    cdef Search share
    cdef Crew watch  # notices Ctrl-C between passes that are each too short to
    crew_hire(&watch, 1, polls_signals)
    if not _has_k_candidates(search, &watch):
        crew_fail(&watch, INVALID_ARGUMENT)
    while index < passes and watch.status == OK and not crew_stopped(&watch, 0):
        share = _share_of(search, index, passes)
        crew_fail(&watch, _search_pass(&share, &options))
        index += 1
    return crew_dismiss(&watch)
