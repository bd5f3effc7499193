"""Exact top-k search: products whose Sink keeps the best hits of each query, and then a sort of what it kept."""

from libc.string cimport memcpy

from acl_py._engine._product cimport A, B, Product, product_init, transposed
from acl_py._engine._run cimport Options, plain_options, run_product
from acl_py._engine.search._best cimport Best, best_free, best_init, best_query_size
from acl_py._engine.search._groups cimport count_groups, stream_past_queries
from acl_py._engine.search._hits cimport sort_hits
from acl_py._engine.search._scores cimport store_score
from acl_py._engine.search._shortlist cimport Shortlist, keep_best
from acl_py._engine.search._vectors cimport are_wide
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._crew cimport Crew, crew_dismiss, crew_fail, crew_hire, crew_stopped, threads_worth
from acl_py.runtime._integers cimport share_start
from acl_py.runtime._scheduler cimport DYNAMIC, schedule_window
from acl_py.runtime._status cimport INVALID_ARGUMENT, OK
from acl_py.runtime._window cimport Extent, Span


cdef enum:
    FEWEST_QUERIES = 16  # in a group, however large k is
    HITS_PER_POLL = 1 << 14
    MASK_PER_POLL = 1 << 22

cdef struct Sorting:
    const Best* best
    Crew crew


cdef bint _has_k_candidates(const Search* search, Crew* crew) noexcept nogil:
    cdef Py_ssize_t count = 0
    cdef Py_ssize_t index = 0
    if not search.mask.data:
        return search.k <= search.corpus.count
    while count < search.k and index < search.corpus.count:
        if index % MASK_PER_POLL == 0 and crew_stopped(crew, 0):
            break
        count += search.mask.data[index * search.mask.col_stride] != 0
        index += 1
    return count == search.k


cdef inline bint _stopped(Sorting* sorting, Py_ssize_t step, int thread_id) noexcept nogil:
    return (step + 1) % HITS_PER_POLL == 0 and crew_stopped(&sorting.crew, thread_id)


cdef bint _sort_query(Sorting* sorting, Py_ssize_t query, int thread_id) noexcept nogil:
    """Sort its best hits into the results. Returns whether the sort goes on."""
    cdef const Search* search = sorting.best.search
    cdef Shortlist* shortlist = sorting.best.shortlists + query
    cdef char* scores = search.scores.data + query * search.scores.row_stride
    cdef char* indices = search.indices.data + query * search.indices.row_stride
    cdef Py_ssize_t i
    if shortlist.count < search.k:  # One of the user's threads has changed the mask.
        crew_fail(&sorting.crew, INVALID_ARGUMENT)
        return False
    if shortlist.count > search.k:
        keep_best(shortlist, search.k)
    if not sort_hits(shortlist.hits, search.k, &sorting.crew, thread_id):
        return False
    for i in range(search.k):
        if _stopped(sorting, query * search.k + i, thread_id):
            return False
        store_score(search.metric, shortlist.hits[i].key, scores + i * search.scores.col_stride)
        memcpy(indices + i * search.indices.col_stride, &shortlist.hits[i].index, 8)
    return True


cdef void _sort_window(void* sorting, const Extent* window, int thread_id, int team_size) noexcept nogil:
    cdef Py_ssize_t query = window.spans[0].start
    while query < window.spans[0].end and _sort_query(<Sorting*>sorting, query, thread_id):
        query += 1


cdef Status _sort(const Best* best, const Options* options) noexcept nogil:
    cdef double hits = <double>best.search.queries.count * best.search.k
    cdef Sorting sorting
    cdef Extent window
    sorting.best = best
    window.ndim = 1
    window.spans[0] = Span(0, best.search.queries.count, 1)
    crew_hire(&sorting.crew, threads_worth(hits * machine().rates.keep_hit / 1000, options.threads),
              options.polls_signals and hits > HITS_PER_POLL)
    schedule_window(&sorting.crew, &window, 0, DYNAMIC, _sort_window, &sorting)
    return crew_dismiss(&sorting.crew)


cdef Status _multiply(Best* best, const Vectors* a, const Vectors* b, const Options* options) noexcept nogil:
    """Hand `a @ b.T` to the sink."""
    cdef Product product
    product_init(&product, a.element, b.element)
    product.m, product.n, product.k = a.count, b.count, a.depth
    product.views.of[<int>A] = a.rows
    product.views.of[<int>B] = transposed(b.rows)
    product.packed = b.packed
    product.sink = &best.sink
    product.squares_wanted = best.squares_wanted
    product.wide = are_wide(a)
    product.stage.out_size = 8 if product.wide else 4
    return stream_past_queries(&product, options) if best.corpus_is_a else run_product(&product, options)


cdef Status _search_group(const Search* search, const Options* options) noexcept nogil:
    """A large plain corpus is A, which streams past the queries once and is cheaper to read than B."""
    cdef Best best
    cdef Status status
    best_init(&best, search, not search.corpus.packed and search.corpus.count > search.queries.count, options.threads)
    if best.corpus_is_a:
        status = _multiply(&best, &search.corpus, &search.queries, options)
    else:
        status = _multiply(&best, &search.queries, &search.corpus, options)
    if status == OK and best.memory:  # A product that is only being explained never begins its sink.
        status = _sort(&best, options)
    best_free(&best)
    return status


cdef Search _group_of(const Search* whole, Py_ssize_t index, Py_ssize_t groups) noexcept nogil:
    cdef Search group = whole[0]
    cdef Py_ssize_t first = share_start(whole.queries.count, index, groups)
    group.queries.count = share_start(whole.queries.count, index + 1, groups) - first
    group.queries.rows.data += first * whole.queries.rows.row_stride
    group.scores.data += first * whole.scores.row_stride
    group.indices.data += first * whole.indices.row_stride
    return group


cdef Status run_search(const Search* search, int threads, bint polls_signals) noexcept nogil:
    cdef Options options = plain_options(threads, polls_signals)
    cdef double query_size = best_query_size(search) + search.queries.depth  # with its packed copy
    cdef Py_ssize_t groups = count_groups(search.queries.count, query_size, FEWEST_QUERIES, threads)
    cdef Py_ssize_t index = 0
    cdef Search group
    cdef Crew watch  # It notices Ctrl-C between groups that are each too quick to look for it.
    crew_hire(&watch, 1, polls_signals)
    if not _has_k_candidates(search, &watch):
        crew_fail(&watch, INVALID_ARGUMENT)
    while index < groups and not crew_stopped(&watch, 0):
        group = _group_of(search, index, groups)
        crew_fail(&watch, _search_group(&group, &options))
        index += 1
    return crew_dismiss(&watch)
