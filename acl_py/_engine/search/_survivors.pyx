"""The Sink of a search of floats.

Each sum of the first pass gives a highest and a lowest score. A candidate survives until k others are sure to beat it.
It waits to be scored exactly until the pass is over, since by then most have been ruled out. If too many survive for
that, the later ones are scored at once.
"""

from libc.stdint cimport INT64_MAX, int32_t, uint16_t, uint32_t
from libc.stdlib cimport free, realloc

from acl_py._engine._product cimport Tile
from acl_py._engine._run cimport APART
from acl_py._engine.search._bound cimport (
    ERROR,
    bar_for,
    exact_key,
    factor_count,
    float_pass_share,
    highest_key,
    lowest_key,
    prefetch_vector,
    spare_size,
)
from acl_py._engine.search._hits cimport is_worse, select_hits
from acl_py._engine.search._scores cimport float_of_key
from acl_py._engine.search._shortlist cimport (
    add_hit,
    copy_bars,
    empty_shortlist,
    keep_best,
    lock,
    peek,
    publish,
    raise_cut,
    read_cut,
    set_bar,
    sharing_nanoseconds,
    shortlist_room,
    unlock,
)
from acl_py._ukernels._contract cimport ACL_MERGE_OVERREAD
from acl_py._ukernels._index cimport acl_factors, acl_index_loops_of, acl_screen
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._crew cimport crew_stopped
from acl_py.runtime._integers cimport round_up
from acl_py.runtime._memory cimport allocate, deallocate
from acl_py.runtime._status cimport ABORTED, NO_MEMORY, OK, Status


cdef enum:
    LONGEST_LINE = 256  # of sums that are screened at a time
    # Text embeddings leave about 2 k + 30 survivors, which must fit with room to spare.
    ROOM_PER_HIT = 4
    SPARE_ROOM = 128
    VECTORS_PER_SPARE = 32  # A small corpus gets less, so that it shows in time if too many survive.
    LEAST_GROWTH = 4    # of a list, before it is full again
    VALUES_PER_POLL = 1 << 20
    # What a pair costs, as a multiple of its 8-bit product.
    FLOAT_PASS_COST = 3
    EXACT_SCORE_COST = 25
    PATIENCE = 512      # It never gives up before floats would have spared the scores of one in this many pairs.

# How a thread's share of the pass is going.
cdef struct Tally:
    double pairs
    double stranded  # They were waiting when a query's room ran out, so most will have to be scored.
    double scored
    double needless  # These were scored, but a pass in floats would have ruled them out.

# One thread's state. Its spare bytes follow it.
cdef struct Screener:
    Tally tally
    float[LONGEST_LINE + ACL_MERGE_OVERREAD] bars
    float[LONGEST_LINE + ACL_MERGE_OVERREAD] estimates
    uint16_t[LONGEST_LINE] found


# A waiting candidate is a Hit whose key has the lowest key in its high half, so that it is selected by that.

cdef inline int64_t _pair_of(int32_t lowest, int32_t highest) noexcept nogil:
    return lowest * (<int64_t>1 << 32) + <uint32_t>highest


cdef inline int32_t _lowest(Hit candidate) noexcept nogil:
    return <int32_t>(candidate.key >> 32)


cdef inline int32_t _highest(Hit candidate) noexcept nogil:
    return <int32_t>candidate.key


cdef inline bint _survives(Hit candidate, Hit cut) noexcept nogil:
    return is_worse(cut, Hit(_highest(candidate), candidate.index))


# Setting up.

cdef inline Py_ssize_t _waiting_room(Py_ssize_t k, Py_ssize_t vectors) noexcept nogil:
    """Without a k the cut never rises, so there is nothing to wait for."""
    cdef Py_ssize_t spare = min(vectors // VECTORS_PER_SPARE + 2 * LEAST_GROWTH, <Py_ssize_t>SPARE_ROOM)
    return min(ROOM_PER_HIT * k + spare, vectors + 1) if k else 0


cdef Py_ssize_t survivors_query_size(Py_ssize_t k, Py_ssize_t vectors) noexcept nogil:
    return sizeof(Candidates) + sizeof(Bar) + (shortlist_room(k, vectors) + _waiting_room(k, vectors)) * sizeof(Hit)


cdef inline Screener* _screener(const Survivors* survivors, int thread_id) noexcept nogil:
    return <Screener*>(survivors.memory + thread_id * survivors.screener_size)


cdef inline char* _spare_of(Screener* screener) noexcept nogil:
    return <char*>screener + round_up(sizeof(Screener), APART)


cdef inline void _update_bar(const Survivors* survivors, Py_ssize_t query) noexcept nogil:
    set_bar(survivors.bars + query, bar_for(survivors.summaries + query, survivors.candidates[query].scored.cut.key))


cdef inline Py_ssize_t _next_limit(const Survivors* survivors, Py_ssize_t count) noexcept nogil:
    return min(2 * count + LEAST_GROWTH, survivors.waiting_room)


cdef void _start_query(const Survivors* survivors, Py_ssize_t query, Hit* room) noexcept nogil:
    cdef Candidates* candidates = survivors.candidates + query
    candidates.scored = empty_shortlist(NULL, survivors.k)
    if survivors.k:
        candidates.scored.hits = room
    candidates.scored.cut = Hit(survivors.least_key, INT64_MAX)
    candidates.waiting = room + survivors.scored_room
    candidates.waiting_count = 0
    candidates.waiting_limit = _next_limit(survivors, survivors.k)
    _update_bar(survivors, query)


cdef Status _begin(Sink* sink, int threads) noexcept nogil:
    cdef Survivors* survivors = <Survivors*>sink
    cdef Py_ssize_t queries = survivors.queries
    cdef Py_ssize_t query_size = survivors_query_size(survivors.k, survivors.corpus.vectors.rows)
    cdef Py_ssize_t room = survivors.scored_room + survivors.waiting_room
    cdef Py_ssize_t query
    cdef int thread
    survivors.threads = threads
    survivors.screener_size = round_up(sizeof(Screener), APART) + spare_size(&survivors.corpus.frame)
    survivors.memory = allocate(threads * survivors.screener_size + queries * query_size)
    if not survivors.memory:
        return NO_MEMORY
    for thread in range(threads):
        _screener(survivors, thread).tally = Tally(0, 0, 0, 0)
    survivors.candidates = <Candidates*>_screener(survivors, threads)
    cdef Hit* hits = <Hit*>(survivors.candidates + queries)
    survivors.bars = <Bar*>(hits + queries * room)
    for query in range(queries):
        _start_query(survivors, query, hits + query * room)
    return OK


# Scoring exactly.

cdef bint _append(Shortlist* shortlist, Hit hit) noexcept nogil:
    """Returns whether there was memory for it."""
    cdef Py_ssize_t limit = 2 * shortlist.count + LEAST_GROWTH
    cdef Hit* hits
    if shortlist.count == shortlist.limit:
        hits = <Hit*>realloc(shortlist.hits, limit * sizeof(Hit))
        if not hits:
            return False
        shortlist.hits = hits
        shortlist.limit = limit
    shortlist.hits[shortlist.count] = hit
    shortlist.count += 1
    return True


cdef inline Hit _score(const Survivors* survivors, Py_ssize_t query, Py_ssize_t index, char* spare) noexcept nogil:
    return Hit(exact_key(survivors.corpus, index, survivors.summaries + query, spare), index)


cdef Status _score_at_once(const Survivors* survivors, Screener* screener, Py_ssize_t query,
                           Hit candidate) noexcept nogil:
    """During the pass, but without the lock."""
    cdef Shortlist* scored = &survivors.candidates[query].scored
    cdef Hit hit = _score(survivors, query, candidate.index, _spare_of(screener))
    cdef Hit cut = read_cut(scored)
    cdef bint is_kept = True
    cdef float doubt, shortfall
    screener.tally.scored += 1
    if not is_worse(cut, hit):
        doubt = float_of_key(_highest(candidate)) - float_of_key(_lowest(candidate))
        shortfall = float_of_key(cut.key) - float_of_key(hit.key)
        screener.tally.needless += shortfall > doubt * float_pass_share(&survivors.corpus.frame)
        return OK
    lock(scored, survivors.threads)
    if not survivors.k:
        is_kept = _append(scored, hit)
    elif add_hit(scored, hit, survivors.k, survivors.scored_room):
        _update_bar(survivors, query)
    unlock(scored)
    return OK if is_kept else NO_MEMORY


# Waiting.

cdef inline Py_ssize_t _drop_ruled_out(Hit* candidates, Py_ssize_t count, Hit cut) noexcept nogil:
    """Returns how many are left, in their old order."""
    cdef Py_ssize_t left = 0
    cdef Py_ssize_t i
    cdef Hit candidate
    for i in range(count):
        candidate = candidates[i]
        candidates[left] = candidate
        left += _survives(candidate, cut)
    return left


cdef void _prune(const Survivors* survivors, Py_ssize_t query) noexcept nogil:
    """Raise the cut to the k-th best of the lowest scores, and drop the candidates that cannot reach it. That leaves
    the likeliest at the front."""
    cdef Candidates* candidates = survivors.candidates + query
    cdef Py_ssize_t k = survivors.k
    if candidates.waiting_count >= k:
        select_hits(candidates.waiting, candidates.waiting_count, k)
        raise_cut(&candidates.scored, Hit(_lowest(candidates.waiting[k - 1]), INT64_MAX))
        _update_bar(survivors, query)
    candidates.waiting_count = _drop_ruled_out(candidates.waiting, candidates.waiting_count, candidates.scored.cut)


cdef void _make_room(const Survivors* survivors, Tally* tally, Py_ssize_t query) noexcept nogil:
    """If pruning frees too little, no more may wait."""
    cdef Candidates* candidates = survivors.candidates + query
    cdef bint was_out_of_room = candidates.waiting_count == survivors.waiting_room
    _prune(survivors, query)
    if was_out_of_room and 4 * candidates.waiting_count >= 3 * survivors.waiting_room:
        publish(&candidates.waiting_limit, 0)
        tally.stranded += candidates.waiting_count
    else:
        publish(&candidates.waiting_limit, _next_limit(survivors, max(candidates.waiting_count, survivors.k)))


cdef inline bint _waits(const Survivors* survivors, Tally* tally, Py_ssize_t query, Hit candidate) noexcept nogil:
    """Add it to those that wait, if any more may."""
    cdef Candidates* candidates = survivors.candidates + query
    if not peek(&candidates.waiting_limit):
        return False
    lock(&candidates.scored, survivors.threads)
    cdef bint may_wait = candidates.waiting_limit != 0  # Another thread may just have filled the room.
    if may_wait:
        candidates.waiting[candidates.waiting_count] = candidate
        candidates.waiting_count += 1
        if candidates.waiting_count == candidates.waiting_limit:
            _make_room(survivors, tally, query)
    unlock(&candidates.scored)
    return may_wait


cdef inline Status _admit(const Survivors* survivors, Screener* screener, Py_ssize_t query, Py_ssize_t index,
                          float estimate) noexcept nogil:
    cdef const Query* summary = survivors.summaries + query
    cdef float error = survivors.factors[ERROR * survivors.factor_stride + query]
    cdef int32_t lowest = lowest_key(survivors.corpus, index, summary, error, estimate)
    cdef Hit candidate = Hit(_pair_of(lowest, highest_key(summary, estimate)), index)
    if not _survives(candidate, read_cut(&survivors.candidates[query].scored)):
        return OK
    if _waits(survivors, &screener.tally, query, candidate):
        return OK
    return _score_at_once(survivors, screener, query, candidate)


# Screening tiles.

cdef inline bint _is_selected(const Survivors* survivors, Py_ssize_t index) noexcept nogil:
    return not survivors.mask.data or survivors.mask.data[index * survivors.mask.col_stride]


cdef Status _take_line(const Survivors* survivors, Screener* screener, const char* sums, Py_ssize_t count,
                       Py_ssize_t index, Py_ssize_t query, bint is_one_query) noexcept nogil:
    """The sums of one query with the vectors from `index` on, or of one vector with the queries from `query` on."""
    cdef const Corpus* corpus = survivors.corpus
    cdef acl_factors of_vectors = acl_factors(corpus.factors + index, corpus.factor_stride)
    cdef acl_factors of_queries = acl_factors(survivors.factors + query, survivors.factor_stride)
    cdef acl_screen screen = acl_screen(
        sums=sums, has_float_sums=survivors.has_float_sums, count=count, factors=factor_count(&corpus.frame),
        one=of_vectors, many=of_queries, bars=&screener.bars[0], has_one_bar=is_one_query,
    )
    if is_one_query:
        screen.one, screen.many = of_queries, of_vectors
    cdef Py_ssize_t found = acl_index_loops_of(machine().isa).screen(&screen, screener.found, screener.estimates)
    cdef Py_ssize_t i, place
    cdef Status status = OK
    for i in range(found):
        place = screener.found[i]
        if not is_one_query:
            status = _admit(survivors, screener, query + place, index, screener.estimates[place])
            copy_bars(survivors.bars + query + place, 1, screener.bars + place)
        elif _is_selected(survivors, index + place):
            status = _admit(survivors, screener, query, index + place, screener.estimates[place])
        if status != OK:
            break
    return status


cdef Status _take_dense_column(const Survivors* survivors, Screener* screener, const Tile* tile) noexcept nogil:
    cdef Status status = OK
    cdef Py_ssize_t row = 0
    while status == OK and row < tile.rows:
        copy_bars(survivors.bars + tile.first_col, 1, screener.bars)
        status = _take_line(survivors, screener, tile.data + 4 * row, min(tile.rows - row, <Py_ssize_t>LONGEST_LINE),
                            tile.first_row + row, tile.first_col, True)
        row += LONGEST_LINE
    return status


cdef Status _take_rows(const Survivors* survivors, Screener* screener, const Tile* tile) noexcept nogil:
    cdef Status status = OK
    cdef Py_ssize_t col = 0
    cdef Py_ssize_t row, count
    while status == OK and col < tile.cols:
        count = min(tile.cols - col, <Py_ssize_t>LONGEST_LINE)
        copy_bars(survivors.bars + tile.first_col + col, count, screener.bars)
        for row in range(tile.rows):
            if status == OK and _is_selected(survivors, tile.first_row + row):
                status = _take_line(survivors, screener, tile.data + row * tile.stride + 4 * col, count,
                                    tile.first_row + row, tile.first_col + col, False)
        col += count
    return status


cdef inline bint _floats_would_be_quicker(const Survivors* survivors, const Tally* tally) noexcept nogil:
    """Whether starting again in floats would beat going on at this rate."""
    cdef double pairs = <double>survivors.queries * survivors.corpus.vectors.rows / survivors.threads
    if tally.needless * PATIENCE <= pairs:
        return False
    cdef double needless = tally.needless * (1 + tally.stranded / tally.scored)
    cdef double pairs_left = pairs - tally.pairs
    cdef double scores_left = needless * pairs / tally.pairs - tally.needless
    return pairs_left + EXACT_SCORE_COST * scores_left > FLOAT_PASS_COST * pairs


cdef Status _take(Sink* sink, const Tile* tile, int thread_id) noexcept nogil:
    """The tile's rows are vectors, and its columns are queries."""
    cdef const Survivors* survivors = <Survivors*>sink
    cdef Screener* screener = _screener(survivors, thread_id)
    cdef Status status
    if tile.cols == 1 and tile.stride == 4:
        status = _take_dense_column(survivors, screener, tile)
    else:
        status = _take_rows(survivors, screener, tile)
    screener.tally.pairs += tile.rows * tile.cols
    if status == OK and survivors.may_give_up and _floats_would_be_quicker(survivors, &screener.tally):
        return ABORTED
    return status


# After the pass, when each query has a thread to itself.

cdef bint _score_waiting(const Survivors* survivors, Py_ssize_t query, const Hit* waiting, Py_ssize_t count,
                         char* spare, Crew* crew, int thread_id) noexcept nogil:
    """Returns whether the crew goes on."""
    cdef Shortlist* scored = &survivors.candidates[query].scored
    cdef Py_ssize_t values_unpolled = 0
    cdef Py_ssize_t i
    for i in range(count):
        if i + 1 < count:
            prefetch_vector(survivors.corpus, waiting[i + 1].index)
        add_hit(scored, _score(survivors, query, waiting[i].index, spare), survivors.k, survivors.scored_room)
        values_unpolled += survivors.corpus.frame.depth + 64
        if values_unpolled > VALUES_PER_POLL:
            values_unpolled = 0
            if crew_stopped(crew, thread_id):
                return False
    return True


cdef Shortlist* survivors_settle(const Survivors* survivors, Py_ssize_t query, char* spare, Crew* crew,
                                 int thread_id) noexcept nogil:
    """The likeliest go first, since their exact scores rule out many of the others."""
    cdef Candidates* candidates = survivors.candidates + query
    if not survivors.k:
        return &candidates.scored
    _prune(survivors, query)
    cdef Py_ssize_t likeliest = min(survivors.k, candidates.waiting_count)
    if not _score_waiting(survivors, query, candidates.waiting, likeliest, spare, crew, thread_id):
        return NULL
    cdef Hit* others = candidates.waiting + likeliest
    cdef Py_ssize_t count = _drop_ruled_out(others, candidates.waiting_count - likeliest, candidates.scored.cut)
    if not _score_waiting(survivors, query, others, count, spare, crew, thread_id):
        return NULL
    if candidates.scored.count > survivors.k:
        keep_best(&candidates.scored, survivors.k)
    return &candidates.scored


cdef void survivors_init(Survivors* survivors, int threads) noexcept nogil:
    cdef Py_ssize_t vectors = survivors.corpus.vectors.rows
    # About two candidates survive for each hit.
    survivors.sink = Sink(begin=_begin, take=_take, new_row_nanoseconds=0,
                          new_col_nanoseconds=sharing_nanoseconds(2 * survivors.k, threads))
    survivors.scored_room = shortlist_room(survivors.k, vectors)
    survivors.waiting_room = _waiting_room(survivors.k, vectors)
    survivors.memory = NULL


cdef void survivors_free(Survivors* survivors) noexcept nogil:
    cdef Py_ssize_t query
    if survivors.memory and not survivors.k:
        for query in range(survivors.queries):
            free(survivors.candidates[query].scored.hits)
    deallocate(survivors.memory)
