"""The Sink of a search. A vector loop sifts each tile in float32 against a bar for each query, so that only the few
candidates that may enter its shortlist are scored exactly."""

from libc.math cimport INFINITY, fabsf, isnan
from libc.stdint cimport INT32_MIN, int32_t, int64_t, uint16_t
from libc.string cimport memcpy, memset

from acl_py._engine._product cimport Tile, View
from acl_py._engine._run cimport APART
from acl_py._engine.search._hits cimport Hit, is_worse
from acl_py._engine.search._scores cimport (
    COSINE,
    DOT,
    L2,
    SCALED_DOT,
    bar_of,
    bits_in_order,
    key_of_float,
    key_of_norms,
    needs_norms,
    term_of_square,
    test_of,
)
from acl_py._engine.search._shortlist cimport (
    add_hit,
    copy_bars,
    empty_shortlist,
    lock,
    peek,
    publish,
    read_cut,
    set_bar,
    sharing_nanoseconds,
    shortlist_room,
    unlock,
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
    MOST_LINES = 4096  # vectors that a thread has described at a time
    MOST_SIFTED = 512  # rows or columns of a tile, that are sifted with one copy of the bars
    UNKNOWN = -1
    LARGEST_POOLED = 1 << 20  # for each thread. The pool saves faulting memory in, but keeps it for good.
    GUESSED_AMONG = 256  # vectors; a power of two

# One thread's state.
cdef struct Sifter:
    # It describes `count` vectors from `first`, which later tiles often share.
    Py_ssize_t first, count
    Py_ssize_t given_end  # The in-place route has left the squares of the vectors from `first` up to this one.
    float[MOST_LINES + ACL_MERGE_OVERREAD] terms  # A vector that the mask leaves out has NaN.
    int32_t[MOST_LINES] squares
    int64_t[MOST_LINES] wide_squares
    # These are for the piece of a tile that it is sifting.
    float[MOST_SIFTED + ACL_MERGE_OVERREAD] bars
    uint16_t[MOST_SIFTED] found
    Hit[MOST_SIFTED] hits


cdef inline Sifter* _sifter(const Best* best, int thread_id) noexcept nogil:
    """Each thread sets up its own, because the caller would take too long over those of a large team."""
    cdef Sifter* sifter = <Sifter*>(best.sifters + thread_id * round_up(sizeof(Sifter), APART))
    if not best.memory[thread_id]:
        sifter.first = sifter.count = sifter.given_end = 0
        best.memory[thread_id] = True
    return sifter


cdef double best_query_size(const Search* search) noexcept nogil:
    cdef double hits = shortlist_room(search.k, search.corpus.count)
    return sizeof(Shortlist) + sizeof(int64_t) + sizeof(Bar) + hits * sizeof(Hit)


cdef inline bint _is_pooled(const Best* best) noexcept nogil:
    return best.memory_size <= best.threads * <Py_ssize_t>LARGEST_POOLED


cdef Status _begin(Sink* sink, int threads) noexcept nogil:
    cdef Best* best = <Best*>sink
    cdef const Search* search = best.search
    cdef Py_ssize_t queries = search.queries.count
    cdef Py_ssize_t flags_size = round_up(threads, APART)
    cdef Py_ssize_t sifters_size = threads * round_up(sizeof(Sifter), APART)
    # If k is the whole corpus, no cut could rule anything out.
    cdef Py_ssize_t first_limit = search.k if search.k < search.corpus.count else best.room
    cdef Py_ssize_t query
    if queries * best_query_size(search) > 2.0 ** 60:
        return NO_MEMORY
    best.threads = threads
    best.memory_size = flags_size + sifters_size + queries * <Py_ssize_t>best_query_size(search)
    best.memory = pool_take(NULL, best.memory_size) if _is_pooled(best) else allocate(best.memory_size)
    if not best.memory:
        return NO_MEMORY
    memset(best.memory, False, threads)
    best.sifters = best.memory + flags_size
    best.shortlists = <Shortlist*>(best.sifters + sifters_size)
    cdef Hit* hits = <Hit*>(best.shortlists + queries)
    best.query_squares = <int64_t*>(hits + queries * best.room)
    best.bars = <Bar*>(best.query_squares + queries)
    for query in range(queries):
        best.shortlists[query] = empty_shortlist(hits + query * best.room, first_limit)
        best.query_squares[query] = UNKNOWN if needs_norms(search.metric) else 0
        set_bar(best.bars + query, -INFINITY)
    return OK


cdef inline bint _describes(const Sifter* sifter, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    return sifter.first <= first and first + count <= sifter.first + sifter.count


cdef int32_t* _room_for_squares(void* best, Py_ssize_t first, Py_ssize_t count, int thread_id) noexcept nogil:
    cdef Sifter* sifter = _sifter(<Best*>best, thread_id)
    if count > MOST_LINES or _describes(sifter, first, count):
        return NULL
    sifter.first = first
    sifter.count = 0
    sifter.given_end = first + count
    return sifter.squares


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


cdef void _load_norms(const Search* search, Sifter* sifter, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    cdef int64_t* wide_squares = sifter.wide_squares + sifter.count
    cdef int32_t* squares = sifter.squares + sifter.count
    cdef float* terms = sifter.terms + sifter.count
    cdef Py_ssize_t i
    if first + count > sifter.given_end:
        find_squares(&search.corpus, first, count, wide_squares)
        for i in range(count):
            squares[i] = <int32_t>wide_squares[i]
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


cdef bint _describe(const Search* search, Sifter* sifter, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """Describe these vectors too, or only these if they do not follow on. Returns whether their scales are finite."""
    if first != sifter.first + sifter.count or sifter.count + count > MOST_LINES:
        sifter.first = first
        sifter.count = sifter.given_end = 0
    cdef float* terms = sifter.terms + sifter.count
    cdef View mask = search.mask
    cdef Py_ssize_t i
    if needs_norms(search.metric):
        _load_norms(search, sifter, first, count)
    elif search.metric == DOT:
        for i in range(count):
            terms[i] = 1
    elif not _load_scales(search, first, count, terms):
        return False
    if mask.data and mask.col_stride == 1:  # A constant stride lets the loop be vectorised.
        _mask_out(mask.data + first, 1, count, <int32_t*>terms)
    elif mask.data:
        _mask_out(mask.data + first * mask.col_stride, mask.col_stride, count, <int32_t*>terms)
    sifter.count += count
    return True


cdef inline int64_t _query_square(const Best* best, Py_ssize_t query) noexcept nogil:
    cdef int64_t square = peek(best.query_squares + query)
    if square == UNKNOWN:
        find_squares(&best.search.queries, query, 1, &square)
        publish(best.query_squares + query, square)
    return square


cdef inline Hit _hit_of(const Best* best, const Sifter* sifter, Py_ssize_t query, Py_ssize_t index,
                        int64_t dot) noexcept nogil:
    cdef const Search* search = best.search
    cdef Py_ssize_t at = index - sifter.first
    if search.metric == DOT:
        return Hit(dot, index)
    if search.metric == SCALED_DOT:
        return Hit(key_of_float(<float>dot * sifter.terms[at]), index)
    cdef int64_t square = sifter.wide_squares[at] if are_wide(&search.corpus) else sifter.squares[at]
    return Hit(key_of_norms(search.metric, dot, _query_square(best, query), square), index)


cdef inline void _add(const Best* best, Py_ssize_t query, const Hit* hits, Py_ssize_t count) noexcept nogil:
    cdef Shortlist* shortlist = best.shortlists + query
    cdef bint has_new_cut = False
    cdef Py_ssize_t k = best.search.k
    cdef Py_ssize_t room = best.room
    cdef Py_ssize_t i
    lock(shortlist, best.threads)
    for i in range(count):
        has_new_cut |= add_hit(shortlist, hits[i], k, room)
    if has_new_cut:
        set_bar(best.bars + query, bar_of(best.search.metric, shortlist.cut.key, _query_square(best, query)))
    unlock(shortlist)


cdef inline void _offer(const Best* best, const Sifter* sifter, Py_ssize_t query, Py_ssize_t index,
                        int64_t dot) noexcept nogil:
    cdef Hit hit = _hit_of(best, sifter, query, index, dot)
    if is_worse(read_cut(best.shortlists + query), hit):
        _add(best, query, &hit, 1)


cdef void _offer_all(const Best* best, Sifter* sifter, const Tile* tile, bint rows_are_vectors) noexcept nogil:
    """Sums beyond int32 take so long to make that sifting them would save nothing."""
    cdef const int64_t* dots
    cdef Py_ssize_t row, col, index
    for row in range(tile.first_row, tile.first_row + tile.rows):
        dots = <const int64_t*>(tile.data + (row - tile.first_row) * tile.stride)
        for col in range(tile.first_col, tile.first_col + tile.cols):
            index = row if rows_are_vectors else col
            if not isnan(sifter.terms[index - sifter.first]):
                _offer(best, sifter, col if rows_are_vectors else row, index, dots[col - tile.first_col])


cdef inline Py_ssize_t _guess_best(const int32_t* dots, const float* terms, Py_ssize_t count,
                                   acl_test test) noexcept nogil:
    """Where the best dot product seems to be. Each merit becomes an integer with its place in its lowest bits, so that
    a plain maximum finds both, and the loop is vectorised."""
    cdef int32_t best = INT32_MIN
    cdef int32_t bits
    cdef float merit
    cdef int place
    for place in range(<int>min(count, <Py_ssize_t>GUESSED_AMONG)):
        merit = <float>dots[place]
        if test == ACL_TEST_SQUARED:
            merit = merit * fabsf(merit) / terms[place]
        else:
            merit = merit + terms[place] if test == ACL_TEST_PLUS else merit * terms[place]
        memcpy(&bits, &merit, 4)
        best = max(best, bits_in_order(bits) & -GUESSED_AMONG | place)
    return best & (GUESSED_AMONG - 1)


cdef void _offer_guesses(const Best* best, Sifter* sifter, const Tile* tile) noexcept nogil:
    """For k = 1, where the rows are queries. A query without a bar would let its whole row through the sieve, so it is
    first offered the likeliest vector. When that comes again, it does not beat the cut that it set."""
    cdef const float* terms = &sifter.terms[tile.first_col - sifter.first]
    cdef const int32_t* dots
    cdef Py_ssize_t row, col
    for row in range(tile.rows):
        if sifter.bars[row] > -INFINITY:
            continue
        dots = <const int32_t*>(tile.data + row * tile.stride)
        if best.search.metric == COSINE:  # A constant test lets the loop be vectorised.
            col = _guess_best(dots, terms, tile.cols, ACL_TEST_SQUARED)
        elif best.search.metric == L2:
            col = _guess_best(dots, terms, tile.cols, ACL_TEST_PLUS)
        else:
            col = _guess_best(dots, terms, tile.cols, ACL_TEST_TIMES)
        if not isnan(terms[col]):
            _offer(best, sifter, tile.first_row + row, tile.first_col + col, dots[col])
            copy_bars(best.bars + tile.first_row + row, 1, sifter.bars + row)


cdef inline void _offer_to_queries(const Best* best, Sifter* sifter, Py_ssize_t index, Py_ssize_t first_query,
                                   const int32_t* dots, Py_ssize_t found) noexcept nogil:
    """Offer one vector to the queries that the sieve found."""
    cdef Py_ssize_t i, col
    for i in range(found):
        col = sifter.found[i]
        _offer(best, sifter, first_query + col, index, dots[col])
        copy_bars(best.bars + first_query + col, 1, sifter.bars + col)


cdef inline void _offer_vectors(const Best* best, Sifter* sifter, Py_ssize_t query, Py_ssize_t first_vector,
                                const int32_t* dots, Py_ssize_t found) noexcept nogil:
    """Offer the vectors that the sieve found to one query, whose lock is taken only once."""
    cdef Hit cut = read_cut(best.shortlists + query)
    cdef Py_ssize_t count = 0
    cdef Py_ssize_t i
    cdef Hit hit
    for i in range(found):
        hit = _hit_of(best, sifter, query, first_vector + sifter.found[i], dots[sifter.found[i]])
        sifter.hits[count] = hit
        count += is_worse(cut, hit)
    if count:
        _add(best, query, sifter.hits, count)


cdef void _offer_sifted(const Best* best, Sifter* sifter, const Tile* tile, bint rows_are_vectors) noexcept nogil:
    """A tile of at most MOST_SIFTED each way."""
    cdef Py_ssize_t first_vector = tile.first_row if rows_are_vectors else tile.first_col
    if rows_are_vectors:
        copy_bars(best.bars + tile.first_col, tile.cols, sifter.bars)
    else:
        copy_bars(best.bars + tile.first_row, tile.rows, sifter.bars)
        if best.search.k == 1:
            _offer_guesses(best, sifter, tile)
    cdef acl_sieve sieve = acl_sieve(
        test=test_of(best.search.metric), terms_by_row=rows_are_vectors, sums=tile.data, stride=tile.stride, row=0,
        rows=tile.rows, cols=tile.cols, terms=&sifter.terms[first_vector - sifter.first], bars=&sifter.bars[0],
    )
    cdef Py_ssize_t found = machine().isa.loops.sift(&sieve, sifter.found)
    cdef const int32_t* dots
    while found:
        dots = <const int32_t*>(tile.data + sieve.row * tile.stride)
        if rows_are_vectors:
            _offer_to_queries(best, sifter, tile.first_row + sieve.row, tile.first_col, dots, found)
        else:
            _offer_vectors(best, sifter, tile.first_row + sieve.row, tile.first_col, dots, found)
        sieve.row += 1
        found = machine().isa.loops.sift(&sieve, sifter.found)


cdef bint _take_piece(const Best* best, Sifter* sifter, const Tile* tile, bint rows_are_vectors) noexcept nogil:
    """A tile of at most MOST_SIFTED each way. Returns whether its vectors' scales are finite."""
    cdef Py_ssize_t first = tile.first_row if rows_are_vectors else tile.first_col
    cdef Py_ssize_t count = tile.rows if rows_are_vectors else tile.cols
    if not _describes(sifter, first, count) and not _describe(best.search, sifter, first, count):
        return False
    if are_wide(&best.search.corpus):
        _offer_all(best, sifter, tile, rows_are_vectors)
    else:
        _offer_sifted(best, sifter, tile, rows_are_vectors)
    return True


cdef Status _take(Sink* sink, const Tile* given, int thread_id) noexcept nogil:
    cdef const Best* best = <Best*>sink
    cdef Sifter* sifter = _sifter(best, thread_id)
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
                         tile.first_row + row, min(tile.rows - row, <Py_ssize_t>MOST_SIFTED),
                         tile.first_col + col, min(tile.cols - col, <Py_ssize_t>MOST_SIFTED))
            if not _take_piece(best, sifter, &piece, rows_are_vectors):
                return NOT_FINITE
            col += MOST_SIFTED
        row += MOST_SIFTED
    return OK


cdef void best_init(Best* best, const Search* search, bint corpus_is_a, int threads) noexcept nogil:
    cdef double new_query = sharing_nanoseconds(search.k, threads)
    # Each thread that sees a vector finds its norm.
    cdef double new_vector = search.corpus.depth * machine().rates.in_place_byte if needs_norms(search.metric) else 0
    best.sink = Sink(begin=_begin, take=_take, new_row_nanoseconds=new_vector if corpus_is_a else new_query,
                     new_col_nanoseconds=new_query if corpus_is_a else new_vector)
    best.squares_wanted = SquaresWanted(NULL, best)
    if corpus_is_a and needs_norms(search.metric):
        best.squares_wanted.room = _room_for_squares
    best.search = search
    best.corpus_is_a = corpus_is_a
    best.room = shortlist_room(search.k, search.corpus.count)
    best.memory = NULL


cdef void best_free(Best* best) noexcept nogil:
    if best.memory and _is_pooled(best):
        pool_return(NULL, best.memory)
    else:
        deallocate(best.memory)
