"""Pages of rounded keys and values, packed as the B of attention's two products, and caches of them.

A key is a column of the first product's B, and a value is a step of depth in the second's. Each is rounded on its own,
given the first key of its page. So a page that is filled a token at a time holds what one filled at once does.
"""

from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset

from acl_py._engine._scratch cimport CACHE_LINE
from acl_py._engine.attention._call cimport (
    MOST_BYTES,
    Attention,
    Operand,
    all_keys,
    make_plain,
    past_keys,
    query_zero_point,
)
from acl_py._ukernels._contract cimport ACL_SLACK, acl_method, acl_source, acl_target, b_bytes
from acl_py._ukernels._isa cimport machine
from acl_py._ukernels._transformer cimport (
    ACL_HEAD_UNIT,
    ACL_TILE_ROWS,
    acl_head_rounding,
    acl_heads,
    acl_page_terms,
    transformer_loops_of,
)
from acl_py.runtime._integers cimport round_up
from acl_py.runtime._memory cimport allocate, deallocate


cdef PageLayout page_layout(Py_ssize_t key_size, Py_ssize_t value_size) noexcept nogil:
    cdef const acl_method* method = machine().isa.integer
    cdef PageLayout layout
    layout.method = method
    layout.loops = transformer_loops_of(machine().isa)
    layout.key_size = round_up(key_size, ACL_HEAD_UNIT)
    layout.value_size = round_up(value_size, ACL_HEAD_UNIT)
    layout.key_panel_bytes = method.nr * b_bytes(method, layout.key_size)
    layout.value_panel_bytes = method.nr * b_bytes(method, ACL_PAGE_KEYS)
    layout.value_panels = ceil_div(layout.value_size, method.nr)
    # The parts lie in the order in which they are read. The factor that goes with the direction is stored after it.
    layout.direction_at = round_up(ceil_div(ACL_PAGE_KEYS, method.nr) * layout.key_panel_bytes, CACHE_LINE)
    layout.terms_at = round_up(layout.direction_at + (layout.key_size + 1) * sizeof(float), CACHE_LINE)
    layout.values_at = round_up(layout.terms_at + sizeof(acl_page_terms), CACHE_LINE)
    layout.bytes = round_up(layout.values_at + layout.value_panels * layout.value_panel_bytes + ACL_SLACK, CACHE_LINE)
    return layout


# The places of a page that a call fills, and where the first of them comes from.
cdef struct Filling:
    char* page
    Py_ssize_t start, end
    const char* key
    const char* value


cdef inline void _point_at(
    acl_heads* heads, const char* first, const Operand* operand, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t row
    heads.count = min(count, <Py_ssize_t>ACL_TILE_ROWS)
    for row in range(heads.count):
        heads.rows[row] = <char*>first + row * operand.token_stride


cdef bint _round_keys(const Worker* worker, const Filling* filling) noexcept nogil:
    cdef const Attention* call = worker.call
    cdef const PageLayout* layout = worker.layout
    cdef acl_page_terms* terms = <acl_page_terms*>(filling.page + layout.terms_at)
    cdef float* direction = <float*>(filling.page + layout.direction_at)
    cdef float* projecting_factor = direction + layout.key_size
    cdef float[<int>ACL_TILE_ROWS] along
    cdef acl_head_rounding rounding = acl_head_rounding(
        direction=direction, along=&along[0], is_rotated=True, zero_point=0, factor=1, work=worker.work, values=NULL,
        scales=NULL,
    )
    cdef acl_heads keys
    cdef Py_ssize_t place = filling.start
    keys.size = layout.key_size
    while place < filling.end:
        _point_at(&keys, filling.key + (place - filling.start) * call.k.token_stride, &call.k, filling.end - place)
        make_plain(&keys, &call.k, call.key_size, worker.copies)
        if place == 0:
            projecting_factor[0] = layout.loops.find_direction(keys.rows[0], keys.size, direction)
        layout.loops.project(&keys, direction, projecting_factor[0], along)
        memcpy(terms.along + place, along, keys.count * sizeof(float))
        rounding.values = worker.rounded + place * keys.size
        rounding.scales = terms.key_scales + place
        if not layout.loops.round_heads(&keys, &rounding):
            return False
        place += keys.count
    return True


cdef void _pack_keys(const Worker* worker, const Filling* filling) noexcept nogil:
    """Only whole panels are packed: with the older keys of the first unpacked again, and zeros after the last key."""
    cdef const PageLayout* layout = worker.layout
    cdef const acl_method* method = layout.method
    cdef acl_page_terms* terms = <acl_page_terms*>(filling.page + layout.terms_at)
    cdef Py_ssize_t size = layout.key_size, older = filling.start % method.nr, first = filling.start - older, place
    cdef char* panel = filling.page + first // method.nr * layout.key_panel_bytes
    cdef acl_target older_keys = acl_target(worker.rounded + first * size, older, size, size, 1, 0)
    cdef acl_source keys = acl_source(older_keys.data, round_up(filling.end - first, method.nr), size, size, 1, 0)
    if older:
        method.unpack_b(panel, 0, &older_keys)
    memset(worker.rounded + filling.end * size, 0, (first + keys.lines - filling.end) * size)
    method.pack_b(&keys, panel, layout.key_panel_bytes, NULL if method.a_is_signed else terms.excess + first)
    for place in range(first, filling.end):
        terms.excess[place] = 0 if method.a_is_signed else terms.excess[place] * query_zero_point(method)


cdef bint _round_values(const Worker* worker, const Filling* filling) noexcept nogil:
    cdef const Attention* call = worker.call
    cdef const PageLayout* layout = worker.layout
    cdef acl_page_terms* terms = <acl_page_terms*>(filling.page + layout.terms_at)
    cdef acl_head_rounding rounding = acl_head_rounding(
        direction=NULL, along=NULL, is_rotated=False, zero_point=0, factor=1, work=worker.work, values=NULL, scales=NULL
    )
    cdef acl_heads values
    cdef Py_ssize_t place = filling.start
    values.size = layout.value_size
    while place < filling.end:
        _point_at(&values, filling.value + (place - filling.start) * call.v.token_stride, &call.v, filling.end - place)
        make_plain(&values, &call.v, call.value_size, worker.copies)
        rounding.values = worker.rounded + place * values.size
        rounding.scales = terms.value_scales + place
        if not layout.loops.round_heads(&values, &rounding):
            return False
        place += values.count
    memset(terms.value_scales + filling.end, 0, ACL_HEAD_UNIT * sizeof(float))
    return True


cdef void _pack_values(const Worker* worker, const Filling* filling) noexcept nogil:
    """As for the keys, but in whole groups of depth."""
    cdef const PageLayout* layout = worker.layout
    cdef const acl_method* method = layout.method
    cdef Py_ssize_t size = layout.value_size, older = filling.start % method.b_group, first = filling.start - older
    cdef char* panels = filling.page + layout.values_at + method.nr * b_bytes(method, first)
    cdef Py_ssize_t depth = round_up(filling.end - first, method.b_group)
    cdef acl_source values = acl_source(worker.rounded + first * size, size, depth, 1, size, 0)
    cdef acl_target older_values = acl_target(NULL, 0, older, 1, size, 0)
    cdef Py_ssize_t panel
    if older:
        for panel in range(layout.value_panels):
            older_values.data = <char*>values.data + panel * method.nr
            older_values.lines = min(<Py_ssize_t>method.nr, size - panel * method.nr)
            method.unpack_b(panels + panel * layout.value_panel_bytes, 0, &older_values)
    memset(worker.rounded + filling.end * size, 0, (first + depth - filling.end) * size)
    method.pack_b(&values, panels, layout.value_panel_bytes, NULL)


cdef bint fill_page(const Worker* worker, const Head* head, Py_ssize_t page) noexcept nogil:
    """Put in those of the call's keys and values that belong to this page. Returns whether all were finite."""
    cdef const Attention* call = worker.call
    cdef const Sequence* sequence = head.sequence
    cdef Py_ssize_t first_key = page * ACL_PAGE_KEYS
    cdef Filling filling
    filling.start = max(past_keys(sequence) - first_key, 0)
    filling.end = min(all_keys(sequence) - first_key, <Py_ssize_t>ACL_PAGE_KEYS)
    if filling.end <= filling.start:
        return True
    cdef Py_ssize_t token = first_key + filling.start - past_keys(sequence)
    filling.page = page_of(head, worker.layout, page)
    filling.key = sequence.k + head.index * call.k.head_stride + token * call.k.token_stride
    filling.value = sequence.v + head.index * call.v.head_stride + token * call.v.token_stride
    if not _round_keys(worker, &filling):
        return False
    _pack_keys(worker, &filling)
    if not _round_values(worker, &filling):
        return False
    _pack_values(worker, &filling)
    return True


cdef inline Py_ssize_t _bytes_of_all_heads(const PageCache* cache) noexcept nogil:
    return cache.batch * cache.kv_heads * cache.layout.bytes


cdef bint cache_adopt_shape(
    PageCache* cache, Py_ssize_t batch, Py_ssize_t kv_heads, Py_ssize_t key_size, Py_ssize_t value_size
) noexcept nogil:
    """An empty cache takes any shape. Returns whether the cache has this one."""
    if cache.length == 0:
        cache_truncate(cache, 0)
        cache.layout = page_layout(key_size, value_size)
        cache.batch, cache.kv_heads, cache.key_size, cache.value_size = batch, kv_heads, key_size, value_size
    return (cache.batch == batch and cache.kv_heads == kv_heads and cache.key_size == key_size
            and cache.value_size == value_size)


cdef bint cache_reserve(PageCache* cache, Py_ssize_t keys) noexcept nogil:
    """Make room for that many keys in all. Returns whether there was the memory."""
    cdef Py_ssize_t count = pages_for(keys)
    if count <= cache.page_count:
        return True
    if <double>cache.batch * cache.kv_heads * cache.layout.bytes * count > MOST_BYTES:
        return False
    cdef char** pages = <char**>realloc(cache.pages, count * sizeof(char*))
    if not pages:
        return False
    cache.pages = pages
    while cache.page_count < count:
        pages[cache.page_count] = allocate(_bytes_of_all_heads(cache))
        if not pages[cache.page_count]:
            return False
        cache.page_count += 1
    return True


cdef void cache_truncate(PageCache* cache, Py_ssize_t length) noexcept nogil:
    """Keep that many keys, and free the pages beyond them. With none, the cache holds no memory."""
    cache.length = length
    while cache.page_count > pages_for(length):
        cache.page_count -= 1
        deallocate(cache.pages[cache.page_count])
    if length == 0:
        free(cache.pages)
        cache.pages = NULL


cdef bint cache_copy(PageCache* empty, const PageCache* source) noexcept nogil:
    """Returns whether there was the memory."""
    cdef Py_ssize_t page
    empty[0] = source[0]
    empty.pages = NULL
    empty.page_count = 0
    if not cache_reserve(empty, source.length):
        cache_truncate(empty, 0)
        return False
    for page in range(empty.page_count):
        memcpy(empty.pages[page], source.pages[page], _bytes_of_all_heads(source))
    return True


cdef Py_ssize_t cache_bytes(const PageCache* cache) noexcept nogil:
    return cache.page_count * _bytes_of_all_heads(cache)
