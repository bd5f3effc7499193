"""The Sink of a search. A vector loop sifts each tile in float32 against a bar for each query, so that only the few
candidates that may enter its heap are scored exactly."""

from libc.math cimport INFINITY, fabsf, isnan
from libc.stdint cimport int32_t, int64_t, uint16_t
from libc.string cimport memcpy, memset

from acl_py._engine._product cimport Tile, View
from acl_py._engine.search._heap cimport Hit
from acl_py._engine.search._scores cimport (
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
from acl_py._engine.search._vectors cimport are_wide, find_squares
from acl_py._ukernels._contract cimport (
    ACL_MERGE_OVERREAD,
    ACL_TEST_PLUS,
    ACL_TEST_SQUARED,
    ACL_TEST_TIMES,
    acl_sieve,
    acl_test,
)
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._integers cimport round_up
from acl_py.runtime._memory cimport allocate, deallocate, pool_return, pool_take
from acl_py.runtime._status cimport NO_MEMORY, NOT_FINITE, OK, Status


cdef enum:
    MOST_LINES = 4096  # of a tile, that are taken at a time
    UNKNOWN = -1
    LARGEST_POOLED_KEEPER = 1 << 20  # The pool saves faulting memory in, but keeps it for good.
    GUESSED_AMONG = 256  # vectors; a power of two
    GUESS_LANES = 16
    # A heap of k takes in about k * (1 + ln(n / k)) of n random hits, and the sort then takes k out of it.
    HEAP_STEPS_PER_HIT = 7

# One thread's state.
cdef struct Keeper:
    # For each query.
    Heap* heaps
    int64_t* query_squares  # Each is UNKNOWN until it is needed.
    float* bars
    # It describes `count` vectors from `first`, which later tiles often share.
    Py_ssize_t first, count
    bint was_given_squares  # The in-place route has left those of the next vectors in `squares`.
    float[MOST_LINES + ACL_MERGE_OVERREAD] terms  # A vector that the mask leaves out has NaN.
    int32_t[MOST_LINES] squares
    int64_t[MOST_LINES] wide_squares
    uint16_t[MOST_LINES] found


cdef void _set_up(Keeper* keeper, const Search* search) noexcept nogil:
    """Its arrays follow it in memory."""
    cdef Py_ssize_t queries = search.queries.count
    cdef Py_ssize_t query
    keeper.first = keeper.count = 0
    keeper.was_given_squares = False
    keeper.heaps = <Heap*>(keeper + 1)
    cdef Hit* hits = <Hit*>(keeper.heaps + queries)
    keeper.query_squares = <int64_t*>(hits + queries * search.k)
    keeper.bars = <float*>(keeper.query_squares + queries)
    for query in range(queries):
        keeper.heaps[query] = Heap(hits + query * search.k, 0)
        keeper.query_squares[query] = UNKNOWN if needs_norms(search.metric) else 0
        keeper.bars[query] = -INFINITY
    for query in range(queries, queries + ACL_MERGE_OVERREAD):
        keeper.bars[query] = INFINITY


cdef inline Keeper* _keeper(const Best* best, int thread_id) noexcept nogil:
    """Each thread sets up its own, because the caller would take too long over those of a large team."""
    cdef Keeper* keeper = <Keeper*>(best.keepers + thread_id * best.keeper_size)
    if not best.memory[thread_id]:
        _set_up(keeper, best.search)
        best.memory[thread_id] = True
    return keeper


cdef Heap* best_heap(const Best* best, int thread_id, Py_ssize_t query) noexcept nogil:
    return _keeper(best, thread_id).heaps + query if best.memory[thread_id] else NULL


cdef Status _begin(Sink* sink, int threads) noexcept nogil:
    cdef Best* best = <Best*>sink
    cdef Py_ssize_t queries = best.search.queries.count
    cdef Py_ssize_t flags_size = round_up(threads, 128)
    if <double>threads * queries * best.search.k > 2.0 ** 56:
        return NO_MEMORY
    cdef Py_ssize_t query_size = sizeof(Heap) + best.search.k * sizeof(Hit) + sizeof(int64_t) + sizeof(float)
    best.threads = threads
    best.keeper_size = round_up(sizeof(Keeper) + queries * query_size + sizeof(float) * ACL_MERGE_OVERREAD, 128)
    cdef Py_ssize_t size = flags_size + threads * best.keeper_size
    best.memory = pool_take(NULL, size) if best.keeper_size <= LARGEST_POOLED_KEEPER else allocate(size)
    if not best.memory:
        return NO_MEMORY
    best.keepers = best.memory + flags_size
    memset(best.memory, False, threads)
    _keeper(best, 0)
    return OK


cdef inline bint _describes(const Keeper* keeper, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    return keeper.first <= first and first + count <= keeper.first + keeper.count


cdef int32_t* _room_for_squares(void* best, Py_ssize_t first, Py_ssize_t count, int thread_id) noexcept nogil:
    cdef Keeper* keeper = _keeper(<Best*>best, thread_id)
    if count > MOST_LINES or _describes(keeper, first, count):
        return NULL
    keeper.first = first
    keeper.count = 0
    keeper.was_given_squares = True
    return keeper.squares


cdef bint _load_scales(const Search* search, Py_ssize_t first, Py_ssize_t count, float* to) noexcept nogil:
    """Returns whether all are finite."""
    cdef Py_ssize_t stride = search.scales.col_stride
    cdef Py_ssize_t i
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
    if search.metric == COSINE:  # A constant metric lets the loop be vectorised.
        for i in range(count):
            terms[i] = term_of_square(COSINE, squares[i])
    else:
        for i in range(count):
            terms[i] = term_of_square(L2, squares[i])


cdef inline void _mask_out(const char* mask, Py_ssize_t stride, Py_ssize_t count, int32_t* terms) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        terms[i] |= -<int32_t>(mask[i * stride] == 0)  # A float with all bits set is a NaN.


cdef bint _describe(const Search* search, Keeper* keeper, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """Describe these vectors too, or only these if they do not follow on. Returns whether their scales are finite."""
    if first != keeper.first + keeper.count or keeper.count + count > MOST_LINES:
        keeper.first = first
        keeper.count = 0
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
    if mask.data and mask.col_stride == 1:  # A constant stride lets the loop be vectorised.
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
    if keep_hit(search, heap, Hit(key, index)) and heap.count == search.k:
        keeper.bars[query] = bar_of(search.metric, heap.hits[0].key, keeper.query_squares[query])


cdef inline void _offer_at(
    const Search* search, Keeper* keeper, Py_ssize_t row, Py_ssize_t col, bint rows_are_vectors, int64_t dot
) noexcept nogil:
    if rows_are_vectors:
        _offer(search, keeper, col, row, dot)
    else:
        _offer(search, keeper, row, col, dot)


cdef void _offer_all(const Search* search, Keeper* keeper, const Tile* tile, bint rows_are_vectors) noexcept nogil:
    """Sums beyond int32 take so long to make that sifting them would save nothing."""
    cdef const int64_t* dots
    cdef Py_ssize_t row, col
    for row in range(tile.first_row, tile.first_row + tile.rows):
        dots = <const int64_t*>(tile.data + (row - tile.first_row) * tile.stride)
        for col in range(tile.first_col, tile.first_col + tile.cols):
            if not isnan(keeper.terms[(row if rows_are_vectors else col) - keeper.first]):
                _offer_at(search, keeper, row, col, rows_are_vectors, dots[col - tile.first_col])


cdef inline Py_ssize_t _guess_best(const int32_t* dots, const float* terms, Py_ssize_t count,
                                   acl_test test) noexcept nogil:
    """Where the best dot product seems to be, or -1. Each merit carries its place in its lowest bits, so that a plain
    maximum finds both. The lanes let the loop be vectorised."""
    cdef float[GUESS_LANES] best
    cdef float merit
    cdef int32_t bits
    cdef int block, lane, place
    for lane in range(GUESS_LANES):
        best[lane] = -INFINITY
    for block in range(min(count, <Py_ssize_t>GUESSED_AMONG) // GUESS_LANES):
        for lane in range(GUESS_LANES):
            place = block * GUESS_LANES + lane
            merit = <float>dots[place]
            if test == ACL_TEST_SQUARED:
                merit = merit * fabsf(merit) / terms[place]
            else:
                merit = merit + terms[place] if test == ACL_TEST_PLUS else merit * terms[place]
            memcpy(&bits, &merit, 4)
            bits = bits & -GUESSED_AMONG | place
            memcpy(&merit, &bits, 4)
            best[lane] = merit if merit > best[lane] else best[lane]
    merit = -INFINITY
    for lane in range(GUESS_LANES):
        merit = best[lane] if best[lane] > merit else merit
    memcpy(&bits, &merit, 4)
    return bits & (GUESSED_AMONG - 1) if merit > -INFINITY else -1


cdef void _offer_guesses(const Search* search, Keeper* keeper, const Tile* tile) noexcept nogil:
    """For k = 1, where the rows are queries. A query without a bar would let its whole row through the sieve, so it is
    first offered the likeliest vector. A heap of one is none the worse for being offered that again."""
    cdef const float* terms = &keeper.terms[tile.first_col - keeper.first]
    cdef const int32_t* dots
    cdef Py_ssize_t row, col
    for row in range(tile.rows):
        if keeper.heaps[tile.first_row + row].count:
            continue
        dots = <const int32_t*>(tile.data + row * tile.stride)
        if search.metric == COSINE:  # A constant test lets the loop be vectorised.
            col = _guess_best(dots, terms, tile.cols, ACL_TEST_SQUARED)
        elif search.metric == L2:
            col = _guess_best(dots, terms, tile.cols, ACL_TEST_PLUS)
        else:
            col = _guess_best(dots, terms, tile.cols, ACL_TEST_TIMES)
        if col >= 0:
            _offer(search, keeper, tile.first_row + row, tile.first_col + col, dots[col])


cdef void _offer_sifted(const Search* search, Keeper* keeper, const Tile* tile, bint rows_are_vectors) noexcept nogil:
    cdef Py_ssize_t first_vector = tile.first_row if rows_are_vectors else tile.first_col
    cdef Py_ssize_t first_query = tile.first_col if rows_are_vectors else tile.first_row
    cdef acl_sieve sieve = acl_sieve(
        test=test_of(search.metric), terms_by_row=rows_are_vectors, sums=tile.data, stride=tile.stride, row=0,
        rows=tile.rows, cols=tile.cols, terms=&keeper.terms[first_vector - keeper.first],
        bars=keeper.bars + first_query,
    )
    cdef Py_ssize_t count = machine().isa.loops.sift(&sieve, keeper.found)
    cdef const int32_t* dots
    cdef Py_ssize_t i
    while count:
        dots = <const int32_t*>(tile.data + sieve.row * tile.stride)
        for i in range(count):
            _offer_at(search, keeper, tile.first_row + sieve.row, tile.first_col + keeper.found[i], rows_are_vectors,
                      dots[keeper.found[i]])
        sieve.row += 1
        count = machine().isa.loops.sift(&sieve, keeper.found)


cdef bint _take_piece(const Search* search, Keeper* keeper, const Tile* tile, bint rows_are_vectors) noexcept nogil:
    """A tile of at most MOST_LINES each way. Returns whether its vectors' scales are finite."""
    cdef Py_ssize_t first = tile.first_row if rows_are_vectors else tile.first_col
    cdef Py_ssize_t count = tile.rows if rows_are_vectors else tile.cols
    if not _describes(keeper, first, count) and not _describe(search, keeper, first, count):
        return False
    if are_wide(&search.corpus):
        _offer_all(search, keeper, tile, rows_are_vectors)
        return True
    if search.k == 1 and not rows_are_vectors:
        _offer_guesses(search, keeper, tile)
    _offer_sifted(search, keeper, tile, rows_are_vectors)
    return True


cdef Status _take(Sink* sink, const Tile* given, int thread_id) noexcept nogil:
    cdef const Best* best = <Best*>sink
    cdef Keeper* keeper = _keeper(best, thread_id)
    cdef Py_ssize_t size = 8 if are_wide(&best.search.corpus) else 4
    cdef bint rows_are_vectors = best.corpus_is_a
    cdef Tile tile = given[0]
    cdef Tile piece
    cdef Py_ssize_t row = 0
    cdef Py_ssize_t col
    if tile.cols == 1 and tile.stride == size:  # A dense column is quicker to sift as a row.
        tile = Tile(tile.data, 0, tile.first_col, 1, tile.first_row, tile.rows)
        rows_are_vectors = not rows_are_vectors
    while row < tile.rows:
        col = 0
        while col < tile.cols:
            piece = Tile(tile.data + row * tile.stride + col * size, tile.stride,
                         tile.first_row + row, min(tile.rows - row, <Py_ssize_t>MOST_LINES),
                         tile.first_col + col, min(tile.cols - col, <Py_ssize_t>MOST_LINES))
            if not _take_piece(best.search, keeper, &piece, rows_are_vectors):
                return NOT_FINITE
            col += MOST_LINES
        row += MOST_LINES
    return OK


cdef void best_init(Best* best, const Search* search, bint corpus_is_a) noexcept nogil:
    # Each thread that sees a query must fill a heap for it, before its bar rules much out.
    cdef double new_query = HEAP_STEPS_PER_HIT * machine().rates.keep_hit * search.k
    best.sink = Sink(begin=_begin, take=_take, new_row_nanoseconds=0 if corpus_is_a else new_query,
                     new_col_nanoseconds=new_query if corpus_is_a else 0)
    best.squares_wanted = SquaresWanted(NULL, best)
    if corpus_is_a and needs_norms(search.metric):
        best.squares_wanted.room = _room_for_squares
    best.search = search
    best.corpus_is_a = corpus_is_a
    best.memory = NULL


cdef void best_free(Best* best) noexcept nogil:
    if best.memory and best.keeper_size <= LARGEST_POOLED_KEEPER:
        pool_return(NULL, best.memory)
    else:
        deallocate(best.memory)
