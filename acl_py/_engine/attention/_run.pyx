"""Runs a call of attention on the scheduler, by the route that `_plan` chose.

Each window's dimensions are the parts of a head, the heads of keys, and the sequences.
"""

from acl_py._engine.attention._call cimport Sequence, all_keys, past_keys
from acl_py._engine.attention._pages cimport Head, cache_reserve, cache_truncate, fill_page, pages_for
from acl_py._engine.attention._plan cimport (
    BY_HEADS,
    BY_PAGES,
    BY_TILES,
    Plan,
    attention_microseconds,
    new_pages_of,
    plan_attention,
    rows_of_head,
)
from acl_py._engine.attention._tile cimport (
    Tile,
    tile_add_page,
    tile_attend_page,
    tile_clear_mixture,
    tile_finish,
    tile_locate,
    tile_look_ahead,
    tile_round_queries,
    tile_rows,
)
from acl_py._engine.attention._worker cimport PageResult, Worker, lay_out_worker
from acl_py._ukernels._contract cimport acl_unit_state, enter_method, leave_method
from acl_py._ukernels._transformer cimport ACL_PAGE_KEYS
from acl_py.runtime._crew cimport Crew, crew_dismiss, crew_fail, crew_hire, crew_stopped, threads_worth
from acl_py.runtime._durations cimport POLLS_MICROSECONDS
from acl_py.runtime._integers cimport ceil_div, share_start
from acl_py.runtime._memory cimport pool_return, pool_take
from acl_py.runtime._scheduler cimport Split, schedule_each, schedule_split
from acl_py.runtime._status cimport NO_MEMORY, NOT_FINITE, OK
from acl_py.runtime._window cimport Extent, Span


cdef enum:
    PARTS_BETWEEN_POLLS = 16  # Ctrl-C is looked for after this many pages, or tiles.
    FEW_PAGES = 4             # With no more, the next head's floats fit L2, and fetching them is much of the work.

# Who works on what.
cdef struct Place:
    int thread_id
    Worker worker
    Head head
    Py_ssize_t head_number  # among those of all the sequences

# Does one part of a head. Returns False if the call has stopped.
ctypedef bint (*Step)(Run* run, const Place* place, Py_ssize_t part) noexcept nogil

cdef struct Run:
    const Attention* call
    Plan plan
    Crew crew
    char* scratch
    Step step


cdef inline bint _is_stopped_after(Run* run, const Place* place, Py_ssize_t part) noexcept nogil:
    """Asking reads the clock, which takes too long to do after each small part."""
    return (part + 1) % PARTS_BETWEEN_POLLS == 0 and crew_stopped(&run.crew, place.thread_id)


cdef inline bint _check_finite(Run* run, bint is_finite) noexcept nogil:
    if not is_finite:
        crew_fail(&run.crew, NOT_FINITE)
    return is_finite


cdef inline PageResult* _kept_result(Run* run, const Place* place, Py_ssize_t tile, Py_ssize_t page) noexcept nogil:
    cdef Py_ssize_t number = (place.head_number * run.plan.tiles + tile) * run.plan.pages + page
    return <PageResult*>(run.scratch + run.plan.results_at + number * run.plan.result_bytes)


cdef bint _attend_pages(
    Run* run, const Place* place, Tile* tile, Py_ssize_t index, Py_ssize_t start, Py_ssize_t end
) noexcept nogil:
    """Add these pages to the tile's mixture, or if BY_PAGES, keep their results. Returns False if the call stopped."""
    cdef acl_unit_state unit
    cdef Py_ssize_t page
    if not _check_finite(run, tile_round_queries(tile)):
        return False
    while start < end:
        enter_method(run.plan.layout.method, &unit)
        for page in range(start, min(start + PARTS_BETWEEN_POLLS, end)):
            if run.plan.route == BY_PAGES:
                tile_attend_page(tile, page, _kept_result(run, place, index, page))
            else:
                tile_attend_page(tile, page, place.worker.result)
                tile_add_page(tile, place.worker.result)
        leave_method(run.plan.layout.method, &unit)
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
    if run.plan.route == BY_HEADS and run.plan.pages <= FEW_PAGES:
        tile_look_ahead(&tile, index)
    tile_clear_mixture(&tile)
    return _attend_pages(run, place, &tile, index, 0, pages_for(tile.keys)) and _check_finite(run, tile_finish(&tile))


cdef bint _attend_share(Run* run, const Place* place, Py_ssize_t part) noexcept nogil:
    cdef Py_ssize_t index = part // run.plan.shares, share = part % run.plan.shares
    cdef Tile tile
    if not tile_locate(&tile, &place.worker, &place.head, index):
        return True
    cdef Py_ssize_t start = share_start(pages_for(tile.keys), share, run.plan.shares)
    cdef Py_ssize_t end = share_start(pages_for(tile.keys), share + 1, run.plan.shares)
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
    for part in range(new_pages_of(place.head.sequence)):
        if not _fill_new_page(run, place, part) or _is_stopped_after(run, place, part):
            return False
    for part in range(ceil_div(rows_of_head(run.call, place.head.sequence), tile_rows(run.plan.layout.method))):
        if not _attend_tile(run, place, part) or _is_stopped_after(run, place, part):
            return False
    return True


cdef void _run_part(void* argument, const Extent* window, int thread_id, int team_size) noexcept nogil:
    cdef Run* run = <Run*>argument
    cdef Py_ssize_t sequence, head, slot, part
    cdef Place place
    place.thread_id = thread_id
    lay_out_worker(&place.worker, run.call, &run.plan.layout, run.scratch + thread_id * run.plan.worker_bytes)
    for sequence in range(window.spans[2].start, window.spans[2].end):
        for head in range(window.spans[1].start, window.spans[1].end):
            place.head_number = sequence * run.call.kv_heads + head
            place.head.sequence = run.call.sequences + sequence
            place.head.index = head
            slot = thread_id if run.plan.route == BY_HEADS else place.head_number
            place.head.pages = run.scratch + run.plan.heads_at + slot * run.plan.head_bytes
            for part in range(window.spans[0].start, window.spans[0].end):
                if not run.step(run, &place, part):
                    return


cdef void _schedule(Run* run, Step step, Py_ssize_t parts, bint is_shared) noexcept nogil:
    """Run `step` on that many parts of each head. Unless `is_shared`, the calling thread does them all."""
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
    cdef const Plan* plan = &run.plan
    if plan.route == BY_HEADS:
        _schedule(run, _attend_head, 1, True)
        return
    _schedule(run, _fill_new_page, plan.new_pages, plan.shares_filling)
    if plan.route == BY_TILES:
        _schedule(run, _attend_tile, plan.tiles, True)
    else:
        _schedule(run, _attend_share, plan.tiles * plan.shares, True)
        _schedule(run, _join_shares, plan.tiles, plan.shares_joining)


cdef Status _attend(const Attention* call, int threads, bint polls_signals) noexcept nogil:
    cdef double microseconds = attention_microseconds(call)
    cdef Run run
    run.call = call
    crew_hire(&run.crew, threads_worth(microseconds, threads), polls_signals and microseconds > POLLS_MICROSECONDS)
    run.scratch = pool_take(NULL, run.plan.scratch_bytes) if plan_attention(&run.plan, call, run.crew.size) else NULL
    if run.scratch:
        _run_route(&run)
        pool_return(NULL, run.scratch)
    else:
        crew_fail(&run.crew, NO_MEMORY)
    return crew_dismiss(&run.crew)


cdef Status run_attention(const Attention* call, int threads, bint polls_signals) noexcept nogil:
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
        status = _attend(call, threads, polls_signals)
    for i in range(call.sequence_count):
        sequence = call.sequences + i
        if sequence.cache and sequence.batch_index == 0:
            cache_truncate(sequence.cache, all_keys(sequence) if status == OK else past_keys(sequence))
    return status
