"""The Sink of a search. A vector loop sifts each tile in float32 against a bar for each query, so that only the few
candidates that may enter its heap are scored exactly."""

from libc.math cimport INFINITY, fabsf, isnan
from libc.stdint cimport int32_t, int64_t, uint16_t
from libc.string cimport memcpy

from acl_py._engine._heap cimport Hit, heap_offer
from acl_py._engine._product cimport Tile, View
from acl_py._engine._scores cimport (
    COSINE,
    DOT,
    L2,
    SCALED_DOT,
    bar_of,
    key_of_float,
    key_of_norms,
    needs_norms,
    term_of_square,
    test_of,
)
from acl_py._engine._vectors cimport are_wide, find_squares
from acl_py._ukernels._contract cimport ACL_MERGE_OVERREAD, acl_sieve
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._integers cimport round_up
from acl_py.runtime._memory cimport allocate
from acl_py.runtime._status cimport NO_MEMORY, NOT_FINITE, OK, Status


cdef enum:
    RUN = 4096  # the most lines of a tile that are taken at a time
    UNKNOWN = -1

# One thread's state. It describes a run of `count` vectors from `first`, which later tiles often share.
cdef struct Keeper:
    Py_ssize_t first, count
    bint was_given_squares  # of the next vectors
    Heap* heaps
    int64_t* query_squares  # UNKNOWN until one is needed
    float* bars
    float[RUN + ACL_MERGE_OVERREAD] terms  # NaN for a vector that the mask leaves out
    int32_t[RUN] squares
    int64_t[RUN] wide_squares
    uint16_t[RUN] found


cdef inline Keeper* _keeper(const Best* best, int thread_id) noexcept nogil:
    return <Keeper*>(best.memory + thread_id * best.keeper_size)


cdef Heap* best_heap(const Best* best, int thread_id, Py_ssize_t query) noexcept nogil:
    return _keeper(best, thread_id).heaps + query


cdef Status _begin(Sink* sink, int threads) noexcept nogil:
    cdef Best* best = <Best*>sink
    cdef Py_ssize_t queries = best.search.queries.count, k = best.search.k, query
    cdef Keeper* keeper
    cdef Hit* hits
    cdef int thread
    if <double>threads * queries * k > 2.0 ** 56:
        return NO_MEMORY
    best.threads = threads
    best.keeper_size = sizeof(Keeper) + queries * (sizeof(Heap) + k * sizeof(Hit) + 12) + 4 * ACL_MERGE_OVERREAD
    best.keeper_size = round_up(best.keeper_size, 128)
    best.memory = allocate(threads * best.keeper_size)
    if not best.memory:
        return NO_MEMORY
    for thread in range(threads):
        keeper = _keeper(best, thread)
        keeper.first, keeper.count, keeper.was_given_squares, keeper.heaps = 0, 0, False, <Heap*>(keeper + 1)
        hits = <Hit*>(keeper.heaps + queries)
        keeper.query_squares = <int64_t*>(hits + queries * k)
        keeper.bars = <float*>(keeper.query_squares + queries)
        for query in range(queries):
            keeper.heaps[query], keeper.bars[query] = Heap(hits + query * k, 0), -INFINITY
            keeper.query_squares[query] = UNKNOWN if needs_norms(best.search.metric) else 0
        for query in range(queries, queries + ACL_MERGE_OVERREAD):
            keeper.bars[query] = INFINITY
    return OK


cdef inline bint _describes(const Keeper* keeper, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    return keeper.first <= first and first + count <= keeper.first + keeper.count


cdef int32_t* _room_for_squares(Sink* sink, Py_ssize_t first, Py_ssize_t count, int thread_id) noexcept nogil:
    cdef Keeper* keeper = _keeper(<Best*>sink, thread_id)
    if count > RUN or _describes(keeper, first, count):
        return NULL
    keeper.first, keeper.count, keeper.was_given_squares = first, 0, True
    return keeper.squares


cdef bint _load_scales(const Search* search, Py_ssize_t first, Py_ssize_t count, float* to) noexcept nogil:
    """Returns whether all are finite."""
    cdef Py_ssize_t stride = search.scales.col_stride, i
    cdef const char* scales = search.scales.data + first * stride
    cdef double wide
    cdef bint finite = True
    if search.scale_size == 8:
        for i in range(count):
            memcpy(&wide, scales + i * stride, 8)
            to[i] = <float>wide
    elif stride == 4:
        memcpy(to, scales, 4 * count)
    else:
        for i in range(count):
            memcpy(to + i, scales + i * stride, 4)
    for i in range(count):
        finite &= fabsf(to[i]) < INFINITY
    return finite


cdef void _load_norms(const Search* search, Keeper* keeper, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    cdef int64_t* wide_squares = keeper.wide_squares + keeper.count
    cdef int32_t* squares = keeper.squares + keeper.count
    cdef float* terms = keeper.terms + keeper.count
    cdef Py_ssize_t i
    if not keeper.was_given_squares:
        find_squares(&search.corpus, first, count, wide_squares)
        for i in range(count):
            squares[i] = <int32_t>wide_squares[i]
    keeper.was_given_squares = False
    if search.metric == COSINE:
        for i in range(count):
            terms[i] = term_of_square(COSINE, squares[i])
    else:
        for i in range(count):
            terms[i] = term_of_square(L2, squares[i])


cdef inline void _mask_out(const char* mask, Py_ssize_t stride, Py_ssize_t count, int32_t* terms) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        terms[i] |= -<int32_t>(mask[i * stride] == 0)  # all bits set is a NaN


cdef bint _describe(const Search* search, Keeper* keeper, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """Add these vectors to the keeper's run, or start another with them. Returns whether their scales are finite."""
    if first != keeper.first + keeper.count or keeper.count + count > RUN:
        keeper.first, keeper.count = first, 0
    cdef float* terms = keeper.terms + keeper.count
    cdef View mask = search.mask
    cdef Py_ssize_t i
    if needs_norms(search.metric):
        _load_norms(search, keeper, first, count)
    elif search.metric == DOT:
        for i in range(count):
            terms[i] = 1
    elif not _load_scales(search, first, count, terms):
        return False
    if mask.data and mask.col_stride == 1:  # a constant stride lets the loop be vectorised
        _mask_out(mask.data + first, 1, count, <int32_t*>terms)
    elif mask.data:
        _mask_out(mask.data + first * mask.col_stride, mask.col_stride, count, <int32_t*>terms)
    keeper.count += count
    return True


cdef inline void _offer(const Search* search, Keeper* keeper, Py_ssize_t query, Py_ssize_t index,
                        int64_t dot) noexcept nogil:
    cdef Py_ssize_t at = index - keeper.first
    cdef Heap* heap = keeper.heaps + query
    cdef int64_t key = dot
    if search.metric == SCALED_DOT:
        key = key_of_float(<float>dot * keeper.terms[at])
    elif search.metric != DOT:
        if keeper.query_squares[query] == UNKNOWN:
            find_squares(&search.queries, query, 1, keeper.query_squares + query)
        key = key_of_norms(search.metric, dot, keeper.query_squares[query],
                           keeper.wide_squares[at] if are_wide(&search.corpus) else keeper.squares[at])
    if heap_offer(heap, search.k, Hit(key, index)) and heap.count == search.k:
        keeper.bars[query] = bar_of(search.metric, heap.hits[0].key, keeper.query_squares[query])


cdef void _offer_all(const Search* search, Keeper* keeper, const Tile* tile, bint vector_rows) noexcept nogil:
    """Sums beyond int32 take so long to make that sifting them would save nothing."""
    cdef Py_ssize_t row, col, query, index
    for row in range(tile.first_row, tile.first_row + tile.rows):
        for col in range(tile.first_col, tile.first_col + tile.cols):
            query, index = (col, row) if vector_rows else (row, col)
            if not isnan(keeper.terms[index - keeper.first]):
                _offer(search, keeper, query, index,
                       (<int64_t*>(tile.data + (row - tile.first_row) * tile.stride))[col - tile.first_col])


cdef void _offer_sifted(const Search* search, Keeper* keeper, const Tile* tile, bint vector_rows) noexcept nogil:
    cdef acl_sieve sieve = acl_sieve(
        test_of(search.metric), vector_rows, tile.data, tile.stride, 0, tile.rows, tile.cols,
        &keeper.terms[(tile.first_row if vector_rows else tile.first_col) - keeper.first],
        keeper.bars + (tile.first_col if vector_rows else tile.first_row),
    )
    cdef Py_ssize_t count = machine().isa.loops.sift(&sieve, keeper.found), row, col, i
    cdef const int32_t* dots
    while count:
        row, dots = tile.first_row + sieve.row, <int32_t*>(tile.data + sieve.row * tile.stride)
        for i in range(count):
            col = tile.first_col + keeper.found[i]
            _offer(search, keeper, col if vector_rows else row, row if vector_rows else col, dots[keeper.found[i]])
        sieve.row += 1
        count = machine().isa.loops.sift(&sieve, keeper.found)


cdef bint _take_part(const Search* search, Keeper* keeper, const Tile* tile, bint vector_rows) noexcept nogil:
    cdef Py_ssize_t first = tile.first_row if vector_rows else tile.first_col
    cdef Py_ssize_t count = tile.rows if vector_rows else tile.cols
    if not _describes(keeper, first, count) and not _describe(search, keeper, first, count):
        return False
    if are_wide(&search.corpus):
        _offer_all(search, keeper, tile, vector_rows)
    else:
        _offer_sifted(search, keeper, tile, vector_rows)
    return True


cdef Status _take(Sink* sink, const Tile* given, int thread_id) noexcept nogil:
    cdef const Best* best = <Best*>sink
    cdef Py_ssize_t size = 8 if are_wide(&best.search.corpus) else 4, row = 0, col
    cdef bint vector_rows = best.corpus_is_a
    cdef Tile tile = given[0], part
    if tile.cols == 1 and tile.stride == size:  # a dense column is quicker to sift as a row
        tile, vector_rows = Tile(tile.data, 0, tile.first_col, 1, tile.first_row, tile.rows), not vector_rows
    while row < tile.rows:
        col = 0
        while col < tile.cols:
            part = Tile(tile.data + row * tile.stride + col * size, tile.stride, tile.first_row + row,
                        min(tile.rows - row, <Py_ssize_t>RUN), tile.first_col + col,
                        min(tile.cols - col, <Py_ssize_t>RUN))
            if not _take_part(best.search, _keeper(best, thread_id), &part, vector_rows):
                return NOT_FINITE
            col += RUN
        row += RUN
    return OK


cdef void best_init(Best* best, const Search* search, bint corpus_is_a) noexcept nogil:
    best.sink = Sink(_begin, _take, NULL)
    if corpus_is_a and needs_norms(search.metric):
        best.sink.room_for_squares = _room_for_squares
    best.search, best.corpus_is_a, best.memory = search, corpus_is_a, NULL
