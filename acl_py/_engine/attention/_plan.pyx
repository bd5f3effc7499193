"""Chooses the coarsest parts of a call of attention that keep all its threads busy. No choice changes a bit.

| route    | a part is                                      | for                                          |
| -------- | ---------------------------------------------- | -------------------------------------------- |
| BY_HEADS | a head of keys: its pages, then its tiles      | many heads; its pages stay in a core's cache |
| BY_TILES | a page to fill, and after all of those, a tile | few heads and many queries                   |
| BY_PAGES | the same, but some pages of a tile at a time   | few queries, as when text is generated       |
"""

from acl_py._engine._matrix_unit cimport Demand, unit_or
from acl_py._engine.attention._call cimport MOST_BYTES
from acl_py._engine.attention._pages cimport page_layout
from acl_py._engine.attention._tile cimport rows_multiplied, tile_rows
from acl_py._engine.attention._worker cimport Worker, lay_out_worker, result_bytes
from acl_py._ukernels._contract cimport acl_method
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._crew cimport threads_worth
from acl_py.runtime._integers cimport ceil_div, round_up


cdef enum:
    PARTS_PER_THREAD = 3  # With fewer, threads wait long for the last one.

# Rough costs on one core, in nanoseconds, from the times of bench/attention.py on a Zen 3.
cdef double ROUND_FLOAT = 0.4
cdef double READ_PAGE_BYTE = 0.08
cdef double MULTIPLY_ADD = 0.012
cdef double WEIGH_SCORE = 0.3


cdef double _filling_nanoseconds(const Attention* call, const Sequence* sequence) noexcept nogil:
    """For one head of keys."""
    return ROUND_FLOAT * sequence.new_keys * (call.key_size + call.value_size)


cdef double _head_nanoseconds(const Attention* call, const Sequence* sequence) noexcept nogil:
    cdef double size = call.key_size + call.value_size
    cdef double seen = all_keys(sequence)
    if call.is_causal:
        seen -= 0.5 * min(sequence.queries, all_keys(sequence))
    cdef double each_row = ROUND_FLOAT * size + seen * (MULTIPLY_ADD * size + WEIGH_SCORE)
    cdef double reading = READ_PAGE_BYTE * past_keys(sequence) * size
    return _filling_nanoseconds(call, sequence) + reading + rows_of_head(call, sequence) * each_row


cdef double attention_microseconds(const Attention* call) noexcept nogil:
    cdef double nanoseconds = 0
    cdef Py_ssize_t i
    for i in range(call.sequence_count):
        nanoseconds += _head_nanoseconds(call, call.sequences + i)
    return 1e-3 * nanoseconds * call.kv_heads


cdef inline double _all_heads(const Attention* call) noexcept nogil:
    return <double>call.sequence_count * call.kv_heads


cdef void _choose_method(PageLayout* layout, const Attention* call, int threads) noexcept nogil:
    """A matrix unit reads the same pages, provided that it takes the queries with the same sign."""
    cdef Demand demand = Demand(0, layout.key_size, 0, layout.method.a_is_signed, threads)
    cdef Py_ssize_t rows, i
    for i in range(call.sequence_count):
        rows = rows_of_head(call, call.sequences + i)
        demand.rows = max(demand.rows, rows)
        demand.multiply_adds = max(demand.multiply_adds, <double>rows * all_keys(call.sequences + i) * layout.key_size)
    layout.method = unit_or(layout.method, machine().isa, demand)


cdef void _count_parts(Plan* plan, const Attention* call) noexcept nogil:
    cdef const acl_method* method = plan.layout.method
    cdef Py_ssize_t rows = 0, i
    plan.pages = 0
    plan.new_pages = 0
    for i in range(call.sequence_count):
        plan.pages = max(plan.pages, pages_for(all_keys(call.sequences + i)))
        plan.new_pages = max(plan.new_pages, new_pages_of(call.sequences + i))
        rows = max(rows, rows_of_head(call, call.sequences + i))
    plan.tiles = ceil_div(rows, tile_rows(method))
    rows = rows_multiplied(method, min(rows, tile_rows(method)))
    plan.result_bytes = result_bytes(&plan.layout, round_up(rows, method.mr))


cdef void _choose_route(Plan* plan, const Attention* call, int threads) noexcept nogil:
    cdef Py_ssize_t wanted_parts = PARTS_PER_THREAD * threads, i
    cdef double longest_head = 0, filling = 0
    plan.route = BY_HEADS
    if threads == 1:
        return
    for i in range(call.sequence_count):
        longest_head = max(longest_head, _head_nanoseconds(call, call.sequences + i))
        filling += _filling_nanoseconds(call, call.sequences + i) * call.kv_heads
    # Half a part is allowed, so that rounding does not decide when the heads are just enough.
    if 1e3 * attention_microseconds(call) > (wanted_parts - 0.5) * longest_head:
        return
    plan.shares = min(ceil_div(wanted_parts, max(call.sequence_count * call.kv_heads * plan.tiles, 1)), plan.pages)
    plan.route = BY_PAGES if plan.shares > 1 else BY_TILES
    plan.shares_filling = threads_worth(1e-3 * filling, threads) > 1
    plan.shares_joining = threads_worth(1e-3 * READ_PAGE_BYTE * _kept_bytes(plan, call), threads) > 1


cdef inline double _kept_bytes(const Plan* plan, const Attention* call) noexcept nogil:
    """There are fewer tiles than parts when any are kept, so this does not grow with queries times keys."""
    return _all_heads(call) * plan.tiles * plan.pages * plan.result_bytes if plan.route == BY_PAGES else 0


cdef bint _lay_out_scratch(Plan* plan, const Attention* call, int threads) noexcept nogil:
    cdef Worker worker
    plan.worker_bytes = lay_out_worker(&worker, call, &plan.layout, NULL)
    plan.heads_at = threads * plan.worker_bytes
    cdef double head_bytes = 0 if call.sequences.cache else <double>plan.pages * plan.layout.bytes
    cdef double results_at = plan.heads_at + head_bytes * (threads if plan.route == BY_HEADS else _all_heads(call))
    cdef double size = results_at + _kept_bytes(plan, call)
    if size > MOST_BYTES:
        return False
    plan.head_bytes = <Py_ssize_t>head_bytes
    plan.results_at = <Py_ssize_t>results_at
    plan.scratch_bytes = <Py_ssize_t>size
    return True


cdef bint plan_attention(Plan* plan, const Attention* call, int threads) noexcept nogil:
    """For at least one sequence. Returns False if the scratch is beyond any machine."""
    plan.layout = call.sequences.cache.layout if call.sequences.cache else page_layout(call.key_size, call.value_size)
    _choose_method(&plan.layout, call, threads)
    _count_parts(plan, call)
    _choose_route(plan, call, threads)
    return _lay_out_scratch(plan, call, threads)
