"""Shares a call of attention among threads, in the coarsest parts that keep them all busy.

| route    | a part is                                      | for                                          |
| -------- | ---------------------------------------------- | -------------------------------------------- |
| BY_HEADS | a head of keys: its pages, then its tiles      | many heads; its pages stay in a core's cache |
| BY_TILES | a page to fill, and after all of those, a tile | few heads and many queries                   |
| BY_PAGES | the same, but some pages of a tile at a time   | few queries, as when text is generated       |

Each window's dimensions are the parts of a head, the heads of keys, and the sequences.
"""

from acl_py._engine.attention._call cimport MOST_BYTES, PageLayout, Sequence, all_keys, past_keys
from acl_py._engine.attention._pages cimport Head, cache_reserve, cache_truncate, fill_page, page_layout, pages_for
from acl_py._engine.attention._tile cimport (
    Tile,
    rows_multiplied,
    tile_add_page,
    tile_attend_page,
    tile_clear_mixture,
    tile_finish,
    tile_locate,
    tile_look_ahead,
    tile_round_queries,
    tile_rows,
)
from acl_py._engine.attention._worker cimport PageResult, Worker, lay_out_worker, result_bytes
from acl_py._ukernels._contract cimport acl_unit_state, enter_method, leave_method
from acl_py._ukernels._transformer cimport ACL_PAGE_KEYS
from acl_py.runtime._crew cimport Crew, crew_dismiss, crew_fail, crew_hire, crew_stopped, threads_worth
from acl_py.runtime._integers cimport ceil_div, round_up, share_start
from acl_py.runtime._memory cimport pool_return, pool_take
from acl_py.runtime._scheduler cimport Split, schedule_each, schedule_split
from acl_py.runtime._status cimport NO_MEMORY, NOT_FINITE, OK
from acl_py.runtime._window cimport Extent, Span


cdef enum Route:
    BY_HEADS, BY_TILES, BY_PAGES

cdef enum:
    PARTS_PER_THREAD = 3      # With fewer, threads wait long for the last one.
    PARTS_BETWEEN_POLLS = 16  # Ctrl-C is looked for after this many pages, or tiles.
    FEW_PAGES = 4             # With no more, the next head's floats fit L2, and fetching them is much of the work.
    POLLS_MICROSECONDS = 200  # A shorter call does not look for it at all.

# Rough costs on one core, in nanoseconds. They only decide how many threads a call is worth, and its route.
cdef double ROUND_FLOAT = 0.4, READ_CACHED_BYTE = 0.08, MULTIPLY_ADD = 0.012, WEIGH_SCORE = 0.3

cdef struct Run:
    const Attention* call
    PageLayout layout
    Crew crew
    Route route
    Py_ssize_t tiles, pages, new_pages  # the most that any head has
    Py_ssize_t shares                   # into which BY_PAGES cuts a tile's pages
    Py_ssize_t worker_bytes, head_bytes, result_bytes
    char* workers
    char* heads    # pages for sequences that have no cache: of a head for each thread if BY_HEADS, or else of all
    char* results  # for BY_PAGES: of each page of each tile
    # Does one part of a head. Returns False if the call has stopped.
    bint (*step)(Run* run, const Place* place, Py_ssize_t part) noexcept nogil

# Who works on what.
cdef struct Place:
    int thread_id
    Worker worker
    Head head
    Py_ssize_t head_number  # among those of all the sequences


cdef double _filling_nanoseconds(const Attention* call, const Sequence* sequence) noexcept nogil:
    """For one head of keys."""
    return ROUND_FLOAT * sequence.new_keys * (call.key_size + call.value_size)


cdef double _head_nanoseconds(const Attention* call, const Sequence* sequence) noexcept nogil:
    cdef double size = call.key_size + call.value_size, rows = <double>sequence.queries * (call.heads // call.kv_heads)
    cdef double seen = all_keys(sequence)
    if call.is_causal:
        seen -= 0.5 * min(sequence.queries, all_keys(sequence))
    return (_filling_nanoseconds(call, sequence) + READ_CACHED_BYTE * past_keys(sequence) * size
            + rows * (ROUND_FLOAT * size + seen * (MULTIPLY_ADD * size + WEIGH_SCORE)))


cdef double attention_microseconds(const Attention* call) noexcept nogil:
    cdef double nanoseconds = 0
    cdef Py_ssize_t i
    for i in range(call.sequence_count):
        nanoseconds += _head_nanoseconds(call, call.sequences + i)
    return 1e-3 * nanoseconds * call.kv_heads


cdef inline bint _is_stopped_after(Run* run, const Place* place, Py_ssize_t part) noexcept nogil:
    """Asking reads the clock, which takes too long to do after each small part."""
    return (part + 1) % PARTS_BETWEEN_POLLS == 0 and crew_stopped(&run.crew, place.thread_id)


cdef inline bint _check_finite(Run* run, bint is_finite) noexcept nogil:
    if not is_finite:
        crew_fail(&run.crew, NOT_FINITE)
    return is_finite


cdef inline PageResult* _kept_result(Run* run, const Place* place, Py_ssize_t tile, Py_ssize_t page) noexcept nogil:
    return <PageResult*>(run.results + ((place.head_number * run.tiles + tile) * run.pages + page) * run.result_bytes)


cdef bint _attend_pages(
    Run* run, const Place* place, Tile* tile, Py_ssize_t index, Py_ssize_t start, Py_ssize_t end
) noexcept nogil:
    """Add these pages to the tile's mixture, or if BY_PAGES, keep their results. Returns False if the call stopped."""
    cdef acl_unit_state unit
    cdef Py_ssize_t page
    if not _check_finite(run, tile_round_queries(tile)):
        return False
    while start < end:
        enter_method(run.layout.method, &unit)
        for page in range(start, min(start + PARTS_BETWEEN_POLLS, end)):
            if run.route == BY_PAGES:
                tile_attend_page(tile, page, _kept_result(run, place, index, page))
            else:
                tile_attend_page(tile, page, place.worker.result)
                tile_add_page(tile, place.worker.result)
        leave_method(run.layout.method, &unit)
        start += PARTS_BETWEEN_POLLS
        if start < end and crew_stopped(&run.crew, place.thread_id):
            return False
    return True


cdef bint _fill_new_page(Run* run, const Place* place, Py_ssize_t part) noexcept nogil:
    cdef Py_ssize_t page = past_keys(place.head.sequence) // ACL_PAGE_KEYS + part
    return _check_finite(run, fill_page(&place.worker, &place.head, page))


cdef bint _attend_tile(Run* run, const Place* place, Py_ssize_t index) noexcept nogil:
    cdef Tile tile
    if not tile_locate(&tile, &place.worker, &place.head, index):
        return True
    if run.route == BY_HEADS and run.pages <= FEW_PAGES:
        tile_look_ahead(&tile, index)
    tile_clear_mixture(&tile)
    return _attend_pages(run, place, &tile, index, 0, pages_for(tile.keys)) and _check_finite(run, tile_finish(&tile))


cdef bint _attend_share(Run* run, const Place* place, Py_ssize_t part) noexcept nogil:
    cdef Py_ssize_t index = part // run.shares, share = part % run.shares
    cdef Tile tile
    if not tile_locate(&tile, &place.worker, &place.head, index):
        return True
    cdef Py_ssize_t start = share_start(pages_for(tile.keys), share, run.shares)
    cdef Py_ssize_t end = share_start(pages_for(tile.keys), share + 1, run.shares)
    return _attend_pages(run, place, &tile, index, start, end)


cdef bint _join_shares(Run* run, const Place* place, Py_ssize_t index) noexcept nogil:
    cdef Py_ssize_t page
    cdef Tile tile
    if not tile_locate(&tile, &place.worker, &place.head, index):
        return True
    tile_clear_mixture(&tile)
    for page in range(pages_for(tile.keys)):
        tile_add_page(&tile, _kept_result(run, place, index, page))
    return _check_finite(run, tile_finish(&tile))


cdef bint _attend_head(Run* run, const Place* place, Py_ssize_t _) noexcept nogil:
    cdef Py_ssize_t part
    for part in range(_new_pages(place.head.sequence)):
        if not _fill_new_page(run, place, part) or _is_stopped_after(run, place, part):
            return False
    for part in range(_tiles(run, place.head.sequence)):
        if not _attend_tile(run, place, part) or _is_stopped_after(run, place, part):
            return False
    return True


cdef void _run_part(void* argument, const Extent* window, int thread_id, int team_size) noexcept nogil:
    cdef Run* run = <Run*>argument
    cdef Py_ssize_t sequence, head, part
    cdef Place place
    place.thread_id = thread_id
    lay_out_worker(&place.worker, run.call, &run.layout, run.workers + thread_id * run.worker_bytes)
    for sequence in range(window.spans[2].start, window.spans[2].end):
        for head in range(window.spans[1].start, window.spans[1].end):
            place.head_number = sequence * run.call.kv_heads + head
            place.head.sequence = run.call.sequences + sequence
            place.head.index = head
            place.head.pages = run.heads + (thread_id if run.route == BY_HEADS else place.head_number) * run.head_bytes
            for part in range(window.spans[0].start, window.spans[0].end):
                if not run.step(run, &place, part):
                    return


cdef void _schedule(
    Run* run, bint (*step)(Run*, const Place*, Py_ssize_t) noexcept nogil, Py_ssize_t parts, bint is_shared
) noexcept nogil:
    """Run `step` on that many parts of each head. Unless `is_shared`, it is too short to repay waking any thread."""
    cdef Extent window
    cdef Split whole
    if crew_stopped(&run.crew, 0):
        return
    run.step = step
    window.ndim = 3
    window.spans[0] = Span(0, parts, 1)
    window.spans[1] = Span(0, run.call.kv_heads, 1)
    window.spans[2] = Span(0, run.call.sequence_count, 1)
    if is_shared:
        schedule_each(&run.crew, &window, _run_part, run)
    else:
        whole.is_static = False
        whole.parts[0] = whole.parts[1] = whole.parts[2] = 1
        schedule_split(&run.crew, &window, &whole, _run_part, run)


cdef void _run_route(Run* run) noexcept nogil:
    cdef const Attention* call = run.call
    cdef double filling = 0, joining
    cdef Py_ssize_t i
    if run.route == BY_HEADS:
        _schedule(run, _attend_head, 1, True)
        return
    for i in range(call.sequence_count):
        filling += _filling_nanoseconds(call, call.sequences + i) * call.kv_heads
    _schedule(run, _fill_new_page, run.new_pages, threads_worth(1e-3 * filling, run.crew.size) > 1)
    if run.route == BY_TILES:
        _schedule(run, _attend_tile, run.tiles, True)
        return
    _schedule(run, _attend_share, run.tiles * run.shares, True)
    joining = READ_CACHED_BYTE * call.sequence_count * call.kv_heads * run.tiles * run.pages * run.result_bytes
    _schedule(run, _join_shares, run.tiles, threads_worth(1e-3 * joining, run.crew.size) > 1)


cdef inline Py_ssize_t _new_pages(const Sequence* sequence) noexcept nogil:
    return pages_for(all_keys(sequence)) - past_keys(sequence) // ACL_PAGE_KEYS


cdef inline Py_ssize_t _rows(const Attention* call, const Sequence* sequence) noexcept nogil:
    return sequence.queries * (call.heads // call.kv_heads)


cdef inline Py_ssize_t _tiles(const Run* run, const Sequence* sequence) noexcept nogil:
    return ceil_div(_rows(run.call, sequence), tile_rows(run.layout.method))


cdef void _choose_route(Run* run, double microseconds) noexcept nogil:
    cdef const Attention* call = run.call
    cdef const Sequence* sequence
    cdef Py_ssize_t wanted_parts = PARTS_PER_THREAD * run.crew.size, rows = 0, i
    cdef double longest_head = 0
    run.pages = 0
    run.new_pages = 0
    for i in range(call.sequence_count):
        sequence = call.sequences + i
        run.pages = max(run.pages, pages_for(all_keys(sequence)))
        run.new_pages = max(run.new_pages, _new_pages(sequence))
        rows = max(rows, _rows(call, sequence))
        longest_head = max(longest_head, 1e-3 * _head_nanoseconds(call, sequence))
    run.tiles = ceil_div(rows, tile_rows(run.layout.method))
    rows = rows_multiplied(run.layout.method, min(rows, tile_rows(run.layout.method)))
    run.result_bytes = result_bytes(&run.layout, round_up(rows, run.layout.method.mr))
    run.shares = min(ceil_div(wanted_parts, max(call.sequence_count * call.kv_heads * run.tiles, 1)), run.pages)
    if run.crew.size == 1 or microseconds / longest_head > wanted_parts - 0.5:
        run.route = BY_HEADS
    else:
        run.route = BY_PAGES if run.shares > 1 else BY_TILES


cdef char* _take_scratch(Run* run, Pool* pool) noexcept nogil:
    cdef const Attention* call = run.call
    cdef double all_heads = <double>call.sequence_count * call.kv_heads
    cdef double head_bytes = 0 if call.sequences.cache else <double>run.pages * run.layout.bytes
    cdef Worker worker
    run.worker_bytes = lay_out_worker(&worker, call, &run.layout, NULL)
    cdef double heads_at = <double>run.crew.size * run.worker_bytes
    cdef double results_at = heads_at + head_bytes * (run.crew.size if run.route == BY_HEADS else all_heads)
    cdef double size = results_at
    if run.route == BY_PAGES:
        size += all_heads * run.tiles * run.pages * run.result_bytes
    run.workers = pool_take(pool, <Py_ssize_t>size) if size < MOST_BYTES else NULL
    if run.workers:
        run.head_bytes = <Py_ssize_t>head_bytes
        run.heads = run.workers + <Py_ssize_t>heads_at
        run.results = run.workers + <Py_ssize_t>results_at
    return run.workers


cdef Status _attend(const Attention* call, int threads, bint polls_signals, Pool* pool) noexcept nogil:
    cdef double microseconds = attention_microseconds(call)
    cdef Run run
    run.call = call
    run.layout = call.sequences.cache.layout if call.sequences.cache else page_layout(call.key_size, call.value_size)
    crew_hire(&run.crew, threads_worth(microseconds, threads), polls_signals and microseconds > POLLS_MICROSECONDS)
    _choose_route(&run, microseconds)
    if _take_scratch(&run, pool):
        _run_route(&run)
        pool_return(pool, run.workers)
    else:
        crew_fail(&run.crew, NO_MEMORY)
    return crew_dismiss(&run.crew)


cdef Status run_attention(const Attention* call, int threads, bint polls_signals, Pool* pool) noexcept nogil:
    """Either no sequence has a cache, or all have caches of the call's shape and of one layout.
    These grow only if the call succeeds."""
    cdef const Sequence* sequence
    cdef Status status = OK
    cdef Py_ssize_t i
    if call.sequence_count == 0:
        return OK
    for i in range(call.sequence_count):
        sequence = call.sequences + i
        if sequence.cache and not cache_reserve(sequence.cache, all_keys(sequence)):
            status = NO_MEMORY
    if status == OK:
        status = _attend(call, threads, polls_signals, pool)
    for i in range(call.sequence_count):
        sequence = call.sequences + i
        if sequence.cache and sequence.batch_index == 0:
            cache_truncate(sequence.cache, all_keys(sequence) if status == OK else past_keys(sequence))
    return status
