"""A tile of queries against one page of keys after another.

    rounded queries × the page's keys  ──►  scores  ──►  rounded weights × the page's values  ──►  the mixture

Both products are the integer Method's. What a page adds does not depend on the pages before it, so threads may take
different pages of a tile, as long as their results are added in order.
"""

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from acl_py._engine._floats cimport SINGLE
from acl_py._engine._scratch cimport CACHE_LINE
from acl_py._engine.attention._call cimport (
    Attention,
    PageLayout,
    Sequence,
    all_keys,
    is_plain,
    make_plain,
    query_zero_point,
    widen_items,
)
from acl_py._engine.attention._pages cimport page_of, pages_for
from acl_py._engine.attention._worker cimport products_of, result_stride
from acl_py._ukernels._contract cimport a_bytes, a_lines, acl_source, method_for_rows, strip_depth
from acl_py._ukernels._transformer cimport (
    ACL_HEAD_UNIT,
    ACL_PAGE_KEYS,
    ACL_PAGE_ROOM,
    acl_head_rounding,
    acl_page_terms,
)
from acl_py.runtime._integers cimport ceil_div, round_up


cdef void _start_strip(acl_strip* strip, const acl_method* method, const acl_source* a, char* room) noexcept nogil:
    """Make `a` the strip's A, packed into `room` unless the method can read it where it is."""
    memset(strip, 0, sizeof(acl_strip))
    method = method_for_rows(method, a.lines)
    strip.method = method
    strip.rows = a.lines
    strip.depth = strip_depth(method, a.depth)
    if method.reads_rows and not a.flip:
        strip.a = a.data
        strip.a_stride = a.line_stride
        return
    strip.a = room
    strip.a_stride = a_lines(method) * a_bytes(method, a.depth)
    if method.reads_rows:
        strip.a_stride = round_up(strip.a_stride, CACHE_LINE)
    method.pack_a(a, room, strip.a_stride, NULL)


cdef void _multiply(const acl_strip* whole) noexcept nogil:
    """Only a direct method takes any number of rows at once."""
    cdef const acl_method* method = whole.method
    cdef acl_strip strip = whole[0]
    cdef Py_ssize_t height = whole.rows if method.is_direct else method.mr, left = whole.rows
    while left > 0:
        strip.rows = min(left, height)
        method.multiply(&strip)
        strip.a += strip.a_stride * (height if method.reads_rows else 1)
        strip.acc = <int32_t*>strip.acc + height * strip.acc_stride
        strip.ahead_size = 0
        left -= height


cdef bint tile_locate(Tile* tile, const Worker* worker, const Head* head, Py_ssize_t index) noexcept nogil:
    """Find the rows of a head's tile number `index`. Returns whether there are any."""
    cdef const Attention* call = worker.call
    cdef const Sequence* sequence = head.sequence
    cdef Py_ssize_t sharers = call.heads // call.kv_heads, most_rows = tile_rows(worker.layout.method)
    cdef Py_ssize_t token = index * most_rows // sharers, sharer = index * most_rows % sharers
    cdef Py_ssize_t keys = all_keys(sequence), row, query_head
    tile.worker = worker
    tile.head = head
    tile.rows = min(sequence.queries * sharers - index * most_rows, most_rows)
    if tile.rows <= 0:
        return False
    for row in range(tile.rows):
        query_head = head.index * sharers + sharer
        tile.queries.rows[row] = <char*>sequence.q + query_head * call.q.head_stride + token * call.q.token_stride
        tile.out.rows[row] = sequence.out + query_head * call.out.head_stride + token * call.out.token_stride
        if sequence.mask:
            tile.masks[row] = sequence.mask + query_head * call.mask.head_stride + token * call.mask.token_stride
        tile.row_keys[row] = max(keys - (sequence.queries - 1 - token), 0) if call.is_causal else keys
        sharer += 1
        if sharer == sharers:
            sharer = 0
            token += 1
    tile.keys = tile.row_keys[tile.rows - 1]
    tile.weighing.ahead_size = 0
    tile.queries.count = tile.rows
    tile.queries.size = worker.layout.key_size
    tile.out.count = tile.rows
    tile.out.size = worker.layout.value_size
    return True


cdef void tile_look_ahead(Tile* tile, Py_ssize_t index) noexcept nogil:
    """Have the same tokens of the next head of keys fetched during the tile's first page.

    In a model's own layout a head's tokens are short and far apart, which hardware prefetchers do not follow."""
    cdef const Attention* call = tile.worker.call
    cdef const Sequence* sequence = tile.head.sequence
    cdef Py_ssize_t sharers = call.heads // call.kv_heads, next_head = tile.head.index + 1, row, token
    cdef Py_ssize_t first_token = index * tile_rows(tile.worker.layout.method) // sharers
    if next_head == call.kv_heads or sequence.new_keys != sequence.queries:
        return
    for row in range(tile.rows):
        token = min(first_token + row, sequence.new_keys - 1)
        tile.weighing.ahead[row][0] = tile.queries.rows[row] + sharers * call.q.head_stride
        tile.weighing.ahead[row][1] = tile.out.rows[row] + sharers * call.out.head_stride
        tile.weighing.ahead[row][2] = sequence.k + next_head * call.k.head_stride + token * call.k.token_stride
        tile.weighing.ahead[row][3] = sequence.v + next_head * call.v.head_stride + token * call.v.token_stride
    tile.weighing.ahead_size = min(call.key_size, call.value_size) * sizeof(float)


cdef bint tile_round_queries(Tile* tile) noexcept nogil:
    """Returns whether they were finite."""
    cdef const Worker* worker = tile.worker
    cdef const Attention* call = worker.call
    cdef const PageLayout* layout = worker.layout
    # Rotating both queries and keys multiplies their products by the length of the rotation.
    cdef acl_head_rounding rounding = acl_head_rounding(
        direction=NULL, along=NULL, is_rotated=True, zero_point=query_zero_point(layout.method),
        factor=call.scale / <float>ACL_HEAD_UNIT, work=worker.work, values=worker.rounded,
        scales=&tile.weighing.query_scales[0],
    )
    cdef acl_source rounded = acl_source(worker.rounded, tile.rows, layout.key_size, layout.key_size, 1, 0)
    make_plain(&tile.queries, &call.q, call.key_size, worker.copies)
    if not layout.loops.round_heads(&tile.queries, &rounding):
        return False
    _start_strip(&tile.rounded_queries, layout.method, &rounded, worker.packed_queries)
    tile.weighing.rows = tile.rows
    tile.weighing.products = worker.scores
    tile.weighing.weights = worker.weights
    return True


cdef const char* _mask_as_floats(const Worker* worker, const char* items, Py_ssize_t count, float* room) noexcept nogil:
    cdef const Attention* call = worker.call
    cdef Py_ssize_t stride = call.mask.item_stride, i
    if not call.mask_is_boolean:
        if call.mask.type == SINGLE and stride == 4:
            return items
        widen_items(&call.mask, items, count, room)
    elif stride == 1:
        worker.layout.loops.widen_mask(items, count, room)
    else:
        for i in range(count):
            room[i] = 0 if items[i * stride] else -INFINITY
    return <const char*>room


cdef inline Py_ssize_t _without_masked_end(const char* mask, Py_ssize_t count) noexcept nogil:
    cdef float last
    while count:
        memcpy(&last, mask + (count - 1) * sizeof(float), sizeof(float))
        if last != -INFINITY:
            break
        count -= 1
    return count


cdef void _apply_masks(Tile* tile, Py_ssize_t first_key) noexcept nogil:
    """Masked keys at the end of a page are left out, which changes no bit."""
    cdef const Worker* worker = tile.worker
    cdef acl_weighing* weighing = &tile.weighing
    cdef Py_ssize_t row
    for row in range(tile.rows):
        if row and tile.masks[row] == tile.masks[row - 1] and tile.row_keys[row] == tile.row_keys[row - 1]:
            weighing.masks[row] = weighing.masks[row - 1]
            weighing.seen[row] = weighing.seen[row - 1]
        else:
            weighing.masks[row] = _mask_as_floats(
                worker, tile.masks[row] + first_key * worker.call.mask.item_stride, weighing.seen[row],
                worker.masks + row * ACL_PAGE_KEYS,
            )
            weighing.seen[row] = _without_masked_end(weighing.masks[row], weighing.seen[row])


cdef void _find_seen_keys(Tile* tile, Py_ssize_t first_key) noexcept nogil:
    cdef acl_weighing* weighing = &tile.weighing
    cdef Py_ssize_t row, most = 0
    for row in range(tile.rows):
        weighing.seen[row] = min(max(tile.row_keys[row] - first_key, 0), <Py_ssize_t>ACL_PAGE_KEYS)
        weighing.masks[row] = NULL
    if tile.head.sequence.mask:
        _apply_masks(tile, first_key)
    for row in range(tile.rows):
        most = max(most, weighing.seen[row])
    weighing.keys = most


cdef void _score_keys(Tile* tile, const char* page) noexcept nogil:
    cdef const PageLayout* layout = tile.worker.layout
    cdef acl_strip* strip = &tile.rounded_queries
    strip.b = page
    strip.b_stride = layout.key_panel_bytes
    strip.panels = ceil_div(tile.weighing.keys, layout.method.nr)
    strip.acc = tile.weighing.products
    strip.acc_stride = ACL_PAGE_ROOM
    strip.ahead = page + layout.direction_at
    strip.ahead_size = layout.bytes - layout.direction_at
    _multiply(strip)
    layout.loops.project(
        &tile.queries, <const float*>(page + layout.direction_at), tile.worker.call.scale, tile.weighing.along
    )


cdef void _mix_values(Tile* tile, const char* page, int32_t* products, const char* next_page) noexcept nogil:
    cdef const Worker* worker = tile.worker
    cdef const PageLayout* layout = worker.layout
    cdef uint8_t flip = 0x80 if layout.method.a_is_signed else 0
    cdef Py_ssize_t rows = rows_multiplied(layout.method, tile.rows)
    # The weights are 0 up to a whole unit of keys, and whole units are quicker to pack.
    cdef Py_ssize_t depth = round_up(tile.weighing.keys, ACL_HEAD_UNIT)
    cdef acl_source weights = acl_source(<const char*>worker.weights, rows, depth, ACL_PAGE_KEYS, 1, flip)
    cdef acl_strip strip
    if rows > tile.rows:
        memset(worker.weights + tile.rows * ACL_PAGE_KEYS, 0, ACL_PAGE_KEYS)
    _start_strip(&strip, layout.method, &weights, worker.packed_weights)
    strip.depth = round_up(tile.weighing.keys, layout.method.b_group)
    strip.b = page + layout.values_at
    strip.b_stride = layout.value_panel_bytes
    strip.panels = layout.value_panels
    strip.acc = products
    strip.acc_stride = result_stride(layout)
    strip.ahead = next_page
    strip.ahead_size = layout.values_at if next_page else 0
    _multiply(&strip)


cdef void tile_attend_page(Tile* tile, Py_ssize_t page, PageResult* result) noexcept nogil:
    """The thread must have entered the method."""
    cdef const PageLayout* layout = tile.worker.layout
    cdef const char* start = page_of(tile.head, layout, page)
    cdef const char* following = page_of(tile.head, layout, page + 1) if page + 1 < pages_for(tile.keys) else NULL
    _find_seen_keys(tile, page * ACL_PAGE_KEYS)
    result.is_seen = tile.weighing.keys > 0
    if result.is_seen:
        _score_keys(tile, start)
        tile.weighing.terms = <const acl_page_terms*>(start + layout.terms_at)
        layout.loops.weigh_page(&tile.weighing, &result.softmax)
        tile.weighing.ahead_size = 0
        _mix_values(tile, start, products_of(result), following)


cdef void tile_clear_mixture(Tile* tile) noexcept nogil:
    cdef acl_mixture* mixture = &tile.mixture
    cdef int row
    mixture.sums = tile.worker.mixture
    mixture.rows = tile.rows
    mixture.size = tile.out.size
    memset(mixture.sums, 0, mixture.rows * mixture.size * sizeof(float))
    for row in range(ACL_TILE_ROWS):
        mixture.softmax.top[row] = -FLT_MAX
        mixture.softmax.total[row] = 0


cdef void tile_add_page(Tile* tile, const PageResult* result) noexcept nogil:
    cdef const PageLayout* layout = tile.worker.layout
    cdef Py_ssize_t stride = result_stride(layout)
    cdef const int32_t* products = products_of(result)
    cdef const int32_t* of_zeros = products + tile.rows * stride if layout.method.a_is_signed else NULL
    if result.is_seen:
        layout.loops.add_page(&tile.mixture, &result.softmax, products, stride, of_zeros)


cdef bint tile_finish(Tile* tile) noexcept nogil:
    """Write the result. Returns whether it is finite."""
    cdef const Worker* worker = tile.worker
    cdef const Attention* call = worker.call
    if is_plain(&call.out, call.value_size):
        return worker.layout.loops.finish_mixture(&tile.mixture, &tile.out)
    cdef acl_heads padded = tile.out
    cdef Py_ssize_t row, i
    for row in range(tile.rows):
        padded.rows[row] = <char*>(worker.work + row * padded.size)
    if not worker.layout.loops.finish_mixture(&tile.mixture, &padded):
        return False
    for row in range(tile.rows):
        for i in range(call.value_size):
            memcpy(tile.out.rows[row] + i * call.out.item_stride, <float*>padded.rows[row] + i, sizeof(float))
    return True
