"""Exact search of float vectors. For each group of queries: summarise them, run a first pass in 8 bits or in float32
whose Sink rules most vectors out, and score and sort the survivors."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memset

from acl_py._engine._product cimport (
    A,
    A_ZERO,
    B,
    FLOAT32,
    INT8,
    UINT8,
    Product,
    Rows,
    Views,
    constant_view,
    element_at,
    product_init,
    view_from_row,
)
from acl_py._engine._run cimport Options, plain_options
from acl_py._engine.search._bound cimport (
    CODE_ZERO_POINT,
    Query,
    factor_count,
    make_float_row,
    spare_size,
    summarise_query,
    summarise_vector,
)
from acl_py._engine.search._groups cimport count_groups, stream_past_queries
from acl_py._engine.search._hits cimport sort_hits
from acl_py._engine.search._scores cimport key_of_float
from acl_py._engine.search._shortlist cimport Shortlist
from acl_py._engine.search._survivors cimport (
    Survivors,
    survivors_free,
    survivors_init,
    survivors_query_size,
    survivors_settle,
)
from acl_py._engine.search._vectors cimport LONGEST_NARROW_VECTOR
from acl_py._ukernels._contract cimport ACL_MERGE_OVERREAD
from acl_py.runtime._crew cimport Crew, crew_dismiss, crew_fail, crew_hire, crew_share, crew_stopped, threads_worth
from acl_py.runtime._integers cimport ceil_div, round_up, share_start
from acl_py.runtime._memory cimport allocate, deallocate
from acl_py.runtime._status cimport ABORTED, INVALID_ARGUMENT, NO_MEMORY, NOT_FINITE, OK


cdef enum:
    FEWEST_QUERIES = 4        # in a group, however large k is
    # Eight bits save nothing with fewer vectors for each hit, and rule out too little with fewer dimensions.
    FEWEST_VECTORS_PER_HIT = 16
    FEWEST_DIMENSIONS = 12
    # With fewer queries, making the rows of a pass in floats takes longer than scoring every pair.
    FEWEST_FOR_FLOATS = 4
    USUAL_SURVIVORS = 30      # beyond two for each hit
    NANOSECONDS_PER_ITEM = 3000  # of a pass over rows

cdef double SUMMARY_NANOSECONDS = 1.0  # for each value
cdef double SCORE_NANOSECONDS = 0.2
cdef int32_t _code_zero_point = CODE_ZERO_POINT

cdef struct RowPass

ctypedef void (*RowTask)(RowPass* row_pass, Py_ssize_t row, char* spare, int thread_id) noexcept nogil

# Something to do for each vector, or for each query.
cdef struct RowPass:
    RowTask task
    void* context
    Py_ssize_t rows, rows_per_item
    char* spares
    Py_ssize_t spare_size
    Crew crew

cdef struct Group:
    FloatSearch search
    Survivors survivors
    double* values  # the queries, as they are scored
    char* rows      # the queries, as the first pass multiplies them
    Py_ssize_t row_size

# The source of A for a pass in floats.
cdef struct FloatRows:
    Rows rows
    const Corpus* corpus


cdef void _do_rows(void* argument, Py_ssize_t item, int thread_id) noexcept nogil:
    cdef RowPass* row_pass = <RowPass*>argument
    cdef Py_ssize_t first = item * row_pass.rows_per_item
    cdef Py_ssize_t row
    for row in range(first, min(first + row_pass.rows_per_item, row_pass.rows)):
        row_pass.task(row_pass, row, row_pass.spares + thread_id * row_pass.spare_size, thread_id)


cdef Status _for_each_row(RowTask task, void* context, Py_ssize_t rows, double row_nanoseconds, const Corpus* corpus,
                          int threads) noexcept nogil:
    cdef RowPass row_pass
    row_pass.task = task
    row_pass.context = context
    row_pass.rows = rows
    row_pass.rows_per_item = 1 + <Py_ssize_t>(NANOSECONDS_PER_ITEM / row_nanoseconds)
    row_pass.spare_size = spare_size(&corpus.frame)
    cdef Py_ssize_t items = ceil_div(rows, row_pass.rows_per_item)
    crew_hire(&row_pass.crew, threads_worth(rows * row_nanoseconds / 1000, threads) if items > 1 else 1, True)
    row_pass.spares = allocate(row_pass.crew.size * row_pass.spare_size)
    if row_pass.spares:
        crew_share(&row_pass.crew, items, _do_rows, &row_pass)
    else:
        crew_fail(&row_pass.crew, NO_MEMORY)
    deallocate(row_pass.spares)
    return crew_dismiss(&row_pass.crew)


cdef inline double _time_for_row(const Corpus* corpus, double value_nanoseconds) noexcept nogil:
    """Starting a row takes about as long as 32 of its values."""
    return (corpus.frame.depth + 32) * value_nanoseconds


cdef void _summarise_vector(RowPass* row_pass, Py_ssize_t index, char* spare, int thread_id) noexcept nogil:
    if not summarise_vector(<Corpus*>row_pass.context, index, spare):
        crew_fail(&row_pass.crew, NOT_FINITE)


cdef Status summarise_corpus(const Corpus* corpus, int threads) noexcept nogil:
    return _for_each_row(_summarise_vector, <void*>corpus, corpus.vectors.rows,
                         _time_for_row(corpus, SUMMARY_NANOSECONDS), corpus, threads)


cdef void _summarise_query(RowPass* row_pass, Py_ssize_t query, char* spare, int thread_id) noexcept nogil:
    cdef Group* group = <Group*>row_pass.context
    cdef const Survivors* survivors = &group.survivors
    cdef Query* summary = <Query*>survivors.summaries + query
    summary.values = group.values + query * survivors.corpus.frame.depth
    if not summarise_query(&survivors.corpus.frame, &group.search.queries, query, survivors.has_float_sums, summary,
                           <float*>survivors.factors + query, survivors.factor_stride,
                           group.rows + query * group.row_size, spare):
        crew_fail(&row_pass.crew, NOT_FINITE)


cdef void _finish_query(RowPass* row_pass, Py_ssize_t query, char* spare, int thread_id) noexcept nogil:
    cdef Group* group = <Group*>row_pass.context
    cdef const FloatSearch* search = &group.search
    cdef Shortlist* best = survivors_settle(&group.survivors, query, spare, &row_pass.crew, thread_id)
    if not best or not sort_hits(best.hits, best.count, &row_pass.crew, thread_id):
        return
    if best.count < search.k:  # One of the user's threads has changed the mask.
        crew_fail(&row_pass.crew, INVALID_ARGUMENT)
    elif search.k:
        store_hits(search.corpus.frame.metric, Hits(best.hits, best.count), search.scores + query * search.k,
                   search.indices + query * search.k)
    else:
        search.hits[query] = Hits(best.hits, best.count)
        best.hits = NULL


cdef void _place_floats(const Rows* rows, Views* made, Py_ssize_t first, Py_ssize_t count, char* memory) noexcept nogil:
    made.of[<int>A] = view_from_row(memory, first, rows.row_bytes, 4)


cdef Status _make_floats(
    const Rows* rows, const Views* given, const Views* made, Py_ssize_t first, Py_ssize_t count, char* spare
) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(first, first + count):
        make_float_row((<const FloatRows*>rows).corpus, index, <float*>element_at(made, A, index, 0), spare)
    return OK


cdef Status _run_first_pass(Group* group, int threads) noexcept nogil:
    """The corpus is A, which streams past the queries once."""
    cdef const Corpus* corpus = group.search.corpus
    cdef Py_ssize_t depth = corpus.frame.depth
    cdef Options options = plain_options(threads, True)
    cdef FloatRows floats
    cdef Product product
    if group.survivors.has_float_sums:
        floats.corpus = corpus
        floats.rows = Rows(row_bytes=4 * depth, spare_bytes=spare_size(&corpus.frame),
                           row_nanoseconds=_time_for_row(corpus, SCORE_NANOSECONDS), place=_place_floats,
                           make=_make_floats)
        product_init(&product, FLOAT32, FLOAT32)
        product.rows = &floats.rows
        product.views.of[<int>B] = View(group.rows, 4, group.row_size)
    else:
        product_init(&product, UINT8, INT8)
        product.views.of[<int>A] = View(<char*>corpus.codes, depth, 1)
        product.views.of[<int>A_ZERO] = constant_view(&_code_zero_point)
        product.views.of[<int>B] = View(group.rows, 1, group.row_size)
    product.m, product.n, product.k = corpus.vectors.rows, group.search.queries.rows, depth
    product.sink = &group.survivors.sink
    return stream_past_queries(&product, &options)


cdef inline bint _may_use_floats(const FloatSearch* search) noexcept nogil:
    return search.queries.rows >= FEWEST_FOR_FLOATS and search.corpus.frame.depth > 0


cdef void _describe_survivors(Survivors* survivors, const FloatSearch* search, bint in_floats) noexcept nogil:
    survivors.corpus = search.corpus
    survivors.queries = search.queries.rows
    survivors.mask = search.mask
    survivors.k = search.k
    survivors.least_key = key_of_float(-search.bound if search.corpus.frame.metric == L2 else search.bound)
    if search.k:
        survivors.least_key = key_of_float(-INFINITY)
    survivors.has_float_sums = in_floats
    survivors.may_give_up = not in_floats and _may_use_floats(search)
    survivors.factor_stride = round_up(search.queries.rows + ACL_MERGE_OVERREAD, 16)


cdef Status _search_group(const FloatSearch* search, bint in_floats, int threads) noexcept nogil:
    """Returns ABORTED if 8 bits ruled out too little."""
    cdef const Corpus* corpus = search.corpus
    cdef Py_ssize_t queries = search.queries.rows
    cdef Group group
    group.search = search[0]
    group.row_size = corpus.frame.depth * (4 if in_floats else 1)
    _describe_survivors(&group.survivors, search, in_floats)
    survivors_init(&group.survivors, threads)
    cdef Py_ssize_t factors_size = sizeof(float) * factor_count(&corpus.frame) * group.survivors.factor_stride
    cdef Py_ssize_t query_size = sizeof(double) * corpus.frame.depth + sizeof(Query) + group.row_size
    cdef char* memory = allocate(factors_size + queries * query_size)
    if not memory:
        return NO_MEMORY
    memset(memory, 0, factors_size)
    group.survivors.factors = <float*>memory
    group.values = <double*>(memory + factors_size)
    group.survivors.summaries = <Query*>(group.values + queries * corpus.frame.depth)
    group.rows = <char*>(group.survivors.summaries + queries)

    cdef double finishing = (2 * search.k + USUAL_SURVIVORS) * _time_for_row(corpus, SCORE_NANOSECONDS)
    cdef Status status = _for_each_row(_summarise_query, &group, queries, _time_for_row(corpus, SUMMARY_NANOSECONDS),
                                       corpus, threads)
    if status == OK:
        status = _run_first_pass(&group, threads)
    if status == OK and group.survivors.memory:  # A product that is only being explained never begins its sink.
        status = _for_each_row(_finish_query, &group, queries, finishing, corpus, threads)
    survivors_free(&group.survivors)
    deallocate(memory)
    return status


cdef bint _starts_in_floats(const FloatSearch* search) noexcept nogil:
    cdef Py_ssize_t depth = search.corpus.frame.depth
    cdef bint is_small = search.corpus.vectors.rows < FEWEST_VECTORS_PER_HIT * (search.k + 4)
    return depth > LONGEST_NARROW_VECTOR or (_may_use_floats(search) and (is_small or depth < FEWEST_DIMENSIONS))


cdef Py_ssize_t _count_groups(const FloatSearch* search, int threads) noexcept nogil:
    cdef Py_ssize_t query_size = survivors_query_size(search.k, search.corpus.vectors.rows) + sizeof(Query)
    query_size += 16 * search.corpus.frame.depth  # It is kept as doubles, and its row and packed copy may be floats.
    return count_groups(search.queries.rows, query_size, FEWEST_QUERIES, threads)


cdef FloatSearch _group_of(const FloatSearch* whole, Py_ssize_t index, Py_ssize_t groups) noexcept nogil:
    cdef FloatSearch group = whole[0]
    cdef Py_ssize_t first = share_start(whole.queries.rows, index, groups)
    group.queries.rows = share_start(whole.queries.rows, index + 1, groups) - first
    group.queries.data += first * whole.queries.row_stride
    if whole.k:
        group.scores += first * whole.k
        group.indices += first * whole.k
    else:
        group.hits += first
    return group


cdef Status run_float_search(const FloatSearch* search, int threads) noexcept nogil:
    cdef Py_ssize_t groups = _count_groups(search, threads)
    cdef Py_ssize_t index = 0
    cdef bint in_floats = _starts_in_floats(search)
    cdef FloatSearch group
    cdef Status status
    cdef Crew watch  # It notices Ctrl-C between groups that are each too quick to look for it.
    crew_hire(&watch, 1, True)
    while index < groups and not crew_stopped(&watch, 0):
        group = _group_of(search, index, groups)
        status = _search_group(&group, in_floats, threads)
        if status == ABORTED and not in_floats:
            in_floats = True
        else:
            crew_fail(&watch, status)
            index += 1
    return crew_dismiss(&watch)
