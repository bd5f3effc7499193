"""The Sink of a search of floats.

Each sum of the first pass gives a highest and a lowest score. A candidate survives until k others are sure to beat it.
It waits to be scored exactly until the pass is over or the room runs out, since by then most have been ruled out.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MIN, INT64_MAX, int32_t, uint16_t
from libc.stdlib cimport free, realloc
from libc.string cimport memset

from acl_py._engine._product cimport Tile
from acl_py._engine.search._bound cimport (
    ERROR,
    bar_for,
    exact_key,
    factor_count,
    highest_key,
    load_query,
    lowest_key,
    spare_size,
)
from acl_py._engine.search._heap cimport Hit, heap_offer, is_worse
from acl_py._ukernels._index_loops cimport ACL_SCREENED, acl_factors, acl_screen, acl_screen_line
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._crew cimport crew_fail, crew_stopped
from acl_py.runtime._integers cimport round_up
from acl_py.runtime._memory cimport allocate, deallocate
from acl_py.runtime._status cimport ABORTED, NO_MEMORY, OK, Status


cdef enum:
    LONGEST_LINE = 1024      # of sums that are screened at a time
    # Text embeddings leave about 2 k + 30 survivors, which must fit with room to spare.
    ROOM_PER_HIT = 4
    LEAST_ROOM = 128
    STEPS_PER_HIT = 14       # A query's first candidates cost a thread about this many steps of a heap for each hit.
    VALUES_PER_POLL = 1 << 20
    # What a pair costs, as a multiple of its 8-bit product.
    FLOAT_PASS_COST = 3
    EXACT_SCORE_COST = 30
    PATIENCE = 512           # It never gives up before it has scored one in this many of all pairs.

cdef struct Candidate:
    int32_t highest, lowest  # keys
    int64_t index

# What one thread knows of one query.
cdef struct Shortlist:
    Hit cut                  # Whatever is worse than this is ruled out.
    Heap floors              # the k best of the lowest scores
    Heap scored              # Without a k, it is a plain list.
    Py_ssize_t scored_room
    Candidate* waiting
    Py_ssize_t waiting_count

# One thread's state.
cdef struct Keeper:
    Shortlist* shortlists
    float* bars
    char* spare
    Py_ssize_t room          # for each query's waiting candidates
    double pairs_seen, pairs_scored
    float[LONGEST_LINE] estimates
    uint16_t[LONGEST_LINE] found

# Scoring candidates for one query.
cdef struct Scoring:
    const Survivors* survivors
    Py_ssize_t query
    Shortlist* into
    char* spare
    Crew* crew               # It is NULL during the product, which looks for Ctrl-C by itself.
    int thread_id
    Py_ssize_t count, next_poll


cdef inline Py_ssize_t _room_for(Py_ssize_t k, Py_ssize_t vectors) noexcept nogil:
    return min(ROOM_PER_HIT * k + LEAST_ROOM, vectors)


cdef Py_ssize_t survivors_query_size(Py_ssize_t k, Py_ssize_t vectors) noexcept nogil:
    return sizeof(Shortlist) + sizeof(float) + 2 * k * sizeof(Hit) + _room_for(k, vectors) * sizeof(Candidate)


cdef void _set_up(Keeper* keeper, const Survivors* survivors) noexcept nogil:
    """Its arrays follow it in memory."""
    cdef Py_ssize_t queries = survivors.queries.rows
    cdef Py_ssize_t k = survivors.k
    cdef Py_ssize_t query
    cdef Shortlist* shortlist
    keeper.room = _room_for(k, survivors.corpus.vectors.rows)
    keeper.pairs_seen = keeper.pairs_scored = 0
    keeper.spare = <char*>keeper + round_up(sizeof(Keeper), 64)
    keeper.shortlists = <Shortlist*>(keeper.spare + spare_size(&survivors.corpus.frame))
    cdef Hit* hits = <Hit*>(keeper.shortlists + queries)
    cdef Candidate* candidates = <Candidate*>(hits + 2 * k * queries)
    keeper.bars = <float*>(candidates + keeper.room * queries)
    for query in range(queries):
        shortlist = keeper.shortlists + query
        shortlist.cut = Hit(survivors.least_key, INT64_MAX)
        shortlist.floors = Heap(hits + query * k, 0)
        shortlist.scored = Heap(NULL, 0)
        if k:
            shortlist.scored.hits = hits + (queries + query) * k
        shortlist.scored_room = k
        shortlist.waiting = candidates + query * keeper.room
        shortlist.waiting_count = 0
        keeper.bars[query] = bar_for(survivors.summaries + query, survivors.least_key)
    for query in range(queries, queries + ACL_SCREENED):
        keeper.bars[query] = INFINITY


cdef inline Keeper* _keeper(const Survivors* survivors, int thread_id) noexcept nogil:
    """Each thread sets up its own, because the caller would take too long over those of a large team."""
    cdef Keeper* keeper = <Keeper*>(survivors.keepers + thread_id * survivors.keeper_size)
    if not survivors.memory[thread_id]:
        _set_up(keeper, survivors)
        survivors.memory[thread_id] = True
    return keeper


cdef inline Shortlist* _shortlist(const Survivors* survivors, int thread_id, Py_ssize_t query) noexcept nogil:
    """Returns NULL for a thread that saw no tile, but never for thread 0."""
    return _keeper(survivors, thread_id).shortlists + query if survivors.memory[thread_id] else NULL


cdef Status _begin(Sink* sink, int threads) noexcept nogil:
    cdef Survivors* survivors = <Survivors*>sink
    cdef Py_ssize_t flags_size = round_up(threads, 128)
    cdef Py_ssize_t size = round_up(sizeof(Keeper), 64) + spare_size(&survivors.corpus.frame)
    size += survivors.queries.rows * survivors_query_size(survivors.k, survivors.corpus.vectors.rows)
    survivors.keeper_size = round_up(size + sizeof(float) * ACL_SCREENED, 128)
    survivors.memory = allocate(flags_size + threads * survivors.keeper_size)
    if not survivors.memory:
        return NO_MEMORY
    survivors.threads = threads
    survivors.keepers = survivors.memory + flags_size
    memset(survivors.memory, False, threads)
    _keeper(survivors, 0)
    return OK


cdef inline bint _offer(Shortlist* shortlist, Heap* heap, Py_ssize_t k, Hit hit) noexcept nogil:
    """To either of its heaps, whose worst is a cut once it is full. Returns whether the cut rose."""
    if not heap_offer(heap, k, hit) or heap.count < k or not is_worse(shortlist.cut, heap.hits[0]):
        return False
    shortlist.cut = heap.hits[0]
    return True


cdef inline bint _keep(Shortlist* shortlist, Py_ssize_t k, Hit hit) noexcept nogil:
    """Take a hit with its exact score. Returns whether there was memory for it."""
    cdef Heap* scored = &shortlist.scored
    cdef Hit* hits
    if is_worse(hit, shortlist.cut):
        return True
    if k:
        _offer(shortlist, scored, k, hit)
        return True
    if scored.count == shortlist.scored_room:
        hits = <Hit*>realloc(scored.hits, (2 * scored.count + 4) * sizeof(Hit))
        if not hits:
            return False
        scored.hits = hits
        shortlist.scored_room = 2 * scored.count + 4
    scored.hits[scored.count] = hit
    scored.count += 1
    return True


cdef inline bint _survives(const Candidate* candidate, Hit cut) noexcept nogil:
    return not is_worse(Hit(candidate.highest, candidate.index), cut)


cdef Status _score_waiting(Scoring* scoring, Shortlist* shortlist, int64_t least) noexcept nogil:
    """Score the survivors whose lowest key is at least `least`. The other survivors go on waiting."""
    cdef const Survivors* survivors = scoring.survivors
    cdef const Corpus* corpus = survivors.corpus
    cdef Py_ssize_t waiting = shortlist.waiting_count
    cdef Py_ssize_t i
    cdef Candidate candidate
    cdef Hit hit
    shortlist.waiting_count = 0
    for i in range(waiting):
        candidate = shortlist.waiting[i]
        if candidate.lowest < least or not _survives(&candidate, scoring.into.cut):
            shortlist.waiting[shortlist.waiting_count] = candidate
            shortlist.waiting_count += _survives(&candidate, scoring.into.cut)
            continue
        if not scoring.count:
            load_query(&corpus.frame, &survivors.queries, scoring.query, scoring.spare)
        hit.index = candidate.index
        hit.key = exact_key(corpus, hit.index, survivors.summaries + scoring.query, scoring.spare)
        if not _keep(scoring.into, survivors.k, hit):
            return NO_MEMORY
        scoring.count += 1
        if scoring.crew and scoring.count > scoring.next_poll:
            scoring.next_poll += VALUES_PER_POLL // (corpus.frame.depth + 64)
            if crew_stopped(scoring.crew, scoring.thread_id):
                return ABORTED
    return OK


cdef bint _floats_would_be_quicker(const Survivors* survivors, const Keeper* keeper) noexcept nogil:
    """Whether starting again in floats would beat going on at this rate."""
    cdef double pairs = <double>survivors.queries.rows * survivors.corpus.vectors.rows / survivors.threads
    cdef double cost = 1 + EXACT_SCORE_COST * keeper.pairs_scored / keeper.pairs_seen
    return keeper.pairs_scored * PATIENCE > pairs and (pairs - keeper.pairs_seen) * cost > pairs * FLOAT_PASS_COST


cdef Status _make_room(const Survivors* survivors, Keeper* keeper, Py_ssize_t query) noexcept nogil:
    """Drop what has been ruled out since it came, and if that frees too little, score the rest."""
    cdef Shortlist* shortlist = keeper.shortlists + query
    cdef Scoring scoring = Scoring(survivors, query, shortlist, keeper.spare, NULL, 0, 0, 0)
    _score_waiting(&scoring, shortlist, INT64_MAX)
    if 4 * shortlist.waiting_count < 3 * keeper.room:
        return OK
    cdef Status status = _score_waiting(&scoring, shortlist, INT32_MIN)
    keeper.bars[query] = bar_for(survivors.summaries + query, shortlist.cut.key)
    keeper.pairs_scored += scoring.count
    if status == OK and survivors.may_give_up and _floats_would_be_quicker(survivors, keeper):
        return ABORTED
    return status


cdef inline Status _admit(const Survivors* survivors, Keeper* keeper, Py_ssize_t query, Py_ssize_t index,
                          float estimate) noexcept nogil:
    cdef const Query* summary = survivors.summaries + query
    cdef Shortlist* shortlist = keeper.shortlists + query
    cdef float error = survivors.factors[ERROR * survivors.factor_stride + query]
    cdef Candidate candidate = Candidate(highest_key(summary, estimate),
                                         lowest_key(survivors.corpus, index, summary, error, estimate), index)
    cdef Status status = OK
    if not _survives(&candidate, shortlist.cut):
        return OK
    if shortlist.waiting_count == keeper.room:
        status = _make_room(survivors, keeper, query)
    shortlist.waiting[shortlist.waiting_count] = candidate
    shortlist.waiting_count += 1
    if survivors.k and _offer(shortlist, &shortlist.floors, survivors.k, Hit(candidate.lowest, index)):
        keeper.bars[query] = bar_for(summary, shortlist.cut.key)
    return status


cdef inline bint _is_selected(const Survivors* survivors, Py_ssize_t index) noexcept nogil:
    return not survivors.mask.data or survivors.mask.data[index * survivors.mask.col_stride]


cdef Status _take_line(const Survivors* survivors, Keeper* keeper, const char* sums, Py_ssize_t count,
                       Py_ssize_t index, Py_ssize_t query, bint is_one_query) noexcept nogil:
    """The sums of one query with the vectors from `index` on, or of one vector with the queries from `query` on."""
    cdef const Corpus* corpus = survivors.corpus
    cdef acl_factors of_vectors = acl_factors(corpus.factors + index, corpus.factor_stride)
    cdef acl_factors of_queries = acl_factors(survivors.factors + query, survivors.factor_stride)
    cdef acl_screen screen = acl_screen(
        sums=sums, has_float_sums=survivors.has_float_sums, count=count, factors=factor_count(&corpus.frame),
        one=of_vectors, many=of_queries, bars=keeper.bars + query, has_one_bar=is_one_query,
    )
    if is_one_query:
        screen.one, screen.many = of_queries, of_vectors
    cdef Py_ssize_t found = acl_screen_line(&screen, keeper.found, keeper.estimates)
    cdef Py_ssize_t i, place
    cdef Status status = OK
    keeper.pairs_seen += count
    for i in range(found):
        place = keeper.found[i]
        if not is_one_query:
            status = _admit(survivors, keeper, query + place, index, keeper.estimates[place])
        elif _is_selected(survivors, index + place):
            status = _admit(survivors, keeper, query, index + place, keeper.estimates[place])
        if status != OK:
            break
    return status


cdef Status _take(Sink* sink, const Tile* tile, int thread_id) noexcept nogil:
    """The tile's rows are vectors, and its columns are queries."""
    cdef const Survivors* survivors = <Survivors*>sink
    cdef Keeper* keeper = _keeper(survivors, thread_id)
    cdef Status status = OK
    cdef Py_ssize_t row = 0
    cdef Py_ssize_t col, count
    if tile.cols == 1 and tile.stride == 4:  # A dense column is quicker to screen as a line.
        while status == OK and row < tile.rows:
            count = min(tile.rows - row, <Py_ssize_t>LONGEST_LINE)
            status = _take_line(survivors, keeper, tile.data + 4 * row, count, tile.first_row + row, tile.first_col,
                                True)
            row += count
        return status
    for row in range(tile.rows):
        if not _is_selected(survivors, tile.first_row + row):
            keeper.pairs_seen += tile.cols
            continue
        col = 0
        while status == OK and col < tile.cols:
            count = min(tile.cols - col, <Py_ssize_t>LONGEST_LINE)
            status = _take_line(survivors, keeper, tile.data + row * tile.stride + 4 * col, count, tile.first_row + row,
                                tile.first_col + col, False)
            col += count
    return status


cdef bint _gather(const Survivors* survivors, Py_ssize_t query, Shortlist* whole) noexcept nogil:
    """Add the other threads' floors and scored hits to those of thread 0. Returns whether there was memory."""
    cdef const Shortlist* part
    cdef Py_ssize_t i
    cdef int thread
    for thread in range(1, survivors.threads):
        part = _shortlist(survivors, thread, query)
        if not part:
            continue
        for i in range(part.floors.count):
            _offer(whole, &whole.floors, survivors.k, part.floors.hits[i])
        for i in range(part.scored.count):
            if not _keep(whole, survivors.k, part.scored.hits[i]):
                return False
    return True


cdef Status _score_all_waiting(Scoring* scoring, int64_t least) noexcept nogil:
    cdef Shortlist* part
    cdef Status status = OK
    cdef int thread
    for thread in range(scoring.survivors.threads):
        part = _shortlist(scoring.survivors, thread, scoring.query)
        if part and status == OK:
            status = _score_waiting(scoring, part, least)
    return status


cdef Heap* survivors_settle(const Survivors* survivors, Py_ssize_t query, char* spare, Crew* crew,
                            int thread_id) noexcept nogil:
    cdef Shortlist* whole = _shortlist(survivors, 0, query)
    cdef Scoring scoring = Scoring(survivors, query, whole, spare, crew, thread_id, 0, 0)
    cdef Status status = OK if _gather(survivors, query, whole) else NO_MEMORY
    # The likeliest go first, since their exact scores rule out many of the others.
    if status == OK and whole.floors.count:
        status = _score_all_waiting(&scoring, whole.floors.hits[0].key)
    if status == OK:
        status = _score_all_waiting(&scoring, INT32_MIN)
    if status != OK:
        crew_fail(crew, status)
        return NULL
    return &whole.scored


cdef void survivors_init(Survivors* survivors) noexcept nogil:
    survivors.sink = Sink(begin=_begin, take=_take, new_row_nanoseconds=0,
                          new_col_nanoseconds=STEPS_PER_HIT * machine().rates.keep_hit * survivors.k)
    survivors.threads = 0
    survivors.memory = NULL


cdef void survivors_free(Survivors* survivors) noexcept nogil:
    cdef Py_ssize_t query
    cdef int thread
    for thread in range(survivors.threads):
        if survivors.memory[thread] and not survivors.k:
            for query in range(survivors.queries.rows):
                free(_shortlist(survivors, thread, query).scored.hits)
    deallocate(survivors.memory)
